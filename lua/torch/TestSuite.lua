--- torch.TestSuite: a table of tests that refuses a second test of one name.
local TestSuite = {}

function TestSuite:__index(name) return self.__tests[name] end

function TestSuite:__newindex(name, test)
   if self.__tests[name] ~= nil then error(('Test %s is already defined.'):format(tostring(name)), 2) end
   if type(name) ~= 'string' or type(test) ~= 'function' then error('a test is a function, named by a string', 2) end
   self.__tests[name] = test
end

function torch.TestSuite() return setmetatable({__tests = {}, __isTestSuite = true}, TestSuite) end
