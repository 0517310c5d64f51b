--- Broadcasts a parameter over an input, and reduces a gradient back.
-- The parameter has a value for each element, for each element of a sample, or one for all; or else it has the
-- input's dimensions, with size 1 where it repeats.
local dims = require 'nn.support.dims'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

local broadcast = {}

-- The parameter with size 1 where it repeats, and the sizes of the input that go with that.
local function align(layer, parameter, input)
   nest.expectTensor(layer, input)
   local count, total = parameter:nElement(), input:nElement()
   if count == total then return parameter, parameter:size() end
   local broadcasts = parameter:dim() == input:dim()
   for dim = 1, broadcasts and input:dim() or 0 do
      broadcasts = broadcasts and (parameter:size(dim) == 1 or parameter:size(dim) == input:size(dim))
   end
   if broadcasts then return parameter, input:size() end
   if total == 0 or count > 1 and total ~= count * input:size(1) then
      refuse(layer, 'size mismatch, cannot broadcast %s over an input of %s', parameter, input)
   end
   return dims.reshaped(parameter, 1, count), torch.LongStorage{total / count, count}
end

--- A view of `parameter` with an element for each of `input`, in the same order.
function broadcast.expand(layer, parameter, input)
   local compact, size = align(layer, parameter, input)
   return compact:expand(size)
end

--- The sum, for each element of `parameter`, of the `values` that it was broadcast over.
function broadcast.reduce(layer, parameter, values)
   local compact, size = align(layer, parameter, values)
   values = dims.reshaped(values, size)
   for dim = 1, #size do
      if compact:size(dim) < size[dim] then values = values:sum(dim) end
   end
   return values
end

return broadcast
