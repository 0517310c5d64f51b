--- A progress bar on stderr, with the rate and the time left. Where that is no terminal, it is a line now and then.
local formatTime = require('xlua.progress').formatTime
local system = require 'torch7rs.system'

local Meter = {}
Meter.__index = Meter

local BAR_WIDTH = 24
local REDRAW_SECONDS, LOG_SECONDS = 0.1, 10

--- `total` may be an estimate. A meter that is not `shown` does nothing.
function Meter.new(total, unit, shown)
   local now = system.clock()
   return setmetatable(
      {total = total, unit = unit, shown = shown, started = now, drawn = now, isLive = system.isatty(2)}, Meter)
end

function Meter:draw(done, ending)
   local elapsed = system.clock() - self.started
   local total = math.max(self.total, math.ceil(done))
   local filled = math.floor(BAR_WIDTH * done / math.max(total, 1))
   local left = done > 0 and formatTime(math.ceil(elapsed * (total - done) / done)) or '?'
   local time = ending and 'took ' .. formatTime(elapsed) or left .. ' left'
   self:clear()
   io.stderr:write(('[%s%s] %d/%d  %.2f %s/s  %s%s'):format(
      ('='):rep(filled), ('.'):rep(BAR_WIDTH - filled), math.floor(done), total, done / math.max(elapsed, 1e-3),
      self.unit, time, (ending or not self.isLive) and '\n' or ''))
   self.drawn = system.clock()
end

--- `count()` gives the work that is done, and is called only when that is to be drawn.
function Meter:update(count)
   local pause = self.isLive and REDRAW_SECONDS or LOG_SECONDS
   if self.shown and system.clock() - self.drawn >= pause then self:draw(count()) end
end

--- Makes room for a message.
function Meter:clear()
   if self.shown and self.isLive then io.stderr:write('\r\27[K') end
end

function Meter:finish(done)
   self.total = done
   if self.shown then self:draw(done, true) end
end

return Meter
