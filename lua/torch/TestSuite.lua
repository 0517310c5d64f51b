--- torch.TestSuite: a table of tests that refuses a second test of one name.
-- The suite itself stays empty, so that it sees every assignment. Scripts find all its tests in `__tests`.
function torch.TestSuite()
   local tests = {}
   local readable = setmetatable({__tests = tests, __isTestSuite = true}, {__index = tests})

   local function define(_, name, test)
      local problem = readable[name] ~= nil and ('Test %s is already defined.'):format(tostring(name))
         or (type(name) ~= 'string' or type(test) ~= 'function') and 'a test is a function, named by a string'
      if problem then error(problem, 2) end
      tests[name] = test
   end

   return setmetatable({}, {__index = readable, __newindex = define})
end
