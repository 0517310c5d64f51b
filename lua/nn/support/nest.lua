--- Nests: what layers pass to each other. A nest is a tensor, or a table of nests.
local Tensor = require 'nn.support.Tensor'
local kernels = require('nn.THNN').kernels
local refuse = require 'nn.support.refuse'

local nest = {}

local function reject(value) error('expected a tensor or a table of tensors, got ' .. torch.type(value), 0) end

--- Calls `visit(tensor)` on each tensor of `source`.
function nest.each(source, visit)
   if torch.isTensor(source) then return visit(source) end
   if torch.type(source) ~= 'table' then reject(source) end
   for _, item in pairs(source) do nest.each(item, visit) end
end

--- New tables like those of `source`, with `change(tensor)` for each tensor. Other values stay as they are.
function nest.map(source, change)
   if torch.isTensor(source) then return change(source) end
   if torch.type(source) ~= 'table' then return source end
   local mapped = {}
   for key, item in pairs(source) do mapped[key] = nest.map(item, change) end
   return mapped
end

--- Returns a nest with the keys and tensor types of `source`, reusing the parts of `buffer` that fit.
-- Calls `visit(own, theirs [, extra])` on each pair of tensors; a new tensor is empty.
local function mirror(buffer, source, visit, extra)
   if torch.isTensor(source) then
      if getmetatable(buffer) ~= getmetatable(source) then buffer = source.new() end
      if extra then visit(buffer, source, extra) else visit(buffer, source) end
      return buffer
   end
   if torch.type(source) ~= 'table' then reject(source) end
   if torch.type(buffer) ~= 'table' then buffer = {} end
   for key, item in pairs(source) do buffer[key] = mirror(buffer[key], item, visit, extra) end
   for key in pairs(buffer) do
      if source[key] == nil then buffer[key] = nil end
   end
   return buffer
end
nest.mirror = mirror

function nest.like(buffer, source) return mirror(buffer, source, Tensor.resizeAs) end
function nest.view(buffer, source) return mirror(buffer, source, Tensor.set) end
function nest.copy(buffer, source) return mirror(buffer, source, kernels.copyAs) end
function nest.zeros(buffer, source) return mirror(buffer, source, kernels.zerosAs) end

--- Adds `scale` times `source` to `total`, which has at least the keys of `source`.
function nest.add(total, scale, source)
   if torch.isTensor(total) and torch.isTensor(source) then return Tensor.add(total, scale, source) end
   if torch.type(total) ~= 'table' or torch.type(source) ~= 'table' then
      error(('cannot add a %s to a %s'):format(torch.type(source), torch.type(total)), 0)
   end
   for key, item in pairs(source) do nest.add(total[key], scale, item) end
   return total
end

--- A list of `entries[1]` to `entries[count]`: `last` if it holds just those, or else a new one.
-- Scripts keep the tables that layers return, so one that has been handed out never changes.
function nest.list(last, entries, count)
   local isSame = type(last) == 'table' and last[count + 1] == nil
   for i = 1, count do isSame = isSame and rawequal(last[i], entries[i]) end
   if isSame then return last end
   local list = {}
   for i = 1, count do list[i] = entries[i] end
   return list
end

function nest.truncate(list, length)
   for i = #list, length + 1, -1 do list[i] = nil end
   return list
end

--- The first tensor of `source`, if it has one.
function nest.first(source)
   if type(source) ~= 'table' then return torch.isTensor(source) and source or nil end
   for _, item in pairs(source) do
      local tensor = nest.first(item)
      if tensor then return tensor end
   end
end

--- Raises unless `input` is a table of at least `count` entries.
function nest.expectTable(layer, input, count)
   local isTable = type(input) == 'table'
   if isTable and #input >= count then return end
   local got = isTable and 'a table of ' .. #input or torch.type(input)
   refuse(layer, 'expected a table of at least %d, got %s', count, got)
end

function nest.expectTensor(layer, input)
   if not torch.isTensor(input) then refuse(layer, 'expected a tensor, got a %s', torch.type(input)) end
end

--- Raises unless `input` is a table that starts with `count` tensors.
function nest.expectTensors(layer, input, count)
   nest.expectTable(layer, input, count)
   for i = 1, count do
      if not torch.isTensor(input[i]) then refuse(layer, 'expected entry %d to be a tensor, got %s', i, input[i]) end
   end
end

--- Raises unless `gradOutput` is a table where `output` is one, and else a tensor.
function nest.expectLike(layer, gradOutput, output)
   if type(output) == 'table' then nest.expectTable(layer, gradOutput, 0) else nest.expectTensor(layer, gradOutput) end
end

--- Clears the state of a layer whose `output` and `gradInput` belong to others: it lets go and leaves them intact.
function nest.release(layer)
   for _, field in ipairs{'output', 'gradInput'} do
      local value = layer[field]
      layer[field] = torch.isTensor(value) and value.new() or type(value) == 'table' and {} or nil
   end
   return layer
end

return nest
