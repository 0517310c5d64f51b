--- The assertions of torch.Tester. Each returns true, or records a failure and returns false and its text.
-- After its operands, an assertion takes a message and, where that makes sense, a tolerance, in either order.
local difference = require 'torch.difference'

local assertions = {}

local function extras(defaultTolerance, ...)
   local message, tolerance
   for position = 1, select('#', ...) do
      local extra = select(position, ...)
      if type(extra) == 'string' and not message then
         message = extra
      elseif type(extra) == 'number' and defaultTolerance and not tolerance then
         tolerance = extra
      elseif extra ~= nil then
         error(('Unexpected arguments: a %s after the operands of an assertion'):format(torch.type(extra)), 3)
      end
   end
   return message, tolerance or defaultTolerance
end

--- `check(tester, a, b, tolerance)` returns nil if the assertion holds, or else what is wrong.
local function define(name, operands, defaultTolerance, check)
   assertions[name] = function(self, ...)
      local message, tolerance = extras(defaultTolerance, select(operands + 1, ...))
      local a, b = ...
      local problem = check(self, a, b, tolerance)
      local text = problem and ('%s%s violation: %s'):format(message and message .. '\n' or '', name, problem)
      return self:_assert_sub(not problem, text)
   end
end

define('assert', 1, nil, function(self, condition)
   if condition ~= nil and type(condition) ~= 'boolean' then
      self:_warning(('assert should only be used for boolean conditions, but got a %s'):format(torch.type(condition)))
   end
   return not condition and 'the condition is ' .. tostring(condition)
end)

local function isObject(value) return type(value) == 'table' or type(value) == 'userdata' end

for name, holds in pairs{
   assertlt = function(a, b) return a < b end,
   assertle = function(a, b) return a <= b end,
   assertgt = function(a, b) return a > b end,
   assertge = function(a, b) return a >= b end,
   asserteq = function(a, b) return a == b end,
   assertne = function(a, b) return a ~= b end,
} do
   define(name, 2, nil, function(self, a, b)
      if name == 'assertne' and isObject(a) and isObject(b) then
         self:_warning('assertne should only be used to compare basic values: `ne` compares what objects hold')
      end
      return not holds(a, b) and ('the values are %s and %s'):format(tostring(a), tostring(b))
   end)
end

local function compareValues(_, a, b, tolerance) return difference.values(a, b, tolerance) end

local function compareTensors(self, a, b, tolerance)
   if not torch.isTensor(a) then error('First argument should be a Tensor, got a ' .. torch.type(a), 0) end
   if not torch.isTensor(b) then error('Second argument should be a Tensor, got a ' .. torch.type(b), 0) end
   local flat = self._assertTensorEqIgnoresDims
   if flat and a:nElement() == b:nElement() and not a:isSameSizeAs(b) then
      self:_warning('tensors with as many elements but different dimensions were compared: `eq` would tell them apart')
   end
   return difference.tensors(a, b, tolerance, flat)
end

define('assertalmosteq', 2, 1e-16, compareValues)
for _, row in ipairs{{'General', 0, compareValues}, {'Table', 0, compareValues}, {'Tensor', 1e-16, compareTensors}} do
   local noun, defaultTolerance, compare = unpack(row)
   define('assert' .. noun .. 'Eq', 2, defaultTolerance, compare)
   define('assert' .. noun .. 'Ne', 2, defaultTolerance, function(self, a, b, tolerance)
      return not compare(self, a, b, tolerance) and 'the values are equal within ' .. tolerance
   end)
end
assertions.eq, assertions.ne = assertions.assertGeneralEq, assertions.assertGeneralNe

define('assertNoError', 1, nil, function(_, body)
   local finished, problem = pcall(body)
   return not finished and 'the error is ' .. tostring(problem)
end)

local function defineError(name, operands, accepts)
   define(name, operands, nil, function(_, body, expected)
      local finished, problem = pcall(body)
      if finished then return 'there was no error' end
      return not accepts(problem, expected) and 'the error is ' .. tostring(problem)
   end)
end

defineError('assertError', 1, function() return true end)
defineError('assertErrorMsg', 2, function(problem, message) return problem == message end)
defineError('assertErrorPattern', 2, function(problem, pattern) return tostring(problem):find(pattern) end)
defineError('assertErrorObj', 2, function(problem, accepts) return accepts(problem) end)

return assertions
