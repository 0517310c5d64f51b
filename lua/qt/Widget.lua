--- A widget that nobody sees: a table of its properties, in which its descendants also stand under their names.
local headless = require 'qt.headless'
local values = require 'qt.values'

local Widget = values.class('QWidget')

local DEFAULTS = {value = 0, minimum = 0, maximum = 99, checked = false, enabled = true, visible = false}

local function new(parent)
   local properties = {width = 640, height = 480}
   return setmetatable({properties = properties, owner = type(parent) == 'table' and parent or false}, Widget)
end

function Widget:resize(width, height)
   if type(width) == 'table' then width, height = width.width, width.height end
   self.width, self.height = math.floor(width), math.floor(height)
end

function Widget:title() return self.windowTitle and tostring(self.windowTitle) or self.owner and self.owner:title() end
function Widget:parent() return self.owner or nil end
function Widget:show() self.visible = true end
function Widget:hide() self.visible = false end
Widget.close, Widget.exec = Widget.hide, headless.refusal('a dialog')

for name in ('update repaint raise lower move activateWindow showMaximized showNormal deleteLater'):gmatch('%S+') do
   Widget[name] = function() end
end

-- Any `setName(value)` sets the property `name`.
function Widget:__index(key)
   if key == 'size' then return values.types.QSize(self.width, self.height) end
   if key == 'geometry' then return values.types.QRect(self.size) end
   local initial, rest = tostring(key):match('^set(%u)(.*)')
   if initial then return function(_, value) self[initial:lower() .. rest] = value end end
   if self.properties[key] ~= nil then return self.properties[key] end
   return Widget[key] or DEFAULTS[key]
end

function Widget:__newindex(key, value)
   if key == 'size' or key == 'geometry' then return self:resize(value) end
   self.properties[key] = value
end

return new
