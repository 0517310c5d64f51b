--- Tools for looking at a model's graph.
local dot = require 'graph.dot'
local graphviz = require 'graph.graphviz'

local inspection = {simplified = {}}
local isDebugging = false

--- While on, a model that fails is drawn into the current folder, with the failing node in red.
function inspection.setDebug(isOn) isDebugging = isOn end

local function drawFailure(model, data)
   local inputs, outputs = model.nInputs or #model.innode.children, #model.outnode.children
   local name = model.name or ('nngraph_%din_%dout'):format(inputs, outputs)
   local stem, copies = name, 1
   while require('paths').filep(stem .. '.dot') do stem, copies = ('%s_%d'):format(name, copies + 1), copies + 1 end
   local mark = ('n%d[style=filled, fillcolor=red];\n}'):format(data.forwardNodeId)
   io.stderr:write(('nngraph: drawing the failure in %s.dot and .svg\n'):format(stem))
   graphviz.publish(model.fg:todot(name):sub(1, -2) .. mark, stem)
end

--- Calls `pass(progress, model, a, b)`. While debugging, `progress` is a table for the `data` of the running node.
function inspection.watch(pass, model, a, b)
   if not isDebugging then return pass(nil, model, a, b) end
   local progress = {}
   local finished, problem = pcall(pass, progress, model, a, b)
   if finished then return end
   local drawn, drawingProblem = pcall(drawFailure, model, progress.data)
   if not drawn then io.stderr:write(drawingProblem, '\n') end
   error(problem, 0)
end

--- Names each unnamed node after the caller's local variable that holds it. `level` 2 is the caller's caller.
function inspection.annotateNodes(level)
   for i = 1, math.huge do
      local name, value = debug.getlocal((level or 1) + 1, i)
      if not name then break end
      if torch.isTypeOf(value, 'nngraph.Node') and not value.data.annotations.name then value:annotate{name = name} end
   end
end

--- Draws a model into a temporary file, and says where.
function inspection.display(model) return graphviz.draw(model.fg, model.name) end

local function isShown(node) return node.data.module and torch.type(node.data.module) ~= 'nn.Identity' end

--- Like `Graph:todot`, with only the nodes whose layers do something.
function inspection.simplified.todot(g, title)
   local nodes, edges = {}, {}
   local function link(from, through, isSeen)
      for _, to in ipairs(through.children) do
         if not isSeen[to] then
            isSeen[to] = true
            if isShown(to) then edges[#edges + 1] = graph.Edge(from, to) else link(from, to, isSeen) end
         end
      end
   end
   for _, node in ipairs(g.nodes) do
      if isShown(node) then
         nodes[#nodes + 1] = node
         link(node, node, {})
      end
   end
   return dot.describe(nodes, edges, title)
end

function inspection.simplified.dot(g, title, stem)
   return graphviz.publish(inspection.simplified.todot(g, title), stem)
end

return inspection
