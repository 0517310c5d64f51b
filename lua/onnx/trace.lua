--- Records one forward pass as a list of values.
-- Each call of a layer is a frame: `{layer, parent, path, firstId, inputs}`. Frames give nodes their names, and errors
-- their places.
local calls = require 'onnx.calls'
local graph = require 'onnx.graph'
local lists = require 'onnx.lists'
local memory = require 'onnx.memory'
local nests = require 'onnx.nests'
local rules = require 'onnx.rules'
local setTracer = require('torch7rs.onnx').setTracer
local types = require 'onnx.types'

local trace = {}

-- The pass that is being recorded: `{failure, states}`. Nil while a layer runs only to give its sizes.
local pass

--- "layer 3.1.2 of nn.Sequential (nn.Linear)", as in nn's own errors.
function trace.place(frame)
   local top = frame
   while top.parent do top = top.parent end
   if top == frame then return torch.type(frame.layer) end
   return ('layer %s of %s (%s)'):format(frame.path, torch.type(top.layer), torch.type(frame.layer))
end

--- What to tell the user about a layer that cannot be exported.
function trace.explain(frame, reason)
   return ("%s: %s\nTo say how it is exported, call require('onnx').register('%s', rule): see docs/onnx.md")
      :format(trace.place(frame), reason, torch.type(frame.layer))
end

-- The failure is kept apart from the error, which containers reword and a layer may catch.
local function fail(reason)
   pass.failure = pass.failure or trace.explain(graph.frame, reason)
   error(reason, 0)
end

local tracer = calls(fail)

-- By each child of a layer, its index or its field; and the name that nngraph has for it.
local function childrenOf(layer)
   local keys, labels = {}, {}
   for key, value in pairs(layer) do
      if type(key) == 'string' and type(value) == 'table' and key < (keys[value] or '~') then keys[value] = key end
   end
   for i = type(layer.modules) == 'table' and #layer.modules or 0, 1, -1 do keys[layer.modules[i]] = tostring(i) end
   for _, node in ipairs(torch.isTypeOf(layer, 'nn.gModule') and layer.forwardnodes or {}) do
      if node.data.module then labels[node.data.module] = (node.data.annotations or {}).name end
   end
   return keys, labels
end

-- The values of those tensors of a nest that depend on the input.
local function readAll(nest)
   local values = {}
   for _, leaf in ipairs(nests.leaves(nest)) do
      local value = torch.isTensor(leaf) and memory.isKnown(leaf) and memory.read(leaf)
      if value and value.varies and not value.problem then values[#values + 1] = value end
   end
   return values
end

local function newFrame(parent, layer, input)
   if not (parent.keys and parent.keys[layer]) then parent.keys, parent.labels = childrenOf(parent.layer) end
   local key = parent.keys[layer] or '?'
   return {layer = layer, parent = parent, path = parent.path and parent.path .. '.' .. key or key,
      label = parent.labels[layer] or rawget(layer, 'name'), inputs = readAll(input), firstId = graph.nextId()}
end

local function restore(outerPass, outerTracer, finished, ...)
   pass = outerPass
   setTracer(outerTracer)
   if not finished then error((...), 0) end
   return ...
end

--- Returns `body(...)`, which is not recorded.
function trace.paused(body, ...)
   local outerPass = pass
   pass = nil
   return restore(outerPass, setTracer(nil), pcall(body, ...))
end

-- Notes that each tensor of a nest holds the value that lies in its place in another.
local function bind(tensors, values)
   tensors, values = nests.leaves(tensors), nests.leaves(values)
   if #tensors ~= #values then fail(('its rule gives %d results, where it has %d'):format(#values, #tensors)) end
   for i, x in ipairs(tensors) do memory.write(x, values[i]) end
end

local function applyRule(rule, method, layer, input)
   local built, result, fields = pcall(rule, layer, input)
   if not built then
      setTracer(nil)
      if type(result) == 'table' then fail(result.reason) end
      trace.paused(method, layer, input) -- for a bad input, its own error is clearer
      fail(result)
   end
   if result == nil then return method(layer, input) end
   local leaves = nests.leaves(result)
   if lists.all(leaves, torch.isTensor) then
      layer.output = result
      return result
   end
   setTracer(nil)
   local values = lists.map(leaves, function(leaf) return torch.isTensor(leaf) and memory.read(leaf) or leaf end)
   local output = trace.paused(method, layer, input)
   bind(output, values)
   for field, value in pairs(fields or {}) do bind(layer[field], value) end
   return output
end

local function leave(frame, finished, output)
   setTracer(nil)
   for _, leaf in ipairs(finished and nests.leaves(output) or {}) do
      if torch.isTensor(leaf) then memory.settle(leaf) end
   end
   graph.frame = frame
   setTracer(tracer)
   if not finished then error(output, 0) end
   return output
end

--- Runs `method`, an `updateOutput` of the layer, or else the rule that takes its place.
function trace.call(layer, input, method, rule)
   if not pass then return method(layer, input) end
   local frame = graph.frame
   setTracer(nil)
   if not rawequal(frame.layer, layer) then graph.frame = newFrame(frame, layer, input) end
   setTracer(tracer)
   if rule then return leave(frame, pcall(applyRule, rule, method, layer, input)) end
   return leave(frame, pcall(method, layer, input))
end

--- For a layer that keeps state between passes: a further input of the graph, and a function that sets the output
-- that is to be fed to it next time. Within one pass, later calls get what the call before has set.
function trace.state(name, shape)
   local layer, path = graph.frame.layer, graph.frame.path
   pass.states[layer] = pass.states[layer] or {}
   local state = pass.states[layer][name]
   if not state then
      state = {input = graph.input((path and path .. '.' or '') .. name, 'float', shape)}
      pass.states[layer][name], pass.states[#pass.states + 1] = state, state
   end
   return state.output or state.input, function(value) state.output, value.shape = value, shape end
end

--- Returns the two results of `body(...)`. Meanwhile every class of layers goes through `trace.call`.
function trace.withLayers(body, ...)
   local patches = {}
   for name, class in pairs(require('torch.class').metatables) do
      local own, rule = rawget(class, 'updateOutput'), rules.layers[name]
      if (own or rule) and torch.isTypeOf(setmetatable({}, class), 'nn.Module') then
         local method = class.updateOutput
         patches[#patches + 1] = {class, 'updateOutput', own, function(layer, input)
            return trace.call(layer, input, method, rule)
         end}
      end
   end
   -- Containers clone layers as they go, and a clone reads the buffers without using them.
   local Module = torch.getmetatable('nn.Module')
   local clone = Module.clone
   patches[#patches + 1] = {Module, 'clone', clone, function(...) return trace.paused(clone, ...) end}

   for _, patch in ipairs(patches) do rawset(patch[1], patch[2], patch[4]) end
   local finished, result, other = pcall(body, ...)
   for _, patch in ipairs(patches) do rawset(patch[1], patch[2], patch[3]) end
   memory.begin()
   if not finished then error(result, 0) end
   return result, other
end

local function operandsOf(value) return value.inputs end

-- A layer's inputs may give sizes to any node inside it.
local function sourcesOf(value)
   local sources, frame = {}, value.op ~= '#input' and value.frame
   while frame and not frame.isListed do
      sources, frame.isListed, frame = lists.join(frame.inputs, sources), true, frame.parent
   end
   return lists.join(sources, value.inputs)
end

local function forward(model, input, result)
   local leaves, names = nests.leaves(input, 'input')
   for i, x in ipairs(leaves) do
      result.inputs[i] = graph.input(names[i], types.of(x), x:size():totable())
      memory.write(x, result.inputs[i])
   end
   graph.frame.inputs = lists.join(result.inputs)
   setTracer(tracer)
   local output = model:forward(input)
   setTracer(nil)
   leaves, result.outputNames = nests.leaves(output, 'output')
   for i, y in ipairs(leaves) do
      if not torch.isTensor(y) then fail(('its %s is a %s'):format(result.outputNames[i], torch.type(y))) end
      result.outputs[i] = memory.read(y)
   end
   if #leaves == 0 then fail('it has no output') end
   for _, state in ipairs(pass.states) do
      table.insert(result.inputs, state.input)
      table.insert(result.outputs, state.output)
      table.insert(result.outputNames, state.input.name .. '.next')
   end
end

--- Runs the model on `input`, which it may overwrite, within `withLayers`. `...` are for `memory.begin`.
-- Returns `{values, inputs, outputs, outputNames}`, where `values` has all that the graph may need, in an order that
-- its structure alone decides; or else `{refusal}` if the model raises an error, or `{failure}` if the export does.
function trace.run(model, input, ...)
   local result = {inputs = {}, outputs = {}}
   memory.begin(...)
   pass, graph.frame = {states = {}}, {layer = model, firstId = graph.nextId()}
   local finished, problem = pcall(forward, model, input, result)
   setTracer(nil)
   local failure = pass.failure
   pass, graph.frame = nil, nil
   if not finished and tostring(problem):find('interrupted!', 1, true) then error(problem, 0) end -- Ctrl-C
   if failure or not finished then return {failure = failure, refusal = not failure and tostring(problem) or nil} end
   for _, value in ipairs(lists.postorder(result.outputs, operandsOf)) do
      if value.problem then return {failure = trace.explain(value.frame, value.problem)} end
   end
   result.values = lists.postorder(lists.join(result.inputs, result.outputs), sourcesOf)
   return result
end

return trace
