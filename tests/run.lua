--- Runs test suites, and ends with the line "N passed, N failed, N skipped".
-- usage: th tests/run.lua [--only TEXT]... SUITE.lua...
-- A suite is a chunk that takes a builder: `local t = ...`, then `t.test(name, function() ... end)`.
-- The builder also has the checks of lib/checks.lua, `t.skip(reason)` and `t.root`, the project's top folder.
-- `t.launcher()` is the command `th`, and skips the test under any other interpreter.
local here = arg[0]:match('^(.*)/') or '.'
package.path = here .. '/?.lua;' .. package.path

require 'torch'
local checks = require 'lib.checks'

local Skip = {}
function checks.skip(reason) error(setmetatable({reason = reason}, Skip)) end

local counts = {passed = 0, failed = 0, skipped = 0}
local suites, only = {unpack(arg)}, {}
while suites[1] == '--only' do only[#only + 1] = table.remove(suites, 2) table.remove(suites, 1) end

local function isWanted(name)
   for _, text in ipairs(only) do
      if name:find(text, 1, true) then return true end
   end
   return #only == 0
end

local function withTraceback(problem)
   return getmetatable(problem) == Skip and problem or debug.traceback(tostring(problem), 2)
end

-- Returns whether `body` ran to its end; if not, reports and counts it.
local function attempt(name, body)
   torch.setdefaulttensortype('torch.DoubleTensor')
   torch.manualSeed(1)
   local finished, problem = xpcall(body, withTraceback)
   checks.removeTemporaries()
   if finished then return true end
   local outcome = getmetatable(problem) == Skip and 'skipped' or 'failed'
   counts[outcome] = counts[outcome] + 1
   io.write(('%s %s: %s\n'):format(outcome:upper(), name, problem.reason or problem))
   io.stdout:flush()
end

for _, path in ipairs(suites) do
   local t, tests = setmetatable({root = here .. '/..'}, {__index = checks}), {}
   function t.test(name, body) tests[#tests + 1] = {name = path:match('([^/]*)%.lua$') .. ': ' .. name, body = body} end
   function t.launcher() return t.interpreter():find("%f[%w]th'$") and t.interpreter() or t.skip('this is not th') end
   attempt(path, function() assert(loadfile(path))(t) end)
   for _, test in ipairs(tests) do
      if isWanted(test.name) and attempt(test.name, test.body) then counts.passed = counts.passed + 1 end
   end
end

io.write(('%d passed, %d failed, %d skipped\n'):format(counts.passed, counts.failed, counts.skipped))
os.exit((counts.failed == 0 and counts.passed > 0) and 0 or 1)
