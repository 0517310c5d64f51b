--- Qt's value types, as tables of their fields.
local values = {}

--- A class whose objects say that they are a `name`.
function values.class(name)
   local class = {}
   class.__index = class
   function class.type() return name end
   function class:isa(other) return other:gsub('%*$', '') == name end
   function class.tobool() return true end
   return class
end

local function record(name, order)
   local class = values.class(name)
   function class:totable()
      local fields = {}
      for key, value in pairs(self) do fields[key] = value end
      return fields
   end
   return function(first, ...)
      local fields = type(first) == 'table' and class.totable(first) or {}
      for i, key in ipairs(order) do
         fields[key] = fields[key] or type(first) ~= 'table' and select(i, first, ...) or fields[i] or 0
      end
      return setmetatable(fields, class)
   end
end

values.types = {}
for name, order in pairs{
   QSize = {'width', 'height'}, QPoint = {'x', 'y'}, QRect = {'x', 'y', 'width', 'height'},
   QSizeF = {'width', 'height'}, QPointF = {'x', 'y'}, QRectF = {'x', 'y', 'width', 'height'},
   QFont = {}, QBrush = {}, QPen = {},
} do
   values.types[name] = record(name, order)
end

local QString = values.class('QString')
function QString:tostring() return self.text end
function QString:tonumber() return tonumber(self.text) end
QString.__tostring = QString.tostring
function values.types.QString(text) return setmetatable({text = tostring(text or '')}, QString) end

local NAMED = {
   black = '000000', white = 'ffffff', red = 'ff0000', green = '008000', blue = '0000ff', yellow = 'ffff00',
   cyan = '00ffff', magenta = 'ff00ff', gray = '808080', grey = '808080', orange = 'ffa500', purple = '800080',
   brown = 'a52a2a', pink = 'ffc0cb', lime = '00ff00', navy = '000080', darkred = '8b0000', darkgreen = '006400',
   darkblue = '00008b', darkgray = 'a9a9a9', lightgray = 'd3d3d3',
}

local newColor = record('QColor', {'r', 'g', 'b'})

--- From a name, `#rrggbb`, a table, or numbers from 0 to 1. A name that is not known gives black that is `unknown`.
function values.types.QColor(first, green, blue, alpha)
   if type(first) == 'string' then
      local digits = NAMED[first:lower()] or first:match('^#(%x%x%x%x%x%x)$')
      local function part(at) return digits and tonumber(digits:sub(at, at + 1), 16) / 255 or 0 end
      return newColor{r = part(1), g = part(3), b = part(5), a = 1, unknown = not digits and first or nil}
   end
   local color = newColor(first, green, blue)
   color.a = color.a or color[4] or alpha or 1
   return color
end

return values
