--- The pictures that a model is trained and scored on: FloatTensors of channels x height x width, from 0 to 1.
require 'image'
local resample = require 'upscaler.resample'

local picture = {}

--- Returns one plane or three, without any alpha.
function picture.load(path)
   local planes = image.load(path, nil, 'float')
   return planes:narrow(1, 1, planes:size(1) < 3 and 1 or 3)
end

--- Rounds to what an 8-bit file can hold, in place.
function picture.quantise(planes) return planes:clamp(0, 1):mul(255):round():div(255) end

--- Drops an odd last row or column.
function picture.evenSized(planes)
   return planes:narrow(2, 1, planes:size(2) - planes:size(2) % 2):narrow(3, 1, planes:size(3) - planes:size(3) % 2)
end

local function psnr(got, want) return 10 * math.log10(want:nElement() / torch.dist(got, want) ^ 2) end

--- Halves a picture, then doubles it again. Returns the PSNR, in dB, of the upscaler and of bicubic interpolation.
function picture.score(upscaler, planes)
   local original = picture.evenSized(planes)
   local small = picture.quantise(resample.shrink(original))
   return psnr(picture.quantise(upscaler:tensor(small)), original),
          psnr(picture.quantise(resample.bicubic(small)), original)
end

return picture
