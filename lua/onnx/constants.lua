--- Copies of the tensors that a graph takes as constants. Equal contents give one copy, so shared weights are stored
-- once, and two traces have the same constant exactly when they have the same table.
local types = require 'onnx.types'

local constants = {}

-- Keyed by type, length and sum. An entry lasts while some trace has it.
local known = setmetatable({}, {__mode = 'v'})

local function isSame(a, b)
   if a:equal(b) then return true end
   local differences = a:ne(b)
   return differences:equal(a:ne(a)) and differences:equal(b:ne(b)) -- NaNs alone
end

--- `{elements = vector, type = name}`, with the present elements of `x`.
function constants.intern(x)
   local typeName = types.of(x)
   local elements = x:type(types.CLASSES[typeName]):contiguous():view(-1)
   local key = ('%s %d %.17g'):format(typeName, elements:nElement(), elements:sum())
   local data = known[key]
   while data and not isSame(data.elements, elements) do
      key = key .. '+'
      data = known[key]
   end
   if not data then
      data = {elements = elements:clone(), type = typeName}
      known[key] = data
   end
   return data
end

return constants
