--- The rows of the layer suite, which tests/device/layers.lua describes.
local layers = {rows = {}}

for _, family in ipairs{
   'activations', 'containers', 'convolutions', 'criteria', 'shape', 'sparse', 'tables', 'weighted', 'windows',
} do
   for _, row in ipairs(require('lib.layers.' .. family)) do layers.rows[#layers.rows + 1] = row end
end

--- The values of a piece of a row.
function layers.evaluate(source)
   local names = setmetatable({R = require('lib.models').random, L = torch.LongTensor}, {__index = _G})
   return setfenv(assert(loadstring('return ' .. source)), names)()
end

return layers
