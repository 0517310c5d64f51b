--- The stage that runs a network over another, a band of tiles at a time.
-- Tiles overlap by the network's margin, and beyond the picture its edge repeats. For a mirrored view the grid starts
-- from the far side, so the tiles are those of a mirrored picture, as in waifu2x's TTA.
local stages = require 'upscale.stages'

local function descending(count) return torch.LongTensor():range(count, 1, -1) end

-- The tiles along one axis of `length` source pixels, each of which the network sees `repeats` times. For each, in the
-- order of the result: `picks`, the source positions that it sees, and the `start` and `length` of what it gives.
local function layOut(length, repeats, side, network, mirrored)
   local tiles, seen, scale = {}, length * repeats, network.model.scale
   local step = side - 2 * network.margin
   for start = 0, seen - 1, step do
      local first, count = start - network.margin, math.min(step, seen - start)
      local picks = torch.LongTensor():range(first, first + side - 1):clamp(0, seen - 1):div(repeats)
      table.insert(tiles, mirrored and 1 or #tiles + 1, {
         picks = mirrored and picks:mul(-1):add(length - 1) or picks,
         start = scale * (mirrored and seen - start - count or start), length = scale * count,
      })
   end
   return tiles
end

--- `view` may have the flags `flipRows`, `flipColumns`, `transpose` and `isAlpha`. A stage with several readers, which
-- may lag behind each other, is `shared`: it keeps one more band.
return function(source, network, factor, view, shared)
   local repeats = math.floor(factor / network.model.scale)
   local sides = {source.height * repeats, source.width * repeats}
   local first, second = view.transpose and 2 or 1, view.transpose and 1 or 2
   sides[first], sides[second] = network:tileShape(sides[first], sides[second], view.isAlpha)
   local bands = layOut(source.height, repeats, sides[1], network, view.flipRows)
   local columns = layOut(source.width, repeats, sides[2], network, view.flipColumns)
   local width, held, spare = source.width * factor, {}, nil

   local function turned(planes) return view.transpose and planes:transpose(2, 3) or planes end

   local function compute(band)
      local top = band.picks:min()
      local strip = source.rows(top, band.picks:max() - top + 1):index(2, band.picks - (top - 1))
      local result, tile = (spare or strip.new()):resize(source.channels, band.length, width), strip.new()
      spare = nil
      for _, column in ipairs(columns) do
         tile:index(strip, 3, column.picks + 1)
         local output = turned(network:forward(turned(tile))):narrow(2, 1, band.length):narrow(3, 1, column.length)
         if view.flipRows then output = output:index(2, descending(band.length)) end
         if view.flipColumns then output = output:index(3, descending(column.length)) end
         result:narrow(3, column.start + 1, column.length):copy(output)
      end
      return result:clamp(0, 1)
   end

   return stages.derive(source, function(top, count)
      local joined
      for index, band in ipairs(bands) do
         local from, to = math.max(top, band.start), math.min(top + count, band.start + band.length)
         -- A band's memory is reused once the reader is past it, or for a shared stage past the next one too.
         local last = shared and bands[index + 1] or band
         if last.start + last.length <= top and held[index] then spare, held[index] = held[index], nil end
         if from < to then
            held[index] = held[index] or compute(band)
            local part = held[index]:narrow(2, from - band.start + 1, to - from)
            if to - from == count then return part end
            joined = joined or part.new(source.channels, count, width)
            joined:narrow(2, from - top + 1, to - from):copy(part)
         end
      end
      return joined
   end, {height = source.height * factor, width = width, band = (sides[1] - 2 * network.margin) * network.model.scale})
end
