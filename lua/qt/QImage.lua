--- Qt's pictures. `pixels` is a ByteTensor of red, green, blue and alpha planes, or is empty.
local values = require 'qt.values'
require 'torch'

local QImage = values.class('QImage')

local function new(pixels) return setmetatable({pixels = pixels}, QImage) end

--- From `[1, 3 or 4 x] height x width`, where `white` is 1 by default.
function QImage.fromTensor(tensor, white)
   local rank = torch.isTensor(tensor) and tensor:dim()
   local depth = rank == 2 and 1 or rank == 3 and tensor:size(1)
   if depth ~= 1 and depth ~= 3 and depth ~= 4 then
      error('QImage.fromTensor: expected a tensor of height x width, or of 1, 3 or 4 such planes', 2)
   end
   local height, width = tensor:size(rank - 1), tensor:size(rank)
   local planes = torch.DoubleTensor(depth, height, width):copy(tensor):mul(255 / (white or 1)):clamp(0, 255)
   local pixels = torch.ByteTensor(4, height, width):fill(255)
   pixels:sub(1, math.max(depth, 3)):copy(planes:expand(math.max(depth, 3), height, width))
   return new(pixels)
end

--- Into a tensor, whose planes say how many are wanted; or else into a new one with `depth` planes.
function QImage:toTensor(tensor, white, depth)
   if self.lacks then
      error(('QImage.toTensor: this picture was painted with %s, which needs the real Qt'):format(self.lacks), 2)
   end
   local height, width = self.pixels:size(2), self.pixels:size(3)
   if not torch.isTensor(tensor) then
      depth = depth or tensor or 3
      tensor = depth == 1 and torch.Tensor(height, width) or torch.Tensor(depth, height, width)
   end
   local planes = self.pixels:double():sub(1, tensor:dim() == 3 and math.max(tensor:size(1), 3) or 3)
   if tensor:nElement() == height * width then -- Qt's grey
      planes = (planes[1] * 11 + planes[2] * 16 + planes[3] * 5):div(32):floor()
   end
   return tensor:copy(planes:div(255 / (white or 1)))
end

function QImage:size()
   local isEmpty = self.pixels:dim() == 0
   return values.types.QSize(isEmpty and 0 or self.pixels:size(3), isEmpty and 0 or self.pixels:size(2))
end

function QImage:rect() return values.types.QRect(self:size()) end
function QImage.depth() return 32 end

--- In the format that the name ends with.
function QImage:save(path)
   local hasAlpha = path:lower():find('%.png$') and self.pixels[4]:min() < 255
   require('image').save(path, hasAlpha and self.pixels or self.pixels:sub(1, 3))
end

-- Takes a file's name, or the width and the height of a transparent picture.
return setmetatable(QImage, {__call = function(_, source, height)
   if type(source) == 'number' then return new(torch.ByteTensor(4, height, source):zero()) end
   if not source then return new(torch.ByteTensor()) end
   local planes = require('image').load(source, nil, 'byte')
   if planes:dim() == 3 and planes:size(1) == 2 then planes = planes:index(1, torch.LongTensor{1, 1, 1, 2}) end
   return QImage.fromTensor(planes, 255)
end})
