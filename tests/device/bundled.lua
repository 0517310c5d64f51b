--- The model that comes with the upscaler.
local t = ...
package.path = package.path .. ';' .. t.root .. '/examples/?.lua'
require 'cunn'
local picture = require 'upscaler.picture'

local MODEL = t.root .. '/examples/models/photo2x.t7'

t.test('it is under 1 MB', function() assert(#t.readFile(MODEL) < 1e6) end)

t.test('it beats bicubic interpolation on a picture that it never saw', function()
   local demo = picture.load(t.root .. '/examples/pictures/demo.png')
   local ours, bicubic = picture.score(require('upscale').new(), demo)
   assert(ours > bicubic, ('%.2f dB, against %.2f dB for bicubic'):format(ours, bicubic))
end)
