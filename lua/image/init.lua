--- image: pictures as tensors of `[channels x] height x width`. Loading it sets the global `image`.
require 'torch'
-- Scripts use these four without requiring them.
require 'paths'
require 'sys'
require 'xlua'
require 'dok'

image = {}
for _, part in ipairs{'color', 'geometry', 'files', 'kernels', 'filters', 'drawing', 'grids', 'display', 'samples'} do
   for name, value in pairs(require('image.' .. part)) do image[name] = value end
end

--- Runs the project's own tests of this package, or those whose names hold the text `only`.
function image.test(only) require('torch.selftest')({'suites/image', 'suites/codecs'}, 'cpu:2', only) end

return image
