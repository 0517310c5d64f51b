--- The pixels under a painter: red, green, blue and alpha from 0 to 1, with the colours multiplied by alpha.
-- Coordinates count from 0 at the top left corner. A pixel is painted if a shape covers its centre.
local QImage = require 'qt.QImage'

local Canvas = {}
Canvas.__index = Canvas

--- `blank` is the value of every plane where nothing is painted: 1 for white, 0 for transparent.
function Canvas.new(blank)
   return setmetatable({blank = blank, width = 0, height = 0, planes = torch.FloatTensor(4, 1, 1):fill(blank)}, Canvas)
end

local function nearest(position) return math.ceil(position - 0.5) end

-- The part of a box that lies on the canvas, and its corner; or nothing.
function Canvas:area(left, top, right, bottom)
   left, top = math.max(nearest(left), 0), math.max(nearest(top), 0)
   right, bottom = math.min(nearest(right), self.width), math.min(nearest(bottom), self.height)
   if left < right and top < bottom then return self.planes:sub(1, 4, top + 1, bottom, left + 1, right), left, top end
end

function Canvas:clear(left, top)
   local area = self:area(left or 0, top or 0, self.width, self.height)
   if area then area:fill(self.blank) end
end

--- Keeps what still fits. The planes grow by doubling, since scripts add a row at a time.
function Canvas:resize(width, height)
   if width == self.width and height == self.height then return end
   self:clear(width, 0)
   self:clear(0, height)
   local old, rows, columns = self.planes, self.planes:size(2), self.planes:size(3)
   if height > rows or width > columns then
      self.planes = old.new(4, height > rows and math.max(height, 2 * rows) or rows, math.max(width, columns))
      self.planes:fill(self.blank):sub(1, 4, 1, rows, 1, columns):copy(old)
   end
   self.width, self.height = width, height
end

function Canvas:fillBox(color, ...)
   local area = self:area(...)
   if not area then return end
   for plane, value in ipairs{color.r, color.g, color.b, 1} do area[plane]:mul(1 - color.a):add(value * color.a) end
end

-- Where the polygons' edges cross the height `y`, from left to right, each with its direction.
local function crossings(polygons, y)
   local list = {}
   for _, points in ipairs(polygons) do
      for i, to in ipairs(points) do
         local from = points[i - 1] or points[#points]
         if (from.y <= y) ~= (to.y <= y) then
            local x = from.x + (y - from.y) / (to.y - from.y) * (to.x - from.x)
            list[#list + 1] = {x = x, turn = to.y > y and 1 or -1}
         end
      end
   end
   table.sort(list, function(a, b) return a.x < b.x end)
   return list
end

--- Fills polygons, each a list of `{x, y}`, by the nonzero winding rule or else the even-odd one.
function Canvas:fillPolygons(color, polygons, isEvenOdd)
   local top, bottom = math.huge, -math.huge
   for _, points in ipairs(polygons) do
      for _, point in ipairs(points) do top, bottom = math.min(top, point.y), math.max(bottom, point.y) end
   end
   for row = math.max(nearest(top), 0), math.min(nearest(bottom), self.height) - 1 do
      local winding, start = 0, nil
      for _, crossing in ipairs(crossings(polygons, row + 0.5)) do
         if winding == 0 then start = crossing.x end
         winding = isEvenOdd and 1 - winding or winding + crossing.turn
         if winding == 0 then self:fillBox(color, start, row, crossing.x, row + 1) end
      end
   end
end

-- For each of `count` pixels from `first`, which of `size` source pixels lies there when those span `from` to `to`.
local function samples(first, count, from, to, size)
   local centres = torch.DoubleTensor():range(0, count - 1):add(first + 0.5)
   return centres:add(-from):mul(size / (to - from)):floor():clamp(0, size - 1):add(1):long()
end

--- Stretches the `pixels` of a QImage over a box.
function Canvas:blit(pixels, left, top, right, bottom)
   local area, x, y = self:area(left, top, right, bottom)
   if not area then return end
   local source = pixels:index(2, samples(y, area:size(2), top, bottom, pixels:size(2)))
      :index(3, samples(x, area:size(3), left, right, pixels:size(3))):float():div(255)
   local alpha = source:sub(4, 4):clone():expandAs(area)
   source[4]:fill(1)
   area:addcmul(source:csub(area), alpha)
end

function Canvas:toImage()
   local area = self:area(0, 0, self.width, self.height)
   if not area then return QImage() end
   local planes = area:clone()
   planes:sub(1, 3):cdiv(area:sub(4, 4):clone():cmax(1e-6):expandAs(planes:sub(1, 3)))
   return QImage.fromTensor(planes:mul(255):round(), 255)
end

return Canvas
