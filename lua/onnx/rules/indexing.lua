--- Rules for the functions that pick, place, order or join elements.
local graph = require 'onnx.graph'
local lists = require 'onnx.lists'
local ops = require 'onnx.ops'
local rules = require 'onnx.rules'
local types = require 'onnx.types'

local define, op = rules.define, ops.op

local function shapeOf(x) return x:size():totable() end

-- Indices

define('index', 'out', function(a) return op('Gather', {a.x, ops.indices(a.list)}, {axis = a.dim - 1}) end)

define('gather', 'out', function(a)
   return op('GatherElements', {a.x, ops.indices(a.positions)}, {axis = a.dim - 1})
end)

local function scatter(a, positions, source, reduction)
   source = source or op('Expand', {graph.scalar(a.value, types.of(a.x)), op('Shape', {positions})})
   return op('ScatterElements', {a.x, positions, source}, {axis = a.dim - 1, reduction = reduction})
end

define('scatter', '+x', function(a)
   local source = a.source
   for dim = 1, source and source:dim() or 0 do source = source:narrow(dim, 1, a.positions:size(dim)) end
   return scatter(a, ops.indices(a.positions), source)
end)

for name, reduction in pairs{indexCopy = 'none', indexFill = 'none', indexAdd = 'add'} do
   define(name, '+x', function(a)
      local count = a.list:nElement()
      local shape = lists.with(shapeOf(a.x), a.dim, count)
      local positions = ops.reshape(ops.indices(a.list), lists.with(lists.make(#shape, 1), a.dim, count))
      return scatter(a, graph.expand(positions, shape), a.source and ops.reshape(a.source, shape), reduction)
   end)
end

-- Masks

local function maskOf(a) return ops.cast(ops.reshape(a.mask, shapeOf(a.x)), 'bool') end

define('maskedFill', '+x', function(a)
   return op('Where', {maskOf(a), a.value, types.of(a.x) == 'float' and a.x or ops.cast(a.x, 'int64')})
end)

define('maskedSelect __index', 'out', function(a) return op('Compress', {a.x, op('Reshape', {maskOf(a), {-1}})}) end)

-- `x[key] = value` as a call with a rule. Positions become ranges, so that even one element is a view.
rules.rewrite('__newindex', function(a) return a.x end, function(a)
   if a.mask then return a.source and a.x:maskedCopy(a.mask, a.source) or a.x:maskedFill(a.mask, a.value) end
   local keys = a.ranges or a.indices and a.indices:totable() or {a.index}
   local view = a.x[lists.map(keys, function(key) return type(key) == 'table' and key or {key} end)]
   return torch.isTensor(a.value) and view:copy(a.value) or view:fill(a.value)
end)

-- Order

local function top(a, count, largest)
   local dim = a.dim or a.x:dim()
   local x = types.of(a.x) == 'float' and a.x or ops.cast(a.x, 'int64')
   local values, positions = op('TopK', {x, count}, {axis = dim - 1, largest = largest and 1 or 0}, 2)
   return values, op('Add', {positions, 1})
end

define('topk', 'values positions', function(a) return top(a, {a.k or 1}, a.largest) end)
define('sort', 'values positions', function(a) return top(a, ops.size(a.x, a.dim or a.x:dim()), a.descending) end)

define('kthvalue median', 'values positions', function(a)
   local dim = a.dim or a.x:dim()
   local count = a.k and {a.k} or op('Div', {op('Add', {ops.size(a.x, dim), 1}), 2})
   return unpack(lists.map({top(a, count)}, function(ranked) return op('Gather', {ranked, {-1}}, {axis = dim - 1}) end))
end)

-- Rearranging

for name, upper in pairs{tril = 0, triu = 1} do
   define(name, 'out', function(a) return op('Trilu', {a.x, graph.scalar(a.k or 0, 'int64')}, {upper = upper}) end)
end

define('repeatTensor', 'out', function(a)
   local counts = torch.isStorage(a.counts) and a.counts:totable() or a.counts
   return op('Tile', {ops.reshape(a.x, lists.join(lists.make(#counts - a.x:dim(), 1), shapeOf(a.x))), counts})
end)

-- Empty tensors are left out, and a dimension that a part lacks has size 1.
define('cat', 'out', function(a)
   local parts, dim, rank = {}, a.dim ~= -1 and a.dim, 0
   for _, part in ipairs(a.parts or {a.a, a.b}) do
      parts[#parts + 1], rank = part:dim() > 0 and part or nil, math.max(rank, part:dim(), dim or 0)
   end
   return op('Concat', lists.map(parts, function(part)
      return ops.reshape(part, lists.join(shapeOf(part), lists.make(rank - part:dim(), 1)))
   end), {axis = (dim or rank) - 1})
end)
