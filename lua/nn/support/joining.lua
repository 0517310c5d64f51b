--- Lays tensors end to end along one dimension.
-- `centred` lets them differ in the others too: each then lies in the middle of the largest, with zeros around it.
local refuse = require 'nn.support.refuse'

local joining = {}

--- The part of `whole` that each of `parts` takes up.
function joining.windows(whole, parts, dim, centred)
   local windows, offset = {}, 1
   for i, part in ipairs(parts) do
      local window = whole:narrow(dim, offset, part:size(dim))
      for other = 1, centred and part:dim() or 0 do
         window = window:narrow(other, 1 + math.floor((window:size(other) - part:size(other)) / 2), part:size(other))
      end
      windows[i], offset = window, offset + part:size(dim)
   end
   return windows
end

function joining.join(layer, whole, parts, dim, centred)
   if #parts == 0 then refuse(layer, 'there is nothing to join') end
   local size = parts[1]:size()
   for i = 2, #parts do
      local part = parts[i]
      if part:dim() < dim or centred and part:dim() ~= #size then
         refuse(layer, 'cannot join %s and %s along dimension %d', parts[1], part, dim)
      end
      for other = 1, centred and #size or 0 do
         if other ~= dim then size[other] = math.max(size[other], part:size(other)) end
      end
      size[dim] = size[dim] + part:size(dim)
   end
   -- `cat` keeps a card's memory format. It refuses parts that have the right count of elements in other sizes.
   if not centred and pcall(whole.cat, whole, parts, dim) and whole:isSize(size) then return whole end
   whole:resize(size)
   if centred then whole:zero() end
   for i, window in ipairs(joining.windows(whole, parts, dim, centred)) do
      if window:nElement() ~= parts[i]:nElement() then
         refuse(layer, 'cannot join %s and %s along dimension %d', parts[1], parts[i], dim)
      end
      window:copy(parts[i])
   end
   return whole
end

return joining
