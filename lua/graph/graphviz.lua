--- Lays out and draws graphs with Graphviz's program `dot`.
local quote = require 'torch.quote'
local graphviz = {}

local function save(path, text)
   local file, problem = io.open(path, 'w')
   if not file then error('graph: cannot write ' .. problem, 0) end
   assert(file:write(text))
   assert(file:close())
end

-- Returns the drawing of `source`, which is in the dot language.
local function render(source, algorithm, format)
   local input, output = os.tmpname(), os.tmpname()
   save(input, source)
   local pipe = assert(io.popen(('dot %s %s <%s 2>&1 >%s; echo " $?"'):format(
      quote('-K' .. (algorithm or 'dot')), quote('-T' .. format), quote(input), quote(output))))
   local complaint, status = pipe:read('*a'):match('^(.-)%s*(%d+)\n$')
   pipe:close()
   local file = assert(io.open(output, 'rb'))
   local drawing = file:read('*a')
   file:close()
   os.remove(input)
   os.remove(output)
   if status ~= '0' then error("graph: Graphviz's dot is missing or has failed: " .. complaint, 0) end
   return drawing
end

--- Draws into a file, in the format that its extension names.
function graphviz.file(g, algorithm, path)
   local format = path:match('%.(%w+)$') or error('graph: expected a file name with an extension, got ' .. path, 2)
   save(path, render(g:todot(), algorithm, format))
end

--- A matrix with each node's x and y, from 0 to 1, in the row of its id.
function graphviz.layout(g, algorithm)
   local plan, positions = render(g:todot(), algorithm, 'plain'), torch.zeros(#g.nodes, 2)
   local width, height = plan:match('^graph %S+ (%S+) (%S+)')
   for id, x, y in plan:gmatch('\nnode n(%d+) (%S+) (%S+)') do
      positions[tonumber(id)] = torch.Tensor{x / width, y / height}
   end
   return positions
end

--- Writes `stem.dot` and `stem.svg`, and returns the path of the latter.
-- If Graphviz fails, the former still holds the graph, without a layout.
-- Without a stem the files are temporary ones, and it says where the picture is.
function graphviz.publish(source, stem)
   local isNamed = stem ~= nil
   if not isNamed then
      stem = os.tmpname()
      os.remove(stem)
   end
   save(stem .. '.dot', source)
   for _, format in ipairs{'dot', 'svg'} do save(stem .. '.' .. format, render(source, 'dot', format)) end
   if not isNamed then print(('The graph is drawn in %s.svg'):format(stem)) end
   return stem .. '.svg'
end

function graphviz.draw(g, title, stem) return graphviz.publish(g:todot(title), stem) end

return graphviz
