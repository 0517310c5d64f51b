--- qtwidget: drawing ports, on the stand-in for Qt. Loading it sets the global `qtwidget`.
require 'qt'
local headless = require 'qt.headless'

qtwidget = {}

-- A port answers to its painter's methods.
local function port(painter, fields)
   fields.port, fields.valid = painter, function() return true end
   return setmetatable(fields, {__index = function(_, key)
      local member = painter[key]
      return type(member) == 'function' and function(_, ...) return member(painter, ...) end or member
   end})
end

function qtwidget.newwindow(width, height, title)
   local widget = qt.QWidget()
   widget:resize(width, height)
   widget.windowTitle, widget.visible = title, true
   return port(qt.QtLuaPainter(widget), {
      widget = widget, listener = qt.QtLuaListener(widget), onResize = function() end,
      resize = function(_, ...) widget:resize(...) end,
   })
end

--- Takes a width and a height, a file's name, or a tensor.
function qtwidget.newimage(source, height)
   return port(qt.QtLuaPainter(torch.isTensor(source) and qt.QImage.fromTensor(source) or source, height), {})
end

for _, name in ipairs{'newps', 'newpdf', 'newsvg', 'newprint'} do
   qtwidget[name] = headless.refusal('qtwidget.' .. name)
end

return qtwidget
