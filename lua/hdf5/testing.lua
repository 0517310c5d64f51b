--- hdf5._testUtils, which the tests of torch-hdf5 and of its users call.
local testing = {}

--- Calls `body` with a new folder, which it then removes.
function testing.withTmpDir(body)
   local folder = os.tmpname()
   assert(os.remove(folder) and paths.mkdir(folder))
   local finished, problem = pcall(body, folder)
   paths.rmall(folder, 'yes')
   if not finished then error(problem, 0) end
end

--- True; or false, how the values differ, and the values.
function testing.deepAlmostEq(a, b, tolerance)
   local difference = require('torch.difference').values(a, b, tolerance)
   if difference then return false, difference, a, b end
   return true
end

return testing
