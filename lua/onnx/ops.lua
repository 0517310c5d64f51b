--- What rules build ONNX nodes with.
local graph = require 'onnx.graph'
local lists = require 'onnx.lists'
local memory = require 'onnx.memory'
local setTracer = require('torch7rs.onnx').setTracer
local types = require 'onnx.types'

local ops = {}

-- The operators whose result is not of their operands' type.
local RESULTS = {Shape = 'int64', Size = 'int64', ArgMax = 'int64', ArgMin = 'int64', NonZero = 'int64'}
for name in ('Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf'):gmatch('%S+') do RESULTS[name] = 'bool' end

--- The value of a tensor. Anything else stays as it is.
function ops.value(x)
   if not torch.isTensor(x) then return x end
   local tracer = setTracer(nil)
   local value = memory.read(x)
   setTracer(tracer)
   return value
end

--- Adds a node, and returns its result, or `count` of them. An input is a value, a tensor, a number (a scalar of the
-- others' type), a list of whole numbers, or false if it is left out.
function ops.op(name, inputs, attributes, count)
   local operands, typeName = lists.map(inputs, ops.value), nil
   for _, operand in ipairs(operands) do
      if graph.isValue(operand) and (not typeName or typeName == 'bool') then typeName = operand.type end
   end
   if not typeName or typeName == 'bool' and name == 'Where' then typeName = 'float' end
   operands = lists.map(operands, function(operand)
      if type(operand) == 'number' then return graph.scalar(operand, typeName) end
      return operand and (graph.isValue(operand) and operand or graph.ints(operand))
   end)
   typeName = name == 'Cast' and types.NAMES[attributes.to] or RESULTS[name] or typeName
   local node = graph.node(name, operands, attributes, typeName)
   node.varies = node.varies or name:find('^Random') ~= nil
   node.ragged = node.ragged or name == 'Compress' or name == 'NonZero' or name == 'Unique'
   if not count then return node end
   node.count = count
   return unpack(lists.make(count, function(slot)
      local isIndices = slot == 2 and (name == 'TopK' or name == 'MaxPool')
      return graph.node('#output', {node}, {slot = slot}, isIndices and 'int64' or typeName)
   end))
end

local op = ops.op

function ops.reshape(x, ...) return graph.reshape(ops.value(x), type((...)) == 'table' and ... or {...}) end
function ops.transpose(x, order) return graph.transpose(ops.value(x), order) end
function ops.cast(x, typeName) return graph.cast(ops.value(x), typeName) end

--- Torch7's indices, which may be of any type and count from 1, as ONNX's.
function ops.indices(x) return op('Sub', {ops.cast(x, 'int64'), 1}) end

--- The size of a dimension when the graph runs, as a list of one.
function ops.size(x, dim) return op('Shape', {x}, {start = dim - 1, ['end'] = dim}) end

--- A vector with sizes of 1 after it, so that it broadcasts along the dimension that has `trailing` more after it.
function ops.column(vector, trailing)
   return ops.reshape(vector, lists.with(lists.make(trailing + 1, 1), 1, vector:nElement()))
end

--- `body(batch)` for a tensor that may be one sample, and so have one dimension less than `rank`.
function ops.batched(x, rank, body)
   if x:dim() == rank then return body(ops.value(x)) end
   return op('Squeeze', {body(op('Unsqueeze', {x, {0}})), {0}})
end

--- `body(batch x features x frames)` for `[batch x] frames x features`.
function ops.overFrames(x, body)
   return ops.batched(x, 3, function(batch) return ops.transpose(body(ops.transpose(batch, {1, 3, 2})), {1, 3, 2}) end)
end

local PLACES = {{1}, {2, 1}, {1, 3, 2}}

--- Reads THNN's list of settings, in which each of `names` has a number for the time, the width and the height, or
-- for the last `rank` of those. Returns a list for each name, in the order of a tensor's dimensions.
function ops.settings(numbers, rank, names)
   local settings, first = {}, 0
   for name in names:gmatch('%S+') do
      settings[name] = lists.map(PLACES[rank], function(i) return math.floor(numbers[first + i]) end)
      first = first + rank
   end
   return settings
end

--- Ends a rule: the call cannot be exported, for this reason.
function ops.refuse(reason) error({reason = reason}) end

return ops
