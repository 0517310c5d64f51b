--- qt.QtLuaPainter: PostScript's operators on a canvas. One that paints on a widget shows it on a Screen.
local Canvas = require 'qt.Canvas'
local QImage = require 'qt.QImage'
local Screen = require 'qt.Screen'
local font = require 'image.font'
local headless = require 'qt.headless'
local values = require 'qt.values'

local Painter = values.class('QtLuaPainter')
for name, method in pairs(require 'qt.paths') do Painter[name] = method end

-- Takes a widget, a QImage, a file's name, or a width and a height.
local function new(target, height)
   local isWidget = type(target) == 'table' and target:isa('QWidget')
   local self = setmetatable({canvas = Canvas.new(isWidget and 1 or 0), saved = {}, batches = 0}, Painter)
   self:initgraphics()
   if isWidget then
      self.target, self.screen = target, Screen.new(self.canvas, target)
      self:follow()
   else
      self:load(type(target) == 'table' and target or QImage(target, height))
   end
   return self
end

function Painter:load(picture)
   local size = picture:size()
   self.canvas:resize(size.width, size.height)
   self.canvas:blit(picture.pixels, 0, 0, size.width, size.height)
end

-- Returns the canvas, once it has the widget's size and whatever `image.display` has put in that window.
function Painter:follow()
   local widget = self.target
   if widget and widget.display and widget.display.image ~= self.screen.shown then
      self.screen.shown = widget.display.image
      self:load(QImage.fromTensor(widget.display.image))
   elseif widget and not widget.display then
      self.canvas:resize(widget.width, widget.height)
   end
   return self.canvas
end

function Painter:paint(method, ...)
   self:follow()[method](self.canvas, ...)
   if self.batches == 0 and self.screen then self.screen:update() end
end

-- Marks the picture as one that Qt would have painted otherwise.
function Painter:lack(feature)
   self.lacks = self.lacks or feature
   if self.screen then return headless.notice(feature .. ' is left out of the picture') end
end

for name in ('arcto charpath clip eoclip setclip setdash setmode setpattern setpath setmatrix concat'):gmatch('%S+') do
   Painter[name] = function(self) self:lack("'" .. name .. "'") end
end

for name in ('initclip sethints setstylesheet setbackground'):gmatch('%S+') do Painter[name] = function() end end

-- The graphics state

function Painter:initgraphics()
   self.state = {path = {}, x = 0, y = 0, color = values.types.QColor('black'), lineWidth = 1, fontSize = 10}
   self:initmatrix()
end

function Painter:gsave()
   local copy = {path = {}}
   for i, line in ipairs(self.state.path) do copy.path[i] = {isClosed = line.isClosed, unpack(line)} end
   for key, value in pairs(self.state) do copy[key] = copy[key] or value end
   table.insert(self.saved, copy)
end

function Painter:grestore() self.state = table.remove(self.saved) or self.state end

function Painter:gbegin()
   self:gsave()
   self.batches = self.batches + 1
end

function Painter:gend()
   self:grestore()
   self.batches = math.max(self.batches - 1, 0)
   if self.batches == 0 and self.screen then self.screen:update() end
end

function Painter:setcolor(...)
   self.state.color = values.types.QColor(...)
   if self.state.color.unknown then self:lack(("the colour '%s'"):format(self.state.color.unknown)) end
end

function Painter:currentcolor()
   local color = self.state.color
   return color.r, color.g, color.b, color.a
end

function Painter:setlinewidth(width) self.state.lineWidth = width or 1 end
function Painter:currentlinewidth() return self.state.lineWidth end
function Painter:setfontsize(size) self.state.fontSize = size end
function Painter:currentfontsize() return self.state.fontSize end
function Painter:setfont(chosen) self:setfontsize(chosen.size or chosen.pixelSize or chosen.pointSize or 10) end
function Painter:currentfont() return values.types.QFont{size = self.state.fontSize} end
function Painter:setangleunit(unit) self.state.isInRadians = unit == 'Radians' end
function Painter:toRadians(angle) return self.state.isInRadians and angle or math.rad(angle) end

function Painter:setbrush(brush) return brush.color and self:setcolor(brush.color) end

function Painter:setpen(pen)
   self:setbrush(pen)
   self:setlinewidth(pen.width)
end

-- The matrix takes (x, y) to (xx * x + xy * y + dx, yx * x + yy * y + dy).

function Painter:initmatrix() self.state.matrix = {xx = 1, xy = 0, yx = 0, yy = 1, dx = 0, dy = 0} end

function Painter:toCanvas(x, y)
   local m = self.state.matrix
   return {x = m.xx * x + m.xy * y + m.dx, y = m.yx * x + m.yy * y + m.dy}
end

local function transform(self, xx, xy, yx, yy, dx, dy)
   local m, origin = self.state.matrix, self:toCanvas(dx, dy)
   self.state.matrix = {xx = m.xx * xx + m.xy * yx, xy = m.xx * xy + m.xy * yy,
                        yx = m.yx * xx + m.yy * yx, yy = m.yx * xy + m.yy * yy, dx = origin.x, dy = origin.y}
end

function Painter:translate(dx, dy) transform(self, 1, 0, 0, 1, dx, dy) end
function Painter:scale(across, down) transform(self, across, 0, 0, down or across, 0, 0) end

function Painter:rotate(angle)
   local sine, cosine = math.sin(self:toRadians(angle)), math.cos(self:toRadians(angle))
   transform(self, cosine, -sine, sine, cosine, 0, 0)
end

-- Painting

local function finishPath(self, polygons, isEvenOdd, clears)
   if polygons[1] then self:paint('fillPolygons', self.state.color, polygons, isEvenOdd) end
   if clears ~= false then self:newpath() end
end

function Painter:fill(clears) finishPath(self, self.state.path, false, clears) end
function Painter:eofill(clears) finishPath(self, self.state.path, true, clears) end

-- The rectangle that a square pen sweeps from one point to another.
local function band(from, to, radius)
   local angle = math.atan2(to.y - from.y, to.x - from.x)
   local dx, dy = radius * math.cos(angle), radius * math.sin(angle)
   return {{x = from.x - dx + dy, y = from.y - dy - dx}, {x = to.x + dx + dy, y = to.y + dy - dx},
           {x = to.x + dx - dy, y = to.y + dy + dx}, {x = from.x - dx - dy, y = from.y - dy + dx}}
end

function Painter:stroke(clears)
   local m, bands = self.state.matrix, {}
   local radius = math.max(self.state.lineWidth * math.sqrt(math.abs(m.xx * m.yy - m.xy * m.yx)), 1) / 2
   for _, line in ipairs(self.state.path) do
      for i = 1, line.isClosed and #line or #line - 1 do
         bands[#bands + 1] = band(line[i], line[i + 1] or line[1], radius)
      end
   end
   finishPath(self, bands, false, clears)
end

function Painter:showpage()
   self:initgraphics()
   self.canvas.blank, self.lacks = 1, nil
   self:paint('clear')
end

-- Text is in the font of `image.drawText`, whose dots are whole pixels.
local function dotSize(self) return math.max(math.floor(self.state.fontSize / font.height + 0.5), 1) end
local function characters(text) return tostring(text):gmatch('[^\128-\191][\128-\191]*') end

function Painter:stringwidth(text)
   local count = 0
   for _ in characters(text) do count = count + 1 end
   return count * font.width * dotSize(self), 0
end

function Painter:stringrect(text)
   local x, y = self:currentpoint()
   local height = font.height * dotSize(self)
   return values.types.QRectF(x, y + dotSize(self) - height, self:stringwidth(text), height)
end

--- From the current point, which is on the baseline; or from the top left corner of a box.
function Painter:show(text, left, top)
   local dot, start = dotSize(self), self:stringrect('')
   local margin = left or start.x
   local x, y = margin, top or start.y
   self:gbegin()
   for character in characters(text) do
      self:newpath()
      for _, run in ipairs(character == '\n' and {} or font.strokes(character)) do
         self:rectangle(x + dot * run.x, y + dot * run.y, dot * run.length, dot)
      end
      self:fill()
      if character == '\n' then x, y = margin, y + font.height * dot else x = x + font.width * dot end
   end
   self:gend()
   if not left then self:setpoint(x, self.state.y) end
   self.lacks = self.lacks or "text in a font that is not Qt's"
end

--- `(x, y, [width, height,] picture [, left, top [, width, height]])` paints that part of a picture.
-- With no arguments, it gives what has been painted.
function Painter:image(x, y, ...)
   if not x then
      local picture = self:follow():toImage()
      picture.lacks = self.lacks
      return picture
   end
   local hasSize = type((...)) == 'number'
   local picture, left, top, columns, rows = select(hasSize and 3 or 1, ...)
   if picture:isa('QtLuaPainter') then picture = picture:image() end
   local pixels = picture.pixels:sub(1, 4, (top or 0) + 1, rows and top + rows or -1,
                                     (left or 0) + 1, columns and left + columns or -1)
   local width, height = pixels:size(3), pixels:size(2)
   if hasSize then width, height = ... end
   local m, from, to = self.state.matrix, self:toCanvas(x, y), self:toCanvas(x + width, y + height)
   if m.xy ~= 0 or m.yx ~= 0 or to.x < from.x or to.y < from.y then return self:lack('a turned or mirrored image') end
   self.lacks = self.lacks or picture.lacks
   self:paint('blit', pixels, from.x, from.y, to.x, to.y)
end

-- The surface

function Painter:currentsize() return self:follow().width, self.canvas.height end
function Painter:size() return values.types.QSize(self:currentsize()) end
function Painter:rect() return values.types.QRect(self:size()) end
function Painter:widget() return self.target end
function Painter:refresh() return self.screen and self.screen:flush() end
Painter.close = Painter.refresh

function Painter:write(path)
   self:refresh()
   self:image():save(path)
end

function Painter:__index(key)
   if key == 'width' or key == 'height' then return self:size()[key] end
   return Painter[key]
end

return new
