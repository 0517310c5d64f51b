--- The values of the trace that is being recorded. A value is a table with
--   op, inputs, attributes   an ONNX operator, or one of ours that starts with `#`; a missing input is false
--   type, shape              the shape is there only where it is known
--   id, frame                its number in the order of recording, and the call of a layer that made it
--   varies                   whether it depends on the model's input or on random numbers
--   ragged                   whether its size depends on the values of the input
-- Ours are `#input`, `#constant`, `#ints` (a list), `#scalar`, `#slice` (a box), `#output` (one of a node's several),
-- and `#problem`, which stands for what cannot be exported, and is an error only if an output needs it.
-- Sizes go in as the numbers that they are. merge.lua finds those that differ between traces. So that traces
-- line up, a Reshape, an Expand or a slice is recorded even where it happens to do nothing; simplify.lua drops it.
local constants = require 'onnx.constants'
local lists = require 'onnx.lists'
local types = require 'onnx.types'

local graph = {}

--- As the end of a slice.
graph.TO_THE_END = 2 ^ 62

--- The frame that new values get.
graph.frame = nil

local Value = {}
local count = 0

function graph.isValue(value) return getmetatable(value) == Value end

function graph.nextId() return count + 1 end

local function add(value)
   count = count + 1
   value.id, value.frame, value.inputs = count, graph.frame, value.inputs or {}
   local takesSizes = false
   for _, input in ipairs(value.inputs) do
      if input then
         value.varies, value.ragged = value.varies or input.varies, value.ragged or input.ragged
         takesSizes = takesSizes or input.op == '#ints' or input.op == '#constant'
      end
   end
   if value.ragged and (takesSizes or value.op == '#slice') then
      value.op, value.problem = '#problem', 'it needs a size that depends on the values of the input'
   end
   return setmetatable(value, Value)
end

function graph.node(op, inputs, attributes, typeName, shape)
   return add{op = op, inputs = inputs, attributes = attributes, type = typeName, shape = shape}
end

function graph.input(name, typeName, shape)
   return add{op = '#input', name = name, type = typeName, shape = shape, varies = true}
end

function graph.problem(text, typeName, shape)
   return add{op = '#problem', problem = text, type = typeName, shape = shape, varies = true}
end

function graph.ints(list) return add{op = '#ints', list = list, type = 'int64'} end

function graph.scalar(number, typeName)
   return add{op = '#scalar', number = types.isInteger(typeName) and math.modf(number) or number, type = typeName}
end

-- The field of the running layer that `x` is a view of.
local function fieldOf(x)
   local found
   for name, value in pairs(graph.frame.layer) do
      if type(name) == 'string' and torch.isTensor(value) and value:dim() > 0 and (not found or name < found)
         and value:storage() == x:storage() and value:storageOffset() == x:storageOffset() then
         found = name
      end
   end
   return found
end

--- The present contents of a tensor. Its `data` has the sizes `core`, with 1 where the tensor is expanded.
-- A transposed matrix stays one, so that it shares its data with the other.
function graph.constant(x)
   if x:dim() == 2 and x:stride(1) == 1 and x:stride(2) > 1 and x:size(1) > 1 and x:size(2) > 1 then
      return graph.transpose(graph.constant(x:t()), {2, 1})
   end
   local shape = x:size():totable()
   for dim = 1, #shape do
      if x:stride(dim) == 0 then x = x:narrow(dim, 1, 1) end
   end
   local data = constants.intern(x)
   return add{op = '#constant', data = data, core = x:size():totable(), type = data.type, shape = shape,
      name = fieldOf(x)}
end

function graph.reshape(x, shape)
   if x.op == '#constant' and lists.equal(x.core, x.shape) then
      return add{op = x.op, data = x.data, core = shape, type = x.type, shape = shape, name = x.name}
   end
   return graph.node('Reshape', {x, graph.ints(shape)}, nil, x.type, shape)
end

function graph.expand(x, shape) return graph.node('Expand', {x, graph.ints(shape)}, nil, x.type, shape) end

--- Dimension i of the result is dimension `order[i]` of `x`.
function graph.transpose(x, order)
   if lists.all(order, function(dim, i) return dim == i end) then return x end
   local perm = lists.map(order, function(dim) return dim - 1 end)
   return graph.node('Transpose', {x}, {perm = perm}, x.type,
      x.shape and lists.map(order, function(dim) return x.shape[dim] end))
end

--- The box of this shape whose corner is `starts`, counted from 0.
function graph.slice(x, starts, shape)
   return add{op = '#slice', inputs = {x}, list = starts, type = x.type, shape = shape}
end

function graph.cast(x, typeName)
   if x.type == typeName then return x end
   -- ONNX does not say what becomes of a float that is out of range, where Torch7 wraps it.
   if x.type == 'float' and types.isInteger(typeName) and typeName ~= 'int64' then x = graph.cast(x, 'int64') end
   return graph.node('Cast', {x}, {to = types.CODES[typeName]}, typeName, x.shape)
end

return graph
