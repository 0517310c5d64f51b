--- Shows a canvas where `image.display` shows its pictures.
-- Scripts paint in thousands of small steps, so beyond half a second, saving gets a tenth of the time. What is left
-- unsaved is saved by the next step, by `flush`, or when the script ends.
local compat = require 'torch.compat'
local image = require 'image'

local Screen = {}
Screen.__index = Screen

local clock, spent, pending = torch.Timer(), 0, {}

function Screen.new(canvas, widget)
   return setmetatable({canvas = canvas, widget = widget, window = widget.display or image.window()}, Screen)
end

function Screen:flush()
   if not pending[self] then return end
   local started, picture = clock:time().real, self.canvas:toImage()
   pending[self] = nil
   if picture.pixels:dim() == 0 then return end
   self.shown = picture.pixels:sub(1, 3):float():div(255)
   self.window.image = self.shown
   self.window.legend = self.widget:title() or self.window.legend
   self.window:show()
   spent = spent + clock:time().real - started
end

function Screen.flushAll()
   for screen in pairs(pending) do screen:flush() end
end

--- Call it after painting.
function Screen:update()
   -- A closing Lua state finalises the newest objects first, so this one runs while the canvas is still there.
   local token = {}
   token.finalizer = compat.finalized(function() return pending[self] == token and self:flush() end)
   pending[self] = token
   if spent < 0.5 + clock:time().real / 10 then self:flush() end
end

return Screen
