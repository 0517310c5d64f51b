--- image: pictures as tensors of `[channels x] height x width`. Loading it sets the global `image`.
require 'torch'
-- Scripts use these four without requiring them.
require 'paths'
require 'sys'
require 'xlua'
require 'dok'

image = {}
for _, part in ipairs{'color', 'geometry', 'files'} do
   for name, value in pairs(require('image.' .. part)) do image[name] = value end
end

return image
