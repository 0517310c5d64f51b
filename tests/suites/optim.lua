--- optim. First-order rules take two steps on x^2 / 2 from x = 1, against the rule worked out in plain numbers.
-- The other algorithms must find known minima.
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
   {'nag', 'by default', {learningRate = 0.1}, (0.9 - 0.09) * 0.9},
   {'asgd', 'without decay', {eta0 = 0.1, lambda = 0}, 0.81},
   {'adagrad', 'by default', {}, 0.999 - 1e-3 * 0.999 / math.sqrt(1 + 0.999 ^ 2), 1e-12},
   {'rmsprop', 'by default', {}, 0.9 - 0.01 * 0.9 / math.sqrt(0.0099 + 0.0081), 1e-7},
   {'adadelta', 'with no memory', {rho = 0, eps = 1 / 3}, 0.5 - 0.5},
   {'adamax', 'by default', {}, 0.998 - 0.002 / 0.19 * (0.09 + 0.0998) / 0.999},
   {'rprop', 'while the sign holds', {}, 1 - 0.1 - 0.12},
   {'rprop', 'when the sign flips', {stepsize = 1.5}, -0.5},
}

for _, row in ipairs(ROWS) do
   local name, description, config, expected, epsilonEffect = unpack(row)
   for class, tolerance in pairs{DoubleTensor = 1e-14, FloatTensor = 1e-6} do
      t.test(('%s %s, on a %s'):format(name, description, class), function()
         local x, state = torch[class]{1}, {}
         local moved, losses = optim[name](bowl, x, config, state)
         assert(rawequal(moved, x))
         t.close(losses, {0.5})
         t.close((optim[name](bowl, x, config, state)), {expected}, tolerance + (epsilonEffect or 0))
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

t.test('asgd also returns the mean of its points', function()
   local x, config = torch.ones(1), {eta0 = 0.5, lambda = 0, t0 = 0}
   for _ = 1, 2 do optim.asgd(bowl, x, config) end
   t.close(select(3, optim.asgd(bowl, x, config)), {(0.25 + 0.125) / 2})
end)

-- Rosenbrock's valley. Like a model, it returns the same gradient tensor every time.
local function valley(class)
   local gradient, calls = torch[class](2), 0
   return function(point)
      local x, y = unpack(point:view(-1):totable())
      calls, gradient[1], gradient[2] = calls + 1, 2 * (x - 1) - 40 * x * (y - x ^ 2), 20 * (y - x ^ 2)
      return (1 - x) ^ 2 + 10 * (y - x ^ 2) ^ 2, gradient
   end, function() return calls end
end

-- A name, its options, and how many evaluations it leaves out of the count that it returns.
local SEARCHES = {
   {'lbfgs', {maxIter = 300, learningRate = 0.2}, 0},
   {'lbfgs', {maxIter = 100, nCorrection = 3, lineSearch = optim.lswolfe}, 0},
   {'cg', {maxEval = 200}, 0},
   {'cmaes', {sigma = 0.5, maxEval = 1500}, 1},
   {'de', {maxFEs = 1501, scaleFactor = 0.7, minRegion = -2, maxRegion = 2}, 0},
}

for i, row in ipairs(SEARCHES) do
   local name, config, uncounted = unpack(row)
   for _, class in ipairs{'DoubleTensor', 'FloatTensor'} do
      t.test(('search %d, %s, finds the bottom of a valley on a %s'):format(i, name, class), function()
         local evaluate, calls = valley(class)
         local state = name == 'lbfgs' and {} or nil
         local x, losses, evaluations = optim[name](evaluate, torch[class]{{-1, 0.5}}, config, state)
         t.equal((evaluations or losses:size(1)) + uncounted, calls())
         t.equal(x:type(), 'torch.' .. class)
         t.close(x, {{1, 1}}, 2e-3)
      end)
   end
end

t.test('lbfgs goes on from its state as if it had not stopped', function()
   local whole, pieces, state = torch.Tensor{-1, 0.5}, torch.Tensor{-1, 0.5}, {}
   optim.lbfgs(valley('DoubleTensor'), whole, {maxIter = 6, learningRate = 0.2})
   for _ = 1, 3 do optim.lbfgs(valley('DoubleTensor'), pieces, {maxIter = 2, learningRate = 0.2}, state) end
   t.close(pieces, whole)
end)

t.test('polyinterp finds minima within its bounds', function()
   t.close(optim.polyinterp(torch.Tensor{{3, 4, 4}, {0, 1, -2}}), 1, 1e-14) -- (x - 1)^2
   t.close({optim.polyinterp(torch.Tensor{{0, 1, -2}, {3, 4, 4}}, 2, 9)}, {2, 1}, 1e-14)
   t.close({optim.polyinterp(torch.Tensor{{-1, 5, -8}, {0, 0, -4}, {2, 8, 28}})}, {1, -3}, 1e-12) -- x^4 - 4x
end)

t.test('FistaLS solves a lasso, with and without acceleration', function()
   local target = torch.Tensor{3, -0.5}
   local function smooth(x) return bowl(x - target) end
   local function shrink(x, L) x:copy(torch.abs(x):add(-1 / L):cmax(0):cmul(torch.sign(x))) end
   for _, isFast in ipairs{false, true} do
      local x, config = torch.ones(2), {doFistaUpdate = isFast, errthres = 1e-12}
      local _, history = optim.FistaLS(smooth, function(point) return point:norm(1) end, shrink, x, config)
      t.close(x, {2, 0}, 1e-5)
      t.close(history[#history].F, 2.625, 1e-9)
      assert(config.L >= 1)
   end
end)

t.test('checkgrad tells a right gradient from a wrong one, and leaves the point', function()
   local x = torch.Tensor{{-1, 0.5}}
   assert(optim.checkgrad(valley('DoubleTensor'), x) < 1e-8)
   t.close((optim.checkgrad(function(point) return bowl(point), point * 3 end, x)), 0.5, 1e-8)
   t.close(x, {{-1, 0.5}})
end)

local function confusion()
   local matrix = optim.ConfusionMatrix{'a', 'b', 'c'}
   matrix:batchAdd(torch.Tensor{{5, 1, 0}, {0, 2, 1}, {0, 1, 0}, {9, 0, 0}}, torch.IntTensor{1, 1, 2, 0})
   matrix:add(1, torch.Tensor{1, 0, 0})
   return matrix
end

t.test('ConfusionMatrix counts, and averages over the classes that occur', function()
   local matrix = confusion()
   t.close(matrix.mat, {{2, 1, 0}, {0, 1, 0}, {0, 0, 0}})
   t.contains(tostring(matrix), '[[       2       1       0]   66.667% \t[class: a]')
   t.close({matrix.totalValid, matrix.averageValid, matrix.averageUnionValid}, {3 / 4, 5 / 6, 7 / 12}, 1e-7)
   local rejected, accepted, _, acceptedWhereSeen = matrix:farFrr()
   t.close(rejected, {1 / 3, 0, -1}, 1e-15)
   t.close(accepted, {0, 1 / 3, -1}, 1e-15)
   t.close(acceptedWhereSeen, {0, 1 / 3}, 1e-15)
   t.close(matrix:render('score', false, 1, 3)[1]:narrow(2, 1, 2), {{1, 0}, {1 / 3, 2 / 3}, {0, 0}}, 1e-15)
end)

t.test('ConfusionMatrix writes percentages in its cells, and names beside them', function()
   local matrix = optim.ConfusionMatrix{'cat', 'dog'}
   matrix.mat:copy(torch.LongTensor{{3, 1}, {0, 0}})
   local red = matrix:render()[1]
   local function white(width, text, left)
      return image.drawText(torch.zeros(3, 24, width), text, left, 8)[1]
   end
   t.close(red:sub(1, 24, 1, 24), 0.75 * (1 - white(24, '75', 6)))
   t.close(red:sub(1, 24, 26, 49), 0.25 + 0.75 * white(24, '25', 6))
   t.close(red:sub(1, 24, 51, 250), white(200, ' 100.0% cat', 0))
end)

t.test('ConfusionMatrix displays its picture as a file', function()
   local script = "require 'optim' optim.ConfusionMatrix(2):render(nil, true, 4, 2)"
   local path = t.shell(('DISPLAY= WAYLAND_DISPLAY= %s -e %s'):format(t.interpreter(), t.quote(script)))
      :match('drawn in (.*)\n')
   t.close(require('image').load(path):size():totable(), {3, 8, 10})
   os.remove(path)
end)

t.test('ConfusionMatrix counts nothing of a batch with a bad class', function()
   local matrix = optim.ConfusionMatrix(2)
   t.raises(function() matrix:batchAdd(torch.Tensor{1, 3}, torch.Tensor{1, 1}) end, 'classes from 1 to 2')
   t.raises(function() matrix:batchAdd(torch.ones(2), torch.ones(3)) end, '2 predictions for 3 targets')
   t.equal(matrix.mat:sum(), 0)
end)

t.test('Logger makes its folder, and keeps its columns in place', function()
   local path = t.temporary([[it's "new" $HOME/log]])
   local log = optim.Logger(path)
   log:add{b = 1, a = 'one'}
   log:add{b = 0.5}
   t.raises(function() log:add{c = 1} end, 'no column c')
   t.raises(function() log:add{a = {}} end, 'numbers and strings')
   t.equal(t.readFile(path), 'a\tb\t\none\t 1.0000e+00\t\n\t 5.0000e-01\t\n')
   t.raises(function() optim.Logger(path .. '/below') end, 'cannot write', '/below')
end)

t.test('Logger plots into an SVG file, with names as text and without what cannot be drawn', function()
   local log = optim.Logger(t.temporary('a&b')):setNames{'<loss>', 'flat'}:style{'-', '+'}
   for _, loss in ipairs{100, 0 / 0, 10, 0, 1} do log:add{loss, 1} end
   log:setlogscale(true)
   log:plot()
   local picture = t.readFile(t.temporary('a&b.svg'))
   for _, part in ipairs{'a&amp;b', '&lt;loss&gt;', 'points="80.0,40.0 350.0,250.0 620.0,460.0"'} do
      t.contains(picture, part)
   end
   t.equal(select(2, picture:gsub('<circle', '')), 5)
   log:plot('flat')
   assert(not t.readFile(log.svgfile):find('loss') and not t.readFile(log.svgfile):find('nan'))
end)

local function quartic(w) return (w - 1):pow(4):sum(), (w - 1):pow(3) * 4 end

-- The settings, and what Torch7 gave: the number of losses and of evaluations, and the sum of the point.
for _, row in ipairs{
   {{maxIter = 1}, 2, 2, 4.282825880114}, {{maxIter = 2}, 2, 3, 4.282825880114}, {{maxIter = 3}, 3, 4, 4.586702270677},
   {{maxIter = 5}, 5, 7, 5.021562775177}, {{maxIter = 8}, 6, 10, 4.99305451837},
   {{maxIter = 2, maxEval = 9}, 5, 9, 5.021562775177},
} do
   t.test(("cg takes Torch7's path with maxIter %d and maxEval %s"):format(row[1].maxIter, tostring(row[1].maxEval)),
      function()
         local w, losses, evaluations = optim.cg(quartic, torch.range(1, 5) / 4, row[1])
         t.close({#losses, evaluations, w:sum()}, {unpack(row, 2)}, 1e-9)
      end)
end

t.test('states and confusion matrices have the fields that Torch7 needs to resume', function()
   local state, config = {}, {}
   optim.adamax(bowl, torch.ones(5), state)
   t.close(state.max:size():totable(), {2, 5})
   optim.asgd(bowl, torch.ones(5), config, {})
   t.equal(config.eta0, 1e-4)
   for field in ('_mat_flat _prediction _target _max _pred_idx _targ_idx'):gmatch('%S+') do
      assert(torch.isTensor(optim.ConfusionMatrix(2)[field]), field)
   end
end)
