--- Doubles and halves pictures: the last two dimensions of a tensor, on any device.
-- Pixel centres stay aligned, unlike in `image.scale`, whose bicubic mode aligns the corners and so shifts the picture.
local resample = {}

-- Keys' cubic, with a = -1/2.
local function cubic(distance)
   local d = math.abs(distance)
   return d < 1 and (1.5 * d - 2.5) * d * d + 1 or ((-0.5 * d + 2.5) * d - 4) * d + 2
end

--- How much a coarse pixel gives to each of the eight fine pixels around it, along one dimension.
resample.TAPS = {}
for i = 1, 8 do resample.TAPS[i] = cubic((i - 4.5) / 2) end

local function resized(x, dim, length)
   local size = x:size()
   size[dim] = length
   return x.new(size)
end

-- `length` positions of `dim`, starting at `first`. Positions outside `x` repeat its edge; some must be inside.
local function window(x, dim, first, length)
   local before, after = math.max(1 - first, 0), math.max(first + length - 1 - x:size(dim), 0)
   local inside = x:narrow(dim, first + before, length - before - after)
   if before + after == 0 then return inside end
   local result = resized(x, dim, length)
   local function spread(edge, at, count)
      local border = result:narrow(dim, at, count)
      border:copy(x:narrow(dim, edge, 1):expandAs(border))
   end
   result:narrow(dim, before + 1, inside:size(dim)):copy(inside)
   if before > 0 then spread(1, 1, before) end
   if after > 0 then spread(x:size(dim), length - after + 1, after) end
   return result
end

-- `count` positions of `dim`: `first`, `first + 2`, and so on.
local function everyOther(x, dim, first, count)
   return x:narrow(dim, first, 2 * count - 1):unfold(dim, 1, 2):select(x:dim() + 1, 1)
end

local function bothWays(alongOne)
   return function(x) return alongOne(alongOne(x, x:dim()), x:dim() - 1) end
end

resample.bicubic = bothWays(function(x, dim)
   local length = x:size(dim)
   local result, source = resized(x, dim, 2 * length):zero(), window(x, dim, -1, length + 4)
   for i, tap in ipairs(resample.TAPS) do
      everyOther(result, dim, 1 + i % 2, length):add(tap, source:narrow(dim, 5 - math.floor(i / 2), length))
   end
   return result
end)

--- Halves even sizes. The cubic is stretched to the coarse grid, which filters out detail that would alias.
resample.shrink = bothWays(function(x, dim)
   local length = x:size(dim) / 2
   local result, source = resized(x, dim, length):zero(), window(x, dim, -2, 2 * length + 6)
   for i, tap in ipairs(resample.TAPS) do result:add(tap / 2, everyOther(source, dim, i, length)) end
   return result
end)

return resample
