--- A stage is a picture that is computed a few rows at a time, so that no whole picture is ever held in floats.
-- It has `channels`, `height`, `width`, and `rows(top, count)`, whose `top` counts from 0. That returns planes from 0
-- to 1 on the device, which the caller must not change, and which last until the next call. A stage that computes
-- whole bands of rows gives their height as `band`.
local color = require 'image.color'

local stages = {}

--- A stage of the size of `source`, but for what `changes` says.
function stages.derive(source, rows, changes)
   local stage = changes or {}
   for _, name in ipairs{'channels', 'height', 'width', 'band'} do stage[name] = stage[name] or source[name] end
   stage.rows = rows
   return stage
end

--- Gives `combine` the same rows of each source. The sources must not hand out each other's planes.
function stages.map(channels, combine, ...)
   local sources = {...}
   return stages.derive(sources[#sources], function(top, count)
      local planes = {}
      for i, source in ipairs(sources) do planes[i] = source.rows(top, count) end
      return combine(unpack(planes))
   end, {channels = channels})
end

function stages.channels(source, first, count)
   return stages.map(count, function(planes) return planes:narrow(1, first, count) end, source)
end

function stages.luma(source) return stages.map(1, color.rgb2y, source) end

function stages.coloured(source)
   return stages.map(3, function(planes) return planes:expand(3, planes:size(2), planes:size(3)) end, source)
end

--- The colours of `chroma`, at the brightness of `luma`.
function stages.relit(chroma, luma)
   -- In two steps, since computing the luma may move the stage that `chroma` reads.
   return stages.map(3, function(yuv, y)
      yuv[1]:copy(y)
      return color.yuv2rgb(yuv):clamp(0, 1)
   end, stages.map(3, color.rgb2yuv, chroma), luma)
end

function stages.mean(sources)
   return stages.derive(sources[1], function(top, count)
      local sum = sources[1].rows(top, count):clone()
      for i = 2, #sources do sum:add(sources[i].rows(top, count)) end
      return sum:div(#sources)
   end)
end

--- Of a source whose last channel is alpha: the other channels, with mid grey wherever nothing is visible.
function stages.greyed(source)
   local channels = source.channels - 1
   return stages.map(channels, function(planes)
      local colour = planes:narrow(1, 1, channels) - 0.5
      return colour:cmul(torch.sign(planes:narrow(1, channels + 1, 1)):expandAs(colour)):add(0.5)
   end, source)
end

local function sumOfNeighbours(planes)
   for dim = 2, 3 do
      local sum, length = planes:clone(), planes:size(dim) - 1
      for side = 1, length > 0 and 2 or 0 do sum:narrow(dim, side, length):add(planes:narrow(dim, 3 - side, length)) end
      planes = sum
   end
   return planes
end

--- Like `greyed`. Invisible pixels are usually black, which a model would smear into the visible edge as a dark fringe.
-- So ring by ring, they take the mean colour of their neighbours that have one.
function stages.bled(source, rings)
   local channels = source.channels - 1
   return stages.derive(source, function(top, count)
      local first = math.max(top - rings, 0)
      local planes = source.rows(first, math.min(top + count + rings, source.height) - first)
      local known, colour = torch.sign(planes:narrow(1, channels + 1, 1)), planes:narrow(1, 1, channels):clone()
      colour:cmul(known:expandAs(colour))
      for _ = 1, known:min() < known:max() and rings or 0 do
         local neighbours = sumOfNeighbours(known)
         local reached = torch.sign(neighbours)
         colour:addcmul(sumOfNeighbours(colour), (reached - known):cdiv(neighbours:clamp(1, 9)):expandAs(colour))
         known = reached
      end
      return colour:narrow(2, top - first + 1, count)
   end, {channels = channels})
end

return stages
