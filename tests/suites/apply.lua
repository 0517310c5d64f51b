--- Long runs of apply, map and map2, where arithmetic is vectorised: it must give what the plain loop gives.
local t = ...
local termsOf = require 'torch.expression'

local ROWS, COLUMNS, mean = 367, 359, 0.3

local ARITHMETIC = {
   function(x) return 1 - x end,
   function(x) return (x - mean) / (mean * 3) end,
   function(x) return -x * 0 end,
   function(x) return 2 / x + 1 end,
   function(x, y) local sum = x + y return sum * sum end,
   function(x, y, z) return x + y * z end,
   function(_, y, z) return 0.1 * y - z end,
   function(x, y) return ((x * 2 + 1) * x - 3) * y + 4 end,
}

-- All that the first operand's storage holds afterwards, as text so that the sign of zero counts.
local function outcome(class, f, view)
   torch.manualSeed(1)
   local function operand()
      local values = torch.randn(ROWS + 2, COLUMNS):mul(9)
      values[2]:sub(1, 3):copy(torch.DoubleTensor{0, 1e9, -1e-40})
      return view(values:type(class):narrow(1, 2, ROWS))
   end
   local x = operand():map2(operand(), operand(), f)
   local whole = x.new(x:storage())
   return torch.serialize(whole:maskedFill(whole:ne(whole), 77))
end

for i, f in ipairs(ARITHMETIC) do
   t.test('arithmetic function ' .. i .. ' gives the bits that the loop gives', function()
      t.equal(termsOf(f, 3) ~= nil, jit ~= nil)
      local function opaque(...) return (f(...)) end
      for _, class in ipairs{'torch.FloatTensor', 'torch.DoubleTensor'} do
         for _, view in ipairs{function(x) return x end, function(x) return x:narrow(2, 2, 99) end} do
            assert(outcome(class, f, view) == outcome(class, opaque, view), class .. ' differs')
         end
      end
   end)
end

t.test('a short function is vectorised, and not one that is long, of integers or reads what it writes', function()
   if not jit then t.skip('only LuaJIT shows its bytecode') end
   local x, y = torch.ones(9), torch.ones(9)
   t.equal(x:__evaluate(termsOf(ARITHMETIC[5], 2), y), true)
   t.equal(x:sum(), 36)
   t.equal(x:__evaluate(termsOf(ARITHMETIC[8], 2), y), false)
   t.equal(x:sub(2, 9):__evaluate(termsOf(ARITHMETIC[5], 2), x:sub(1, 8)), false)
   t.equal(x:int():__evaluate(termsOf(ARITHMETIC[1], 1)), false)
   t.raises(function() x:__evaluate{{'+', 1, 2}} end, 'refers to a later one')
end)

t.test('a map over a shifted view of itself is a recurrence', function()
   local x = torch.ones(ROWS * COLUMNS)
   x:sub(2, -1):map(x:sub(1, -2), function(own, before) return own + before end)
   t.close(x, torch.range(1, ROWS * COLUMNS))
end)

t.test('a function with an effect meets each element once, and in order', function()
   local x, count = torch.zeros(ROWS * COLUMNS), 0
   local want = torch.range(1, ROWS * COLUMNS)
   t.close(x:apply(function(value) count = count + 1 return value + count end), want)
   local counter = setmetatable({}, {__add = function(_, step) count = count - step return count end})
   t.close(x:apply(function(value) return value + (counter + 1) end):min(), ROWS * COLUMNS)
   t.equal(count, 0)
end)

t.test('a result that is not the last thing computed is still the result', function()
   local x = torch.ones(ROWS * COLUMNS)
   t.equal(x:apply(function(value) local twice, _ = value * 2, value * 3 return twice end):mean(), 2)
   t.equal(x:apply(function(value) return value end):apply(function() end):mean(), 2)
   t.equal(x:apply(function() return mean * 10 end):mean(), 3)
   t.raises(function() x:apply(function(value, missing) return value + missing end) end, 'missing')
end)
