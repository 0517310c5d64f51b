--- Colour spaces and colour maps. The linear spaces are made of tensor operations, and so work on any device.
local common = require 'image.common'
local native = require 'torch7rs.image'

local color = {}

--- Declares image.NAME([result,] source) for a source of colours. The result may be the source.
local function define(name, body)
   color[name] = function(result, source)
      if source == nil then result, source = nil, result end
      if not (torch.isTensor(source) and source:dim() == 3 and source:size(1) >= 3) then
         common.fail(name, 'expected a tensor of 3 x height x width')
      end
      if result and common.holdsBytes(result) and not common.holdsBytes(source) then
         common.fail(name, 'a result of bytes needs a source of bytes, got a %s', source:type())
      end
      return body(result, source)
   end
end

local LUMA = {0.299, 0.587, 0.114}

-- For each plane of the result, its share of each plane of the source.
for name, matrix in pairs{
   rgb2y = {LUMA},
   rgb2yuv = {LUMA, {-0.14713, -0.28886, 0.436}, {0.615, -0.51499, -0.10001}},
   yuv2rgb = {{1, 0, 1.13983}, {1, -0.39465, -0.58060}, {1, 2.03211, 0}},
} do
   define(name, function(result, source)
      if name ~= 'rgb2y' and common.holdsBytes(source) then
         common.fail(name, 'U and V are signed, and do not fit in bytes: use floats')
      end
      local planes = common.floating(source)
      local mixed = planes.new():resize(#matrix, source:size(2), source:size(3)):zero()
      for plane, shares in ipairs(matrix) do
         for channel, share in ipairs(shares) do
            if share ~= 0 then mixed[plane]:add(share, planes[channel]) end
         end
      end
      return common.stored(mixed, source, result)
   end)
end

for _, name in ipairs{'rgb2hsv', 'hsv2rgb', 'rgb2hsl', 'hsl2rgb', 'rgb2lab', 'lab2rgb'} do
   define(name, function(result, source) return native.convert(result, source:narrow(1, 1, 3), name) end)
end

define('rgb2nrgb', function(result, source)
   local planes = common.floating(source):clone()
   local colors = planes:narrow(1, 1, 3)
   colors:cdiv(colors:sum(1):add(1e-6):expandAs(colors)):mul(common.white(source))
   return common.stored(planes, source, result)
end)

--- `count x 3` colours that are easy to tell apart: hue and saturation go round at different paces.
function color.colormap(count)
   common.checkNumbers('colormap', 'a number of colours', count)
   local hsl = torch.DoubleTensor(3, 1, count):fill(0.5)
   hsl[1][1]:range(0, count - 1):mul(39):fmod(360):div(360)
   local steps = hsl[2][1]:fill(1 / 9)
   steps[1] = 0
   steps:copy(steps:cumsum()):fmod(0.7):add(0.3)
   return torch.Tensor(count, 3):copy(color.hsl2rgb(hsl):view(3, count):t())
end

--- `count x 3` colours from blue to red. Each channel is a trapezium around its own quarter of the way.
function color.jetColormap(count)
   common.checkNumbers('jetColormap', 'a number of colours', count)
   local quarters, map = torch.range(1, math.floor(count)):mul(4):div(count), torch.Tensor(count, 3)
   for channel = 1, 3 do map:select(2, channel):add(quarters, channel - 4):abs():neg():add(1.5):clamp(0, 1) end
   return map
end

--- Paints levels, which count from 1, in the colours of a jet map that ends at the highest.
function color.y2jet(result, levels)
   if levels == nil then result, levels = nil, result end
   local rank = torch.isTensor(levels) and levels:dim() or 0
   if not (rank == 1 or rank == 2 or rank == 3 and levels:size(1) == 1) then
      common.fail('y2jet', 'expected a vector or a picture of one channel')
   end
   local areLevels = levels:min() > 0 and levels:max() >= 1
   if not areLevels then common.fail('y2jet', 'expected levels from 1 up, got %g', levels:min()) end
   local rows = levels:long():cmax(1):contiguous():view(-1)
   local colors = color.jetColormap(levels:max()):mul(common.white(levels)):t():index(2, rows)
   return common.stored(colors:view(3, -1, levels:size(rank)), levels, result)
end

return color
