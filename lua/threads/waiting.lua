--- The one place where the package blocks. A wait ends with an error once a thread started from here has failed.
local compat = require 'torch.compat'
local native = require 'torch7rs.threads'

--- `th` sets `cancelled` when a script has failed, so that it need not wait for the script's jobs.
-- `watchers` maps each pool of this thread to a function that raises the error of a job of its that has failed.
local waiting = {cancelled = false, watchers = setmetatable({}, {__mode = 'k'})}

--- Repeats a native call until its first result is true, and returns its results.
function waiting.on(attempt, ...)
   while not waiting.cancelled do
      local done, detail = attempt(...)
      if done then return done, detail end
      local failure = native.failure()
      if failure then error(failure, 0) end
   end
   error('the program is ending', 0)
end

--- Prints an error that has no caller to be raised in, and makes the exit status 1.
function waiting.report(problem)
   if waiting.cancelled then return end
   io.stderr:write('threads: ', tostring(problem), '\n')
   native.failAtExit()
end

-- Threads that failed and were never waited for.
waiting.finalizer = compat.finalized(function()
   for failure in function() return native.failure() end do waiting.report(failure) end
end)

return waiting
