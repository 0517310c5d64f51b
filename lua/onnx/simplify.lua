--- Takes out of a merged graph the nodes that do nothing in any trace, and says sizes relative to an operand wherever
-- ONNX has a way. A node that is taken out gets the field `replacement`.
local lists = require 'onnx.lists'

local TO_THE_END = require('onnx.graph').TO_THE_END

-- The operators that broadcast their operands.
local BROADCASTS = lists.set [[
   Add Sub Mul Div Mod Pow Max Min Where And Or Equal Less LessOrEqual Greater GreaterOrEqual
]]

local IDENTITIES = {Add = 0, Sub = 0, Mul = 1, Div = 1}

local along = lists.column

-- The operand of `node` that has, in each trace, that trace's entries of the lists `columns`.
local function ints(node, columns)
   local each = lists.map(node.shapes, function(_, trace) return along(columns, trace) end)
   return {op = '#ints', lists = each, type = 'int64', inputs = {}, frame = node.frame, position = node.position}
end

local function everywhere(node, number) return lists.make(#node.shapes, number) end

local function keepsShape(node) return node.shapes and lists.equal(node.shapes, node.inputs[1].shapes) end

-- Each of these changes a node, or returns the one that takes its place.
local steps = {}

function steps.Reshape(node)
   local target = node.inputs[2].lists
   if not (target and lists.equal(target, node.shapes)) then return nil end
   while node.inputs[1].op == 'Reshape' do node.inputs[1] = node.inputs[1].inputs[1] end
   if keepsShape(node) then return node.inputs[1] end

   -- A 0 stands for the operand's size, and a -1 for what is left.
   local source, columns, open = node.inputs[1].shapes, {}, nil
   for dim = 1, #target[1] do
      columns[dim] = along(target, dim)
      if not lists.isConstant(columns[dim]) then
         if source and lists.equal(along(source, dim), columns[dim]) then
            columns[dim] = everywhere(node, 0)
         else
            open = open or dim
         end
      end
   end
   if open then columns[open] = everywhere(node, -1) end
   node.inputs[2] = ints(node, columns)
end

function steps.Expand(node) return keepsShape(node) and node.inputs[1] end

-- One that moves only sizes of 1 leaves the elements in their order.
function steps.Transpose(node)
   local source, perm = node.inputs[1], node.attributes.perm
   if source.op == 'Transpose' then
      perm = lists.map(perm, function(axis) return source.attributes.perm[axis + 1] end)
      node.inputs[1], node.attributes = source.inputs[1], {perm = perm}
   end
   if lists.all(perm, function(axis, dim) return axis == dim - 1 end) then return node.inputs[1] end
   local previous = -1
   for dim, axis in ipairs(perm) do
      if not (node.shapes and lists.equal(along(node.shapes, dim), everywhere(node, 1))) then
         if axis < previous then return nil end
         previous = axis
      end
   end
   node.op, node.attributes = 'Reshape', nil
   node.inputs[2] = ints(node, lists.make(#perm, function(dim) return along(node.shapes, dim) end))
   return steps.Reshape(node)
end

-- A negative position counts from the end.
steps['#slice'] = function(node)
   if keepsShape(node) then return node.inputs[1] end
   local source, starts, ends, axes = node.inputs[1].shapes, {}, {}, {}
   for dim = 1, #source[1] do
      local sizes, lengths, firsts = along(source, dim), along(node.shapes, dim), along(node.lists, dim)
      local function relative(positions)
         local back = lists.map(positions, function(position, trace) return position - sizes[trace] end)
         if lists.isConstant(positions) or not lists.isConstant(back) then return positions end
         return back[1] == 0 and everywhere(node, TO_THE_END) or back
      end
      if not lists.equal(sizes, lengths) then
         starts[#starts + 1] = relative(firsts)
         ends[#ends + 1] = relative(lists.map(firsts, function(first, trace) return first + lengths[trace] end))
         axes[#axes + 1] = everywhere(node, dim - 1)
      end
   end
   node.op, node.lists = 'Slice', nil
   node.inputs = {node.inputs[1], ints(node, starts), ints(node, ends), ints(node, axes)}
end

-- The parts of a buffer are joined two at a time.
function steps.Concat(node)
   local parts = {}
   for _, part in ipairs(node.inputs) do
      local isStep = part.op == 'Concat' and part.frame == node.frame and part.attributes.axis == node.attributes.axis
      for _, each in ipairs(isStep and part.inputs or {part}) do parts[#parts + 1] = each end
   end
   node.inputs = parts
   return #parts == 1 and parts[1]
end

-- An operand need not be expanded while another has the whole shape.
local function broadcast(node)
   for _, input in ipairs(node.inputs) do
      for i, other in ipairs(input.shapes and input.op ~= 'Expand' and node.inputs or {}) do
         if other.op == 'Expand' and lists.equal(other.shapes, input.shapes) then node.inputs[i] = other.inputs[1] end
      end
   end
   local number = node.inputs[2] and not node.inputs[2].shapes and node.inputs[2].numbers
   return number and lists.isConstant(number) and number[1] == IDENTITIES[node.op] and node.inputs[1]
end

local function standing(node) return node and (node.replacement or node) end

return function(merged)
   for _, node in ipairs(merged.nodes) do
      node.inputs = lists.map(node.inputs, standing)
      local step = steps[node.op] or BROADCASTS[node.op] and broadcast
      node.replacement = step and step(node) or nil
      if node.replacement then node.replacement.shapes = node.replacement.shapes or node.shapes end
   end
   merged.outputs = lists.map(merged.outputs, standing)
   return merged
end
