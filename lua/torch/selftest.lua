--- Runs the project's own test suites from an installed copy or a checkout, in a process of their own.
local system = require 'torch7rs.system'
local quote = require 'torch.quote'

--- Runs those tests of the named folders whose names hold the text `only`, with `device` as CUTORCH_DEVICE.
-- Raises an error if any fails.
return function(folders, device, only)
   local home = torch.packageLuaPath('torch')
   local tests = quote(system.kind(home .. '/tests') and home .. '/tests' or home .. '/../../tests')
   local command = ('CUTORCH_DEVICE=%s LUA_PATH=%s LUA_CPATH=%s %s %s/run.lua --only %s'):format(
      device, quote(package.path), quote(package.cpath), quote(system.executable()), tests, quote(only or ''))
   for _, folder in ipairs(folders) do command = ('%s %s/%s/*.lua'):format(command, tests, folder) end
   io.stdout:flush()
   local status = os.execute(command)
   if status ~= true and status ~= 0 then error('the tests did not pass', 0) end
end
