--- Commands that run the scripts of this folder.
local quote = require 'torch.quote'

local shell = {}
local here = arg[0]:match('^(.*)/') or '.'

local function command(interpreter, script, ...)
   local words = {interpreter, here .. '/' .. script, ...}
   for i, word in ipairs(words) do words[i] = quote(tostring(word)) end
   return table.concat(words, ' ')
end

local first = 0
while arg[first - 1] do first = first - 1 end
local LUA = arg[first]

function shell.lua(...) return command(LUA, ...) end

function shell.python(...) return command(os.getenv('PYTHON') or 'python3', ...) end

--- One command that runs all these at once, and waits for them.
function shell.parallel(commands)
   local jobs = {}
   for i, each in ipairs(commands) do jobs[i] = ('(%s) &'):format(each) end
   return table.concat(jobs, ' ') .. ' wait'
end

return shell
