--- A one-line progress bar, and the short durations that it shows.
local sys = require 'sys'

local progress = {}

local BAR_WIDTH = 44 -- the whole line fits 80 columns
local REDRAW_SECONDS = 0.1
local UNITS = {{'D', 86400000}, {'h', 3600000}, {'m', 60000}, {'s', 1000}, {'ms', 1}}

--- A duration in its two largest units, such as 1h2m.
function progress.formatTime(seconds)
   local parts, rest = {}, math.floor(seconds * 1000)
   for _, unit in ipairs(UNITS) do
      local count = math.floor(rest / unit[2])
      rest = rest - count * unit[2]
      if count > 0 and #parts < 2 then parts[#parts + 1] = count .. unit[1] end
   end
   return #parts > 0 and table.concat(parts) or '0ms'
end

local function picture(current, goal)
   local filled = current >= goal and BAR_WIDTH or math.max(math.floor(BAR_WIDTH * current / goal), 0)
   local bar = (('='):rep(filled - 1) .. (filled > 0 and '>' or '') .. ('.'):rep(BAR_WIDTH)):sub(1, BAR_WIDTH)
   local label = (' %s/%s '):format(current, goal)
   local left = math.floor((BAR_WIDTH - #label) / 2)
   return bar:sub(1, left) .. label .. bar:sub(left + #label + 1)
end

local run -- the bar on show: its goal, the count and the time at its start, its latest count, when it was last drawn

--- Shows that `current` steps of `goal` are done. A lower count or another goal starts a new bar.
function progress.show(current, goal)
   local now, done = sys.clock(), current >= goal
   if not run or goal ~= run.goal or current < run.latest then
      run = {goal = goal, first = current, started = now, drawn = -math.huge}
   elseif run.latest >= goal then
      return
   end
   run.latest = current
   if not done and now - run.drawn < REDRAW_SECONDS then return end
   run.drawn = now

   local elapsed = now - run.started
   local step = current > run.first and elapsed / (current - run.first) or 0
   local times = ('%s: %s | Step: %s'):format(
      done and 'Tot' or 'ETA', progress.formatTime(done and elapsed or step * (goal - current)),
      progress.formatTime(step))
   io.write((' [%s] %-30s%s'):format(picture(current, goal), times, done and '\n' or '\r'))
   io.flush()
end

return progress
