--- Cuts the training set out of a few pictures, once, and keeps it on the device.
-- A patch is taken at one of two scales, mirrored and turned at random, with its colours shuffled and maybe inverted.
require 'image'
local picture = require 'upscaler.picture'
local resample = require 'upscaler.resample'

local CHUNK = 256 -- patches that go to the device together
local COLOUR_WEIGHT = 3 -- a colour picture teaches more than a grey one, so it is drawn this many times as often

local function pick(list) return list[torch.random(#list)] end

local function mirrorings(planes)
   local flipped = image.vflip(planes)
   return {planes, flipped, image.hflip(planes), image.hflip(flipped)}
end

local function sourcesFrom(pictures, side)
   local sources = {}
   for _, planes in ipairs(pictures) do
      for _, scaled in ipairs{planes, picture.quantise(resample.shrink(picture.evenSized(planes)))} do
         if math.min(scaled:size(2), scaled:size(3)) >= side then
            local views = mirrorings(scaled:contiguous())
            for _ = 1, planes:size(1) == 3 and COLOUR_WEIGHT or 1 do sources[#sources + 1] = views end
         end
      end
   end
   if #sources == 0 then error(('no training picture is at least %dx%d'):format(side, side), 0) end
   return sources
end

local function cut(patch, planes)
   local side = patch:size(2)
   for dim = 2, 3 do planes = planes:narrow(dim, torch.random(planes:size(dim) - side + 1), side) end
   if torch.random(2) == 1 then planes = planes:transpose(2, 3) end
   local order = torch.randperm(3)
   for channel = 1, 3 do patch[channel]:copy(planes[math.min(order[channel], planes:size(1))]) end
   if torch.random(4) == 1 then patch:mul(-1):add(1) end
end

--- Returns about `count` inputs of 3 x `side` x `side`, and for each what bicubic interpolation misses of the picture
-- it was shrunk from, without a border of `offset`.
return function(pictures, count, side, offset, tensorType)
   local chunks, kept = math.ceil(count / CHUNK), 2 * (side - offset)
   local sources, chunk = sourcesFrom(pictures, 2 * side), torch.FloatTensor(CHUNK, 3, 2 * side, 2 * side)
   local inputs = torch.Tensor():type(tensorType):resize(chunks * CHUNK, 3, side, side)
   local targets = inputs.new(chunks * CHUNK, 3, kept, kept)
   for first = 1, chunks * CHUNK, CHUNK do
      for i = 1, CHUNK do cut(chunk[i], pick(pick(sources))) end
      local large = chunk:type(tensorType)
      local small = picture.quantise(resample.shrink(large))
      local missed = large - resample.bicubic(small)
      inputs:narrow(1, first, CHUNK):copy(small)
      targets:narrow(1, first, CHUNK):copy(missed:narrow(3, offset + 1, kept):narrow(4, offset + 1, kept))
   end
   return inputs, targets
end
