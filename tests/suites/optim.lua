--- Optimisers: two steps on x^2 / 2 from x = 1, against each rule worked out in plain numbers.
local t = ...
require 'optim'

local function bowl(x) return x:dot(x) / 2, x:clone() end

local function adamTwice(rates, decay)
   local x, m, v = 1, 0, 0
   for step, rate in ipairs(rates) do
      local gradient = x * (1 + decay)
      m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient ^ 2
      x = x - rate * math.sqrt(1 - 0.999 ^ step) / (1 - 0.9 ^ step) * m / (math.sqrt(v) + 1e-8)
   end
   return x
end

local ROWS = {
   {'sgd', 'by default', {}, 0.999 ^ 2},
   {'sgd', 'with a decaying rate', {learningRate = 0.1, learningRateDecay = 1}, 0.9 * 0.95},
   {'sgd', 'with weight decay', {learningRate = 0.1, weightDecay = 1}, 0.8 ^ 2},
   {'sgd', 'with damped momentum', {learningRate = 0.1, momentum = 0.5}, 0.9 - 0.1 * (0.5 + 0.5 * 0.9)},
   {'sgd', 'with Nesterov momentum', {learningRate = 0.1, momentum = 0.5, dampening = 0, nesterov = true},
    0.85 - 0.1 * (0.85 + 0.5 * (0.5 + 0.85))},
   {'sgd', 'with rates and decays by element',
    {learningRate = 0.1, learningRates = torch.DoubleTensor{2}, weightDecays = torch.DoubleTensor{1}}, 0.6 ^ 2},
   {'adam', 'by default', {}, adamTwice({1e-3, 1e-3}, 0)},
   {'adam', 'with both decays', {learningRate = 0.1, learningRateDecay = 1, weightDecay = 2},
    adamTwice({0.1, 0.05}, 2)},
}

for _, row in ipairs(ROWS) do
   local name, description, config, expected = unpack(row)
   for class, tolerance in pairs{DoubleTensor = 1e-14, FloatTensor = 1e-6} do
      t.test(('%s %s, on a %s'):format(name, description, class), function()
         local x, state = torch[class]{1}, {}
         local moved, losses = optim[name](bowl, x, config, state)
         assert(rawequal(moved, x))
         t.close(losses, {0.5})
         t.close((optim[name](bowl, x, config, state)), {expected}, tolerance)
      end)
   end
end

for name, counter in pairs{sgd = 'evalCounter', adam = 't'} do
   t.test(name .. ' keeps its state in config if it is given no other table, and finds the minimum', function()
      local x, config = torch.Tensor{1, -2}, {learningRate = 0.1}
      for _ = 1, 300 do optim[name](bowl, x, config) end
      t.equal(config[counter], 300)
      t.close(x, {0, 0}, 1e-4)
   end)
end

t.test('a step that is refused moves nothing', function()
   local x = torch.ones(1)
   t.raises(function() optim.sgd(bowl, x, {nesterov = true}) end, 'Nesterov')
   t.raises(function() optim.adam(function() return 1 end, x) end, 'a gradient tensor')
   t.close(x, {1})
end)
