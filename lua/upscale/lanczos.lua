--- A stage that resizes another with a three-lobed Lanczos filter, keeping pixel centres aligned.
local stages = require 'upscale.stages'

local LOBES = 3

local function sinc(x)
   local angles = torch.abs(x):cmax(1e-9):mul(math.pi)
   return torch.sin(angles):cdiv(angles)
end

-- For `count` results from `first` on, where `from` pixels become `to`: the positions that they mix, from 0, and
-- their weights. Both are `taps x count`. What lies outside the picture is left out.
local function taps(from, to, first, count)
   local stretch = math.max(from / to, 1)
   local number = math.ceil(2 * LOBES * stretch)
   local centres = torch.DoubleTensor():range(first, first + count - 1):add(0.5):mul(from / to):add(-0.5)
   centres = centres:view(1, count):expand(number, count)
   local positions = (centres - LOBES * stretch):floor()
   positions:add(torch.DoubleTensor():range(1, number):view(number, 1):expandAs(positions))
   local distances, inside = (positions - centres):div(stretch), torch.clamp(positions, 0, from - 1)
   local weights = sinc(distances):cmul(sinc(distances / LOBES))
   weights:cmul(torch.abs(distances):lt(LOBES):double()):cmul(inside:eq(positions):double())
   return inside:long(), weights:cdiv(weights:sum(1):expandAs(weights))
end

local function mix(planes, dim, positions, weights)
   local sizes, along = planes:size(), torch.LongStorage{1, 1, 1}
   sizes[dim], along[dim] = positions:size(2), positions:size(2)
   local mixed, picked = planes.new(sizes):zero(), planes.new()
   weights = weights:typeAs(planes)
   for tap = 1, positions:size(1) do
      picked:index(planes, dim, positions[tap] + 1)
      mixed:addcmul(picked, weights[tap]:view(along):expand(sizes))
   end
   return mixed:clamp(0, 1)
end

--- Values are clamped after each direction, as in GraphicsMagick. It goes down first, unless `acrossFirst`.
return function(source, height, width, acrossFirst)
   if height == source.height and width == source.width then return source end
   local columns, columnWeights = taps(source.width, width, 0, width)
   return stages.derive(source, function(top, count)
      local rows, rowWeights = taps(source.height, height, top, count)
      local first = rows:min()
      local planes = source.rows(first, rows:max() - first + 1)
      if acrossFirst then return mix(mix(planes, 3, columns, columnWeights), 2, rows - first, rowWeights) end
      return mix(mix(planes, 2, rows - first, rowWeights), 3, columns, columnWeights)
   end, {height = height, width = width, band = source.band and math.ceil(source.band * height / source.height)})
end
