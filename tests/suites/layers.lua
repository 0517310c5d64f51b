--- What single layers promise beyond the checks that tests/device/layers.lua gives them all, and nn's tools.
local t = ...
require 'cunn'

local T = torch.Tensor

local function printed(body)
   local lines, print = {}, print
   _G.print = function(first, second) lines[#lines + 1] = first .. (second and tostring(second) or '') end
   local finished, problem = pcall(body)
   _G.print = print
   assert(finished, problem)
   return table.concat(lines, '\n')
end

-- A layer, its input and gradOutput, and then the output and gradient that they give.
local VALUES = {
   {nn.GradientReversal(0.5), T{1, -2}, T{2, 4}, {1, -2}, {-1, -2}},
   {nn.ZeroGrad(), T{1, -2}, T{2, 4}, {1, -2}, {0, 0}},
   {nn.L1Penalty(1, true), T{1, -2}, T{2, 4}, {1, -2}, {2.5, 3.5}},
   {nn.L1Penalty(1, false, false), T{1, -2}, T{2, 4}, {1, -2}, {1, -1}},
   {nn.Narrow(1, -1), T{1, 2, 3}, T{4, 5}, {1, 2}, {4, 5, 0}},
   {nn.Squeeze(nil, 2), T{{{7, 8}}}, T{{1, 2}}, {{7, 8}}, {{{1, 2}}}},
   {nn.MulConstant(0, true), T{1, 2}, T{3, 4}, {0, 0}, {0, 0}},
   {nn.OneHot(3), 2, T{1, 1, 1}, {0, 1, 0}, 0},
   {nn.CMaxTable(), {T{1, 5}, T{1, 6}}, T{2, 3}, {1, 6}, {2, 0}},
   {nn.CriterionTable(nn.MSECriterion()), {T{1, 3}, T{0, 0}}, nil, 5, {1, 3}},
   {nn.DistanceRatioCriterion(), {T{2000}, T{1000}}, nil, 1000, {1}},
}

for i, row in ipairs(VALUES) do
   local layer, input, gradOutput, output, gradInput = unpack(row, 1, 5)
   t.test(('row %d, %s, gives the known values'):format(i, torch.type(layer)), function()
      t.close(layer:forward(input), output)
      local gradient = layer:updateGradInput(input, gradOutput)
      t.close(type(gradient) == 'table' and gradient[1] or gradient, gradInput)
   end)
end

for source, says in pairs{
   ['Dropout(1)'] = 'a probability', ['Normalize(0)'] = 'a positive p', ['Power()'] = 'an exponent',
   ['MulConstant("2")'] = 'a number', ['CMul()'] = 'sizes', ['Add()'] = 'sizes', ['Narrow(1)'] = 'an offset',
   ['Convert("b*", "bf")'] = 'cannot convert', ['WeightNorm(nn.Tanh())'] = 'a weight', ['Bottle()'] = 'a layer',
   ['MapTable(nn.Tanh()):add(nn.Tanh())'] = 'a single layer', ['ClassSimplexCriterion(1)'] = 'above 1',
   ['tables.random(2, 2, 3)'] = 'cannot pick 3 of 2',
} do
   t.test(source .. ' is refused', function() t.raises(assert(loadstring('nn.' .. source)), says) end)
end

t.test('constants that work in place restore the input for the layer before', function()
   local net = nn.Sequential():add(nn.Tanh()):add(nn.MulConstant(2, true)):add(nn.AddConstant(1, true))
   assert(nn.Jacobian.testJacobian(net, T(2, 3)) < 1e-8)
   assert(net:forward(torch.ones(2)):isSetTo(net:get(1).output))
end)

t.test('dropout drops its share, whole planes if spatial, and keeps the mean', function()
   for _, cast in ipairs{'double', 'cuda'} do
      local plain, spatial, x = nn.Dropout(0.25), nn.SpatialDropout(0.25), torch.ones(2000, 2, 2)
      x = x[cast](x)
      local y = plain[cast](plain):forward(x)
      t.close(y:eq(0):double():mean(), 0.25, 0.02)
      t.close(y:mean(), 1, 0.03)
      local planes = spatial[cast](spatial):forward(x):view(-1, 4):sum(2)
      t.equal(planes:eq(0):sum() + planes:eq(4):sum(), 2000)
      spatial:evaluate()
      t.close(spatial:forward(x), x * 0.75)
   end
end)

t.test('layers that hold positions or masks can be cast after use', function()
   for layer, input in pairs{[nn.Max(1)] = T{1, 3, 2}, [nn.CMinTable()] = {T{1}, T{2}}} do
      local before = layer:forward(input):clone()
      layer:backward(input, T{1})
      t.close(layer:float():forward(nn.utils.recursiveType(input, 'torch.FloatTensor')), before)
   end
end)

t.test('layers that hold positions refuse a backward pass with no forward one', function()
   local x = torch.ones(3, 2)
   for _, layer in ipairs{nn.Max(1), nn.Kmeans(2, 2), nn.TemporalDynamicKMaxPooling(1)} do
      t.raises(function() layer:backward(x, x[1]) end, 'no indices from a forward pass')
   end
end)

t.test('Kmeans finds the means of two clusters', function()
   local samples, layer = T{{0, 0}, {0, 2}, {10, 0}, {10, 2}}, nn.Kmeans(2, 2)
   layer:initKmeansPlus(samples)
   layer:backward(samples, layer:forward(samples))
   layer:updateParameters(1)
   t.close((layer.weight:sort(1)), {{0, 1}, {10, 1}}, 1e-6)
   layer:forward(samples)
   t.close(layer.loss, 4, 1e-6)
   layer:initRandom(samples)
   t.close(layer.weight % 2, torch.zeros(2, 2))
   layer.gradWeight = nil
   t.close(layer:backward(samples, layer:forward(samples)), torch.zeros(4, 2))
end)

t.test('LinearWeightNorm converts from and to Linear, and evaluates after clearState', function()
   local linear, x = nn.Linear(3, 2), torch.rand(4, 3)
   local layer = nn.LinearWeightNorm.fromLinear(linear)
   layer:evaluate()
   t.close(layer:clearState():forward(x), linear:forward(x), 1e-14)
   t.close(layer:toLinear().weight, linear.weight, 1e-14)
end)

t.test('MapTable moves tied parameters once, and follows the length of its input', function()
   local map, x = nn.MapTable(nn.Mul()), T{1}
   map.module.weight:fill(1)
   map:backward({x, x, x}, map:forward{x, x, x})
   map:updateParameters(0.25)
   t.close(map.module.weight, {0.25})
   t.equal(#map:forward{x}, 1)
   t.equal(map:clearState():size(), 1)
end)

t.test('ClassSimplexCriterion predicts the class of each corner', function()
   local criterion = nn.ClassSimplexCriterion(5)
   t.close(criterion:getPredictions(criterion.simplex), torch.eye(5) * 1.25 - 0.25, 1e-14)
   t.close(criterion:getTopPrediction(criterion.simplex), torch.range(1, 5))
   t.close(criterion:getTopPrediction(criterion.simplex:t():clone():select(2, 3)), {3})
end)

t.test('Copy converts both ways, and DontCast and ModuleCriterion can refuse a cast', function()
   local copy = nn.Copy('torch.FloatTensor', 'torch.CudaTensor', nil, true):double()
   t.equal(copy:forward(torch.FloatTensor{1}):type(), 'torch.CudaTensor')
   t.equal(copy:backward(nil, copy.output):type(), 'torch.FloatTensor')
   t.equal(nn.DontCast(nn.Linear(2, 2)):float():get(1).weight:type(), 'torch.DoubleTensor')
   t.equal(nn.ModuleCriterion(nn.MSECriterion(), nil, nn.Tanh(), false):float().targetModule:type(), T():type())
end)

t.test('GPU keeps its layer on its device, through saving and setDevice', function()
   local x = torch.rand(3):cuda()
   local layer = nn.GPU(nn.Linear(3, 2):cuda(), 2):clone()
   local before = layer:forward(x):double()
   t.close({layer:get(1).weight:getDevice(), layer.output:getDevice(), cutorch.getDevice()}, {2, 2, 1})
   t.equal(layer:backward(x, layer.output):getDevice(), 1)
   t.equal(layer:setDevice(1):get(1).weight:getDevice(), 1)
   t.close(layer:forward(x), before)
end)

t.test('GPU moves every tensor of its layer, and returns each gradient to the device of its input', function()
   local both = nn.ParallelTable():add(nn.Linear(3, 2)):add(nn.Tanh())
   both.kept = torch.ones(2):cuda()
   local layer = nn.GPU(both, 2, 1):cuda()
   local input = {torch.rand(3):cuda(), cutorch.withDevice(2, function() return torch.rand(3):cuda() end)}
   local gradient = layer:backward(input, layer:forward(input))
   t.close({both.kept:getDevice(), layer._input[1]:getDevice(), gradient[1]:getDevice(), gradient[2]:getDevice()},
      {2, 2, 1, 2})
end)

t.test('NaN names the source, and PrintSize and Profile report', function()
   local linear, x = nn.Linear(1, 1), T{-1}
   t.raises(function() nn.NaN(nn.Log(), 7):forward(x) end, 'NaN found in output', 'nn.NaN(7) @ nn.Log')
   t.raises(function() nn.NaN(linear):backward(x, T{0 / 0}) end, 'in gradOutput')
   linear.bias:fill(0 / 0)
   t.raises(function() nn.NaN(linear):forward(x) end, 'in parameters')
   t.contains(printed(function() nn.PrintSize('here'):backward(x, x) end), 'here:gradOutput\n 1')
   t.contains(printed(function() nn.Profile(nn.Identity(), 1):backward(x, x) end), 'seconds for 1 backward passes')
end)

t.test('Jacobian passes right layers by every route, and catches a wrong one', function()
   local Jacobian = nn.Jacobian
   for layer, name in pairs{[nn.Linear(3, 2)] = 'weight', [nn.Cosine(3, 2)] = 'weight', [nn.CAdd(3)] = 'bias',
      [nn.WeightedEuclidean(3, 2)] = 'diagCov', [nn.LinearWeightNorm(3, 2)] = 'v'} do
      local x, gradientName = T(3, 2):t(), 'grad' .. name:gsub('^.', string.upper)
      assert(Jacobian.testJacobian(layer, x) < 1e-6)
      assert(Jacobian.testJacobianParameters(layer, x, layer[name], layer[gradientName]) < 1e-6)
      assert(Jacobian.testJacobianUpdateParameters(layer, x, layer[name]) < 1e-6)
      t.close({Jacobian.testIO(layer, x)}, {0, 0})
   end
   local errors = Jacobian.testAllUpdate(nn.Linear(3, 2), torch.rand(3), 'weight', 'gradWeight')
   for _, way in ipairs{'accGradParameters', 'accUpdateGradParameters'} do
      t.close({errors[way], errors[way .. ' [shared]']}, {0, 0}, 1e-14)
   end
   t.close(Jacobian.testJacobian(nn.GradientReversal(), T(2)), 2, 1e-8)
end)

t.test('SparseJacobian varies the values of a sparse input, and leaves its indices', function()
   local linear, x = nn.Linear(2, 3), T{{1, 0}, {4, 0}}
   local layer, Jacobian = nn.Sequential():add(nn.Select(2, 2)):add(linear), nn.SparseJacobian
   t.close(Jacobian.backward(layer, x), linear.weight:t())
   assert(Jacobian.testJacobian(layer, x) < 1e-8)
   assert(Jacobian.testJacobianParameters(layer, x, linear.weight, linear.gradWeight) < 1e-8)
   assert(Jacobian.testJacobianUpdateParameters(layer, x, linear.bias) < 1e-8)
   t.close(x:select(2, 1), {1, 4})
end)

-- In a process of its own, as enabling cannot be undone.
t.test('hessian gives the diagonal second derivatives of layers, and of a chain under a loss', function()
   local output, status = t.shell(t.interpreter() .. ' ' .. t.quote(t.writeFile(t.temporary('hessian.lua'), [[
      require 'nn'
      nn.hessian.enable()
      nn.hessian.enable()
      for layer, x in pairs{[nn.Linear(3, 2)] = torch.Tensor(2, 3), [nn.SpatialConvolution(1, 2, 2, 2)] =
         torch.Tensor(1, 3, 3), [nn.SpatialFullConvolution(2, 1, 2, 2)] = torch.Tensor(2, 2, 2)} do
         for _, part in ipairs{'Input', 'Weight', 'Bias'} do
            assert(nn.Jacobian['testDiagHessian' .. part](layer, x) < 1e-12)
         end
      end
      local net, x = nn.Sequential():add(nn.Linear(2, 1)):add(nn.Reshape(1, 1)):add(nn.Tanh()), torch.Tensor{0.5, -1}
      net:initDiagHessianParameters()
      local _, gradient, diagonal = net:getParameters()
      net:backward(x, net:forward(x):clone():fill(1))
      local curvature = nn.MSECriterion():updateDiagHessianInput(net.output)
      net:updateDiagHessianInput(x, curvature)
      net:accDiagHessianParameters(x, curvature)
      assert(diagonal:dist(torch.pow(gradient, 2) * 2) < 1e-12)
      assert(not pcall(nn.Exp().updateDiagHessianInput, nn.Exp(), x, x))
   ]])))
   assert(status == 0, output)
end)

t.test('StochasticGradient fits a line, and calls its hooks', function()
   local model, losses = nn.Linear(1, 1), {}
   local trainer = nn.StochasticGradient(model, nn.MSECriterion())
   trainer.learningRate, trainer.maxIteration = 0.3, 40
   function trainer:hookIteration(i, loss) losses[i] = loss end
   local data = {{T{-1}, T{-1}}, {T{1}, T{3}}, size = function() return 2 end}
   t.contains(printed(function() trainer:train(data) end), '# training error = ')
   t.equal(#losses, 40)
   t.close({model.weight:sum(), model.bias:sum()}, {2, 1}, 1e-6)
end)

t.test('connection tables list their links by output', function()
   t.close(nn.tables.full(2, 2), {{1, 1}, {2, 1}, {1, 2}, {2, 2}})
   t.close(nn.tables.oneToOne(2), {{1, 1}, {2, 2}})
   t.close((nn.tables.random(4, 2, 2):select(2, 1):sort()), {1, 2, 3, 4})
end)

t.test('a NaN in the input shows in the result', function()
   local nan = 0 / 0
   for _, row in ipairs{
      {nn.MarginRankingCriterion(), {T{nan}, T{0}}, 1}, {nn.HingeEmbeddingCriterion(), T{nan}, -1},
      {nn.CosineEmbeddingCriterion(), {T{nan}, T{1}}, -1}, {nn.L1HingeEmbeddingCriterion(), {T{nan}, T{1}}, -1},
      {nn.CMaxTable(), {T{nan}, T{1}}}, {nn.CMinTable(), {T{nan}, T{1}, T{0}}},
   } do
      local result = row[1]:forward(row[2], row[3])
      result = torch.isTensor(result) and result[1] or result
      assert(result ~= result, torch.type(row[1]))
   end
end)

t.test('getParameters says why it cannot flatten a sparse gradient', function()
   local net = nn.Sequential():add(nn.IndexLinear(3, 2))
   t.raises(function() net:getParameters() end, 'nn.IndexLinear', 'updateParameters')
end)
