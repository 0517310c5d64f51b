--- sys: clocks, shell commands and terminal colours.
local system = require 'torch7rs.system'
local paths = require 'paths'
local quote = require 'torch.quote'

sys = {
   COLORS = require 'sys.colors',
   OS = system.uname():lower(),
   prefix = paths.dirname(paths.execdir()),
   clock = system.clock,
   sleep = system.sleep,
   concat = paths.concat,
   dirname = paths.dirname,
}
local sys = sys

function sys.uname() return sys.OS end

function sys.isNaN(number) return number ~= number end

--- The directory and the name of the calling file.
function sys.fpath()
   local file = paths.thisfile(nil, 3)
   if not file then return paths.cwd() end
   return paths.dirname(file), paths.basename(file)
end

--- The fields of `text` between matches of a Lua pattern. An empty first or last field is dropped.
function sys.split(text, separator)
   local fields, start = {}, 1
   while start <= #text do
      local first, last = text:find(separator, start)
      if first and last < first then error(("the separator '%s' matches an empty string"):format(separator), 2) end
      if first ~= 1 then fields[#fields + 1] = text:sub(start, (first or 0) - 1) end
      start = (last or #text) + 1
   end
   return fields
end

-- Time ----------------------------------------------------------------------------------------------------------------

function sys.usleep(microseconds) system.sleep(microseconds / 1e6) end

local started

function sys.tic() started = system.clock() end

--- The seconds since the last sys.tic.
function sys.toc(printed)
   local seconds = system.clock() - (started or error('sys.toc comes after sys.tic', 2))
   if printed then print(seconds) end
   return seconds
end

-- Commands ------------------------------------------------------------------------------------------------------------

local function readTrimmed(file, format)
   local output = file:read(format or '*a')
   file:close()
   return type(output) == 'string' and (output:match('^%s*(.*%S)') or '') or output
end

--- Runs a shell command, and returns its output and its errors with no white space at either end.
function sys.execute(command) return readTrimmed(assert(io.popen('exec 2>&1; ' .. command))) end

--- The same by way of a file, so that it does not wait for background jobs. `format` is one of file:read.
function sys.fexecute(command, format)
   local name = os.tmpname()
   os.execute(('exec >%s 2>&1; %s'):format(quote(name), command))
   local file = assert(io.open(name))
   os.remove(name)
   return readTrimmed(file, format)
end

-- Each lists a path in which only the wildcards * and ? are special.
for name, flags in pairs{ls = '', ll = '-l', la = '-a', lla = '-la'} do
   sys[name] = function(path) return sys.execute(('ls %s -- %s'):format(flags, (path or ''):gsub('[^*?]+', quote))) end
end

return sys
