--- qt: a stand-in for qtlua, for scripts that use it to show their progress. Loading it sets the global `qt`.
-- Only timers send events. Pictures go where those of `image.display` go.
local headless = require 'qt.headless'
local timers = require 'qt.timers'
local values = require 'qt.values'

qt = {QImage = require 'qt.QImage', QTimer = timers.new, QWidget = require 'qt.Widget'}
for name, constructor in pairs(values.types) do qt[name] = constructor end

-- Loaded at first use, since `qlua` loads this file and a painter brings `image` with it.
function qt.QtLuaPainter(...) return require 'qt.Painter'(...) end

function qt.QtLuaListener(widget) return qt.QWidget(widget) end

function qt.type(value) return type(value) == 'table' and getmetatable(value) and value.isa and value:type() or nil end
function qt.isa(value, name) return qt.type(value) and value:isa(name) end

local function slotsOf(sender, signal) return type(sender) == 'table' and signal == 'timeout()' and sender.slots end

function qt.connect(sender, signal, slot)
   local slots = slotsOf(sender, signal)
   if slots and type(slot) == 'function' then
      slots[#slots + 1] = slot
   else
      headless.notice('keys, the mouse and other signals never arrive')
   end
   return true
end

function qt.disconnect(sender, signal, slot)
   local slots = slotsOf(sender, signal or 'timeout()') or {}
   for i = #slots, 1, -1 do
      if slot == nil or slots[i] == slot then table.remove(slots, i) end
   end
   return true
end

qt.pause = headless.refusal('waiting for an event')

function qt.doevents(waits)
   if package.loaded['qt.Screen'] then package.loaded['qt.Screen'].flushAll() end
   if not waits then return timers.fireDue() end
   if not timers.wait() then return qt.pause() end
end

function qt.qcall(_, work, ...) return pcall(work, ...) end

qt.qApp = {runsWithoutGraphics = function() return true end, quit = function() os.exit(0, true) end}

-- Dialogs and the rest of Qt's classes.
return setmetatable(qt, {__index = function(_, name)
   if not tostring(name):find('^Q') then return end
   local refusal = headless.refusal('qt.' .. name)
   return setmetatable({}, {__call = refusal, __index = function() return refusal end})
end})
