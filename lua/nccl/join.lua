--- `nccl.join([settings])`: meets the other processes of the job, takes this one's card, and returns a Group.
local Group = require 'nccl.Group'
local launchers = require 'nccl.launchers'
local native = require 'torch7rs.nccl'

local TIMEOUT = 600

local function fail(format, ...) error('nccl.join: ' .. format:format(...), 0) end

local function setting(given, variable) return given ~= '' and given or launchers.variable(variable) end

local function wholeNumber(given, variable, lowest, highest)
   local value = setting(given, variable) or fail('%s is not set', variable)
   local number = tonumber(value)
   if not number or number % 1 ~= 0 or number < lowest or number > highest then
      fail("expected %s to be a whole number from %d to %d, got '%s'", variable, lowest, highest, tostring(value))
   end
   return number
end

-- The cards of a machine go to its ranks in turn, unless the script has chosen one.
local function takeCard(launcher)
   if launchers.variable(launcher.localRank) and cutorch.getDevice() == 1 then
      cutorch.setDevice(wholeNumber(nil, launcher.localRank, 0, 65535) % cutorch.getDeviceCount() + 1)
   end
end

-- `settings` may hold `rank`, `size`, `address` and `port` in the place of the variables, and `timeout` in seconds.
return function(settings)
   settings = settings or {}
   local launcher, timeout = launchers.detect(), settings.timeout or TIMEOUT
   if type(timeout) ~= 'number' or not (timeout >= 0.001 and timeout < 1e9) then
      fail('expected a timeout in seconds, got %s', tostring(timeout))
   end
   local alone = not setting(settings.rank, launcher.rank) and not setting(settings.size, launcher.size)
   local size = alone and 1 or wholeNumber(settings.size, launcher.size, 1, 65536)
   local rank = alone and 0 or wholeNumber(settings.rank, launcher.rank, 0, size - 1)
   takeCard(launcher)

   -- With no port, the ranks find each other by the job's name.
   local address, port, job, note = '', 0, nil, nil
   if size > 1 then
      local hasPort = settings.port or not launcher.holdsPort and setting(nil, 'MASTER_PORT')
      local why
      address = setting(settings.address, 'MASTER_ADDR')
      job = not (address and hasPort) and launcher.job and launcher.job() or nil
      if not address then address, why, note = launchers.findHost(launcher, job, rank, timeout) end
      if not address then fail('MASTER_ADDR is not set%s', why and ', and ' .. why or '') end
      if hasPort or not job then port = wholeNumber(settings.port, 'MASTER_PORT', 1, 65535) end
   end
   local joined, links = pcall(native.join, address, port, port == 0 and job or '', rank, size, timeout)
   if note then os.remove(note) end
   if not joined then error('nccl.' .. links, 0) end
   return setmetatable({rank = rank, size = size, links = links}, Group)
end
