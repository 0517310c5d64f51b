--- Runs of apply and map that are long enough for LuaJIT to compile.
local t = ...

local COUNT, mean = 100000, 0.3

t.test('a map over a shifted view of itself is a recurrence', function()
   local x = torch.ones(COUNT)
   x:sub(2, -1):map(x:sub(1, -2), function(own, before) return own + before end)
   t.close(x, torch.range(1, COUNT))
end)

t.test('a function with an effect meets each element once, and in order', function()
   local x, count = torch.zeros(COUNT), 0
   local want = torch.range(1, COUNT)
   t.close(x:apply(function(value) count = count + 1 return value + count end), want)
   local counter = setmetatable({}, {__add = function(_, step) count = count - step return count end})
   t.close(x:apply(function(value) return value + (counter + 1) end):min(), COUNT)
   t.equal(count, 0)
end)

t.test('a result that is not the last thing computed is still the result', function()
   local x = torch.ones(COUNT)
   t.equal(x:apply(function(value) local twice, _ = value * 2, value * 3 return twice end):mean(), 2)
   t.equal(x:apply(function(value) return value end):apply(function() end):mean(), 2)
   t.equal(x:apply(function() return mean * 10 end):mean(), 3)
   t.raises(function() x:apply(function(value, missing) return value + missing end) end, 'missing')
end)
