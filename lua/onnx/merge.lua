--- Makes one graph of several traces that differ only in sizes.
-- A node of that graph is like a value of graph.lua, but has a list with an entry for each trace where a value has one
-- number or list: `shapes`, and `lists` or `numbers`. A `#constant` becomes `#data`, expanded or tiled as need be.
-- An error is `{frame, reason}`.
local constants = require 'onnx.constants'
local lists = require 'onnx.lists'

local merge = {}

-- A larger constant whose elements are all one number is stored as that number.
local MOST_REPEATS = 1024

local function mismatch(value, reason) error({frame = value.origin or value.frame, reason = reason}) end

local function rank(list) return list and #list end

local function isAlike(a, b)
   return a.op == b.op and a.type == b.type and lists.equal(a.attributes, b.attributes)
      and rank(a.shape) == rank(b.shape) and rank(a.list) == rank(b.list)
end

local function positionsIn(trace)
   if not trace.positions then
      trace.positions = {[false] = 0}
      for i, value in ipairs(trace.values) do trace.positions[value] = i end
   end
   return trace.positions
end

--- Raises unless two traces have the same operators, with the same attributes and connections.
function merge.align(first, second)
   local ours, theirs = positionsIn(first), positionsIn(second)
   local function connectsAlike(a, b)
      return #a == #b and lists.all(a, function(value, i) return ours[value] == theirs[b[i]] end)
   end
   for i, a in ipairs(first.values) do
      local b = second.values[i]
      if not (b and isAlike(a, b) and connectsAlike(a.inputs, b.inputs)) then
         -- Where one trace has left a layer and the other has not, that layer is the cause.
         local isInside = b and b.frame.firstId - second.values[1].id < a.frame.firstId - first.values[1].id
         mismatch(isInside and b.frame.parent and b or a, 'it takes other steps')
      end
   end
   if not connectsAlike(first.outputs, second.outputs) then mismatch(first.outputs[1], 'it takes other steps') end
end

local function column(values, field) return values[1][field] and lists.column(values, field) end

-- The number that each constant repeats, if each does.
local function repeatedNumbers(values)
   local numbers = {}
   for i, value in ipairs(values) do
      local elements = value.data.elements
      if elements[1] ~= elements[-1] or elements:ne(elements[1]):any() then return nil end
      numbers[i] = elements[1]
   end
   return numbers
end

local function isSameData(values)
   return lists.all(values, function(v) return v.data == values[1].data and lists.equal(v.core, values[1].core) end)
end

-- The data of which each constant is a tiling, its sizes, and how often each has it along each dimension.
local function tilingOf(values)
   local function whole(value) return value.data.elements:view(torch.LongStorage(value.core)) end
   local tile = whole(values[1])
   local period = lists.make(tile:dim(), function(dim)
      return lists.gcd(lists.map(values, function(value) return value.core[dim] end))
   end)
   for dim, size in ipairs(period) do tile = tile:narrow(dim, 1, size) end
   local repeats = lists.map(values, function(value)
      local counts = lists.map(value.core, function(size, dim) return math.floor(size / period[dim]) end)
      if constants.intern(tile:repeatTensor(torch.LongStorage(counts))) ~= value.data then
         mismatch(value, 'it computes with other constants')
      end
      return counts
   end)
   return constants.intern(tile), period, repeats
end

-- `add(node)` appends a node that stands where the constant stood.
local function mergeConstant(values, add)
   local first, shapes, cores = values[1], column(values, 'shape'), column(values, 'core')
   local function ints(each) return add{op = '#ints', lists = each, type = 'int64'} end
   local isSame = isSameData(values)
   local numbers = (not isSame or lists.product(first.core) > MOST_REPEATS) and repeatedNumbers(values)
   local node
   if numbers then
      node = add{op = '#scalar', numbers = numbers, shapes = lists.make(#values, {})}
   elseif isSame then
      node = add{op = '#data', data = first.data, name = first.name, shapes = cores}
   else
      local data, period, repeats = tilingOf(values)
      node = add{op = '#data', data = data, name = first.name, shapes = lists.make(#values, period)}
      node = add{op = 'Tile', inputs = {node, ints(repeats)}, shapes = cores}
   end
   return add{op = 'Expand', inputs = {node, ints(shapes)}, shapes = shapes}
end

--- `{nodes, inputs, outputs, outputNames, nodeOf}`. The nodes are in the order of the first trace, each with its
-- `position`, and `nodeOf` has the node for each value of that trace.
function merge.traces(traces)
   local first = traces[1]
   for i = 2, #traces do merge.align(first, traces[i]) end
   local turns = lists.join(first.values)
   table.sort(turns, function(a, b) return a.id < b.id end)

   local nodes, nodeOf = {}, {[false] = false}
   local function nodesOf(values) return lists.map(values, function(value) return nodeOf[value] end) end
   for _, value in ipairs(turns) do
      local function add(node)
         node.id, node.frame, node.type, node.inputs = value.id, value.frame, node.type or value.type, node.inputs or {}
         nodes[#nodes + 1], node.position = node, #nodes + 1
         return node
      end
      local position = positionsIn(first)[value]
      local values = lists.map(traces, function(trace) return trace.values[position] end)
      nodeOf[value] = value.op == '#constant' and mergeConstant(values, add) or add{
         op = value.op, inputs = nodesOf(value.inputs), attributes = value.attributes, count = value.count,
         name = value.name, varies = value.varies, ragged = value.ragged, problem = value.problem,
         shapes = column(values, 'shape'), lists = column(values, 'list'), numbers = column(values, 'number'),
      }
   end
   return {nodes = nodes, nodeOf = nodeOf, inputs = nodesOf(first.inputs), outputs = nodesOf(first.outputs),
      outputNames = first.outputNames}
end

return merge
