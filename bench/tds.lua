--- Times ten million entries in a container of tds. It also runs on the original, for comparison.
-- usage: th bench/tds.lua Vec|Hash numbers|strings
local tds = require 'tds'

local COUNT, STRIDE = 1e7, 7654321 -- the stride has no factor in common with the count, so it reaches every entry

local class, kind = arg[1], arg[2]
local container, sum = tds[class](), 0

local function item(i) return kind == 'strings' and 'images/train/' .. i .. '.jpg' or i end
local function key(i) return class == 'Hash' and item(i) or i end
local function weight(value) return kind == 'strings' and #value or value end

local function time(name, body)
   local began = os.clock()
   body()
   io.write(('%s %.2f s, '):format(name, os.clock() - began))
end

time('fill', function()
   for i = 1, COUNT do container[key(i)] = item(i) end
end)
time('read at random', function()
   for i = 1, COUNT do sum = sum + weight(container[key(i * STRIDE % COUNT + 1)]) end
end)
time('pairs', function()
   for _, value in pairs(container) do sum = sum - weight(value) end
end)
assert(sum == 0)
io.write(('peak %.0f MB\n'):format(io.open('/proc/self/status'):read('*a'):match('VmHWM:%s*(%d+)') * 1024 / 1e6))
