--- qtuiloader: the widgets of a Qt Designer file, on the stand-in for Qt. Loading it sets the global `qtuiloader`.
require 'qt'

qtuiloader = {}

local SCALARS = {number = tonumber, double = tonumber, string = qt.QString}
function SCALARS.bool(text) return text == 'true' end

local function setProperties(widget, xml)
   for name, body in xml:gmatch('<property%s+name="([%w_]+)"[^>]*>(.-)</property>') do
      local kind, text = body:match('^%s*<(%a+)[^>]*>([^<]*)')
      local width, height = body:match('<width>(%d+)</width>%s*<height>(%d+)')
      if name == 'geometry' and width then
         widget:resize(tonumber(width), tonumber(height))
      elseif SCALARS[kind] then
         widget[name] = SCALARS[kind](text)
      end
   end
end

function qtuiloader.createWidget(_, parent, name)
   local widget = qt.QWidget(parent)
   widget.objectName = name
   while parent and name do parent[name], parent = widget, parent:parent() end
   return widget
end

--- Returns the top widget. Designer writes a widget's properties before its layout and its children.
function qtuiloader.load(path, parent)
   local file = assert(io.open(path))
   local xml, top, current = file:read('*a'), nil, parent
   file:close()
   for slash, attributes, after in xml:gmatch('<(/?)widget%f[%A]([^>]*)>()') do
      if slash == '' then
         current = qtuiloader.createWidget(nil, current, attributes:match('name="([^"]*)"'))
         top = top or current
         local stop = math.min(xml:find('</?widget', after) or after, xml:find('<layout', after, true) or #xml)
         if not attributes:find('/$') then setProperties(current, xml:sub(after, stop)) end
      end
      if slash == '/' or attributes:find('/$') then current = current and current:parent() end
   end
   return top or error(path .. ' is not a Qt Designer file: it has no widget', 2)
end

return qtuiloader
