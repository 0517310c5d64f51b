--- qt.QTimer, and the event loop, in which timers are the only source of events.
local Widget = require 'qt.Widget'
local headless = require 'qt.headless'
local sys = require 'sys'

local timers = {}

local clock = torch.Timer()
local running = {} -- by rising `due`

local function now() return clock:time().real end

local function stop(timer)
   timer.active = false
   for i, other in ipairs(running) do
      if other == timer then table.remove(running, i) end
   end
end

local function start(timer, milliseconds)
   stop(timer)
   timer.interval = milliseconds or timer.interval
   timer.active, timer.due = true, now() + timer.interval / 1000
   local position = 1
   while running[position] and running[position].due <= timer.due do position = position + 1 end
   table.insert(running, position, timer)
end

--- `slots` lists the functions that are connected to its `timeout()`.
function timers.new(parent)
   local timer = Widget(parent)
   timer.interval, timer.singleShot, timer.active, timer.slots = 0, false, false, {}
   timer.start, timer.stop = start, stop
   return timer
end

local function fire(timer)
   if timer.singleShot then stop(timer) else start(timer) end
   -- As in Qt, a slot that processes events is not entered again.
   if timer.isFiring then return end
   timer.isFiring = true
   for _, slot in ipairs{unpack(timer.slots)} do
      local finished, problem = xpcall(slot, debug.traceback)
      if not finished then
         timer.isFiring = false
         error(problem, 0)
      end
   end
   timer.isFiring = false
end

--- Fires each timer that is due, once.
function timers.fireDue()
   local time = now()
   for _, timer in ipairs{unpack(running)} do
      if timer.active and timer.due <= time then fire(timer) end
   end
end

--- Waits for the next timer, and fires it. Returns false if none is running.
function timers.wait()
   if not running[1] then return false end
   while running[1].due > now() do sys.sleep(math.max(0, running[1].due - now())) end
   timers.fireDue()
   return true
end

--- What follows the script: qlua went on until its windows were closed.
function timers.finish()
   if running[1] then headless.notice('the script goes on until its timers stop, or until Ctrl-C') end
   repeat until not timers.wait()
end

return timers
