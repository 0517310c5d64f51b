--- Showing pictures with no toolkit. A window is a temporary PNG file, which is named once and, on a desktop, opened
-- in the user's viewer. Drawing in the window again replaces the file.
local common = require 'image.common'
local dok = require 'dok'
local files = require 'image.files'
local geometry = require 'image.geometry'
local grids = require 'image.grids'
local quote = require 'torch.quote'

local display = {}

local function onDesktop() return (os.getenv('DISPLAY') or '') .. (os.getenv('WAYLAND_DISPLAY') or '') ~= '' end

local Window = {}

-- Torch7's scripts reach Qt through two fields, which are made at first use.
function Window:__index(key)
   if key ~= 'window' and key ~= 'painter' then return Window[key] end
   self.window = require('qt').QWidget()
   self.window.display = self
   self.painter = qt.QtLuaPainter(self.window)
   return self[key]
end

function Window:show()
   if not self.image then return end
   if self.path then return files.save(self.path, self.image) end
   local stem = os.tmpname()
   self.path = stem .. '.png'
   files.save(self.path, self.image)
   os.remove(stem)
   print(('%s is drawn in %s'):format(self.legend or 'The picture', self.path))
   if onDesktop() then os.execute(('xdg-open %s </dev/null >/dev/null 2>&1 &'):format(quote(self.path))) end
end

function Window:close()
   if self.path then os.remove(self.path) end
   self.path = nil
end

--- Returns the window twice, since it is its own painter. No event ever comes, so hooks are not called.
function display.window()
   local window = setmetatable({}, Window)
   return window, window
end

-- A canvas of three channels that holds the old one, if any, with a picture over it.
local function pasted(old, picture, left, top)
   local width, height = common.sides(picture)
   local right, bottom = left + width, top + height
   local canvas = picture.new(3, math.max(bottom, old and old:size(2) or 0), math.max(right, old and old:size(3) or 0))
   canvas:zero()
   if old then common.area(canvas, 0, 0, common.sides(old)):copy(old) end
   common.area(canvas, left, top, width, height):copy(picture:view(-1, height, width):expand(3, height, width))
   return canvas
end

function display.display(...)
   local options = dok.unpack(
      {...}, 'image.display', nil,
      {arg = 'image', req = true}, {arg = 'zoom', default = 1}, {arg = 'min'}, {arg = 'max'}, {arg = 'legend'},
      {arg = 'win'}, {arg = 'x'}, {arg = 'y'}, {arg = 'scaleeach'}, {arg = 'gui'}, {arg = 'offscreen'},
      {arg = 'padding'}, {arg = 'symmetric'}, {arg = 'nrow'}, {arg = 'saturate'})
   local window = options.win or display.window()
   local isPainter = type(window) == 'table' and window.gbegin
   if getmetatable(window) ~= Window and not isPainter then
      common.fail('display', 'expected a window from image.display, or a painter, got a %s', torch.type(window))
   end
   local picture = grids.toDisplayTensor(options.image, options.padding, options.nrow, options.scaleeach,
                                         options.min, options.max, options.symmetric, options.saturate)
   local width, height = common.sides(picture)
   picture = geometry.scale(picture, width * options.zoom, height * options.zoom, 'simple')
   if isPainter then
      window:image(options.x or 0, options.y or 0, qt.QImage.fromTensor(picture))
      return window
   end
   local isPlaced = options.x or options.y
   window.image = pasted(isPlaced and window.image, picture, math.floor(options.x or 0), math.floor(options.y or 0))
   window.legend = options.legend or window.legend
   if not options.offscreen then window:show() end
   return window
end

return display
