--- Fits any picture to any model: grey or colour, with or without alpha.
-- Pictures are FloatTensors of channels x height x width, from 0 to 1.
require 'image'
local resample = require 'upscaler.resample'

local picture = {}

-- Colour further than this from anything visible has no noticeable effect on it.
local BLEED_PIXELS = 8

--- Returns the colour planes (one or three), and the alpha plane if any pixel is less than opaque.
function picture.load(path)
   local planes = image.load(path, nil, 'float')
   local count = planes:size(1)
   if count % 2 == 1 then return planes end
   local alpha = planes:narrow(1, count, 1)
   return planes:narrow(1, 1, count - 1), alpha:min() < 1 and alpha or nil
end

local function asColour(planes) return planes:expand(3, planes:size(2), planes:size(3)) end

local function toLevels(planes) return planes:clamp(0, 1):mul(255):round() end

--- Rounds to what an 8-bit file can hold, in place.
function picture.quantise(planes) return toLevels(planes):div(255) end

--- Overwrites its arguments on the way.
function picture.save(path, colour, alpha)
   local bytes = toLevels(colour):byte()
   image.save(path, alpha and torch.cat(asColour(bytes), toLevels(alpha):byte(), 1) or bytes)
end

local function sumOfNeighbours(planes)
   for dim = 2, 3 do
      local length = planes:size(dim)
      local wide = resample.window(planes, dim, 0, length + 2)
      planes = torch.add(planes, wide:narrow(dim, 1, length)):add(wide:narrow(dim, 3, length))
   end
   return planes
end

-- Invisible pixels are usually black, which a model would smear into the visible edge as a dark fringe.
-- So ring by ring, they take the mean colour of their neighbours that have one.
local function bleed(colour, alpha)
   local known = torch.sign(alpha)
   colour = torch.cmul(colour, known:expandAs(colour))
   for _ = 1, BLEED_PIXELS do
      if known:min() == 1 then break end
      local neighbours = sumOfNeighbours(known)
      local reached = torch.sign(neighbours)
      local share = (reached - known):cdiv(neighbours:clamp(1, 9))
      colour:addcmul(sumOfNeighbours(colour), share:expandAs(colour))
      known = reached
   end
   return colour
end

--- Returns the colour and alpha planes at twice the size. The remaining arguments go to `model:double`.
function picture.double(model, colour, alpha, ...)
   if alpha then colour, alpha = bleed(colour, alpha), resample.bicubic(alpha) end
   if colour:size(1) == model.channels then return model:double(colour, ...), alpha end
   if model.channels == 3 then return image.rgb2y(model:double(asColour(colour), ...)), alpha end

   -- The model knows only brightness. Adding one amount to all three channels changes that, and leaves the hue.
   local smooth = resample.bicubic(colour)
   local detail = model:double(image.rgb2y(colour), ...):csub(image.rgb2y(smooth))
   return smooth:add(asColour(detail)), alpha
end

local function psnr(got, want) return 10 * math.log10(want:nElement() / torch.dist(got, want) ^ 2) end

--- Halves a picture, then doubles it again. Returns the PSNR, in dB, of the model and of bicubic interpolation.
function picture.score(model, colour)
   local original = picture.evenSized(colour)
   local small = picture.quantise(resample.shrink(original))
   return psnr(picture.quantise((picture.double(model, small, nil, 256))), original),
          psnr(picture.quantise(resample.bicubic(small)), original)
end

--- Drops an odd last row or column.
function picture.evenSized(planes)
   return planes:narrow(2, 1, planes:size(2) - planes:size(2) % 2):narrow(3, 1, planes:size(3) - planes:size(3) % 2)
end

return picture
