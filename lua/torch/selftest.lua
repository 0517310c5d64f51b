--- Runs the project's own test suites from an installed copy or a checkout, in a process of their own.
local compat = require 'torch.compat'
local system = require 'torch7rs.system'
local quote = require 'torch.quote'

-- The way from this package to the folder that holds the tests: in a rock, in a checkout, and in the archive.
local TOPS = {'', '/../..', '/../../../..'}

--- Runs suites, named as in 'device/layers' or 'device/*', with `device` as CUTORCH_DEVICE. Raises an error if a test
-- fails. `only` is a text, or a list of them: then just the tests whose names hold one are run.
return function(suites, device, only)
   local home = torch.packageLuaPath('torch')
   local tests
   for _, top in ipairs(TOPS) do tests = tests or system.kind(home .. top .. '/tests/run.lua') and home .. top end
   tests = quote(assert(tests, 'the tests are not installed') .. '/tests')
   local command = ('CUTORCH_DEVICE=%s LUA_PATH=%s LUA_CPATH=%s %s %s/run.lua'):format(
      device, quote(package.path), quote(package.cpath), quote(system.executable()), tests)
   for _, text in ipairs(type(only) == 'table' and only or {only}) do command = command .. ' --only ' .. quote(text) end
   for _, suite in ipairs(suites) do command = ('%s %s/%s.lua'):format(command, tests, suite) end
   io.stdout:flush()
   if not compat.succeeds(command) then error('the tests did not pass', 0) end
end
