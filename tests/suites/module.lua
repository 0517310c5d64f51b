--- What every module can do, and the liberties that old scripts take with models.
local t = ...
require 'nn'

local chain = require('lib.models').chain

local function mlp() return chain(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 2)) end
local function convnet() return chain(nn.SpatialConvolution(1, 2, 2, 2), nn.SpatialFullConvolution(2, 1, 2, 2)) end

local function tied(...)
   local layer = nn.Linear(2, 2)
   return chain(layer, layer:clone(...))
end

local function pass(net, input) return net:backward(input, net:forward(input):clone():fill(1)) end
local function address(tensor) return torch.pointer(tensor:storage()) end

local function classes(layers)
   local names = {}
   for i, layer in ipairs(layers) do names[i] = torch.type(layer):sub(4) end
   return table.concat(names, ' ')
end

-- Flattening

t.test('getParameters repoints the same tensor objects, in order, each time it is called', function()
   local net = mlp()
   local weight, before = net:get(3).weight, net:get(3).weight:clone()
   for _ = 1, 2 do
      local parameters, gradient = net:getParameters()
      t.equal(parameters:size(1), 23)
      t.close(parameters:narrow(1, 16, 6), before:view(6))
      t.equal(address(weight), address(parameters))
      t.equal(address(net:get(1).gradBias), address(gradient))
   end
end)

t.test('getParameters counts tied weights once', function()
   local net = tied('weight', 'gradWeight')
   local parameters = net:getParameters():fill(3)
   t.equal(parameters:size(1), 4 + 2 + 2)
   t.close(net:get(2).weight, {{3, 3}, {3, 3}})
end)

t.test('getParameters on part of a flattened model takes only that part', function()
   local net = mlp()
   net:getParameters()
   t.equal(net:get(3):getParameters():size(1), 8)
end)

t.test('getParameters refuses tied weights with separate gradients, and moves nothing', function()
   local net = tied('weight')
   local before = net:get(1).weight:storage()
   t.raises(function() net:getParameters() end, 'tied gradients')
   t.equal(address(net:get(1).weight), torch.pointer(before))
end)

t.test('getParameters refuses mixed types, and is empty without parameters', function()
   t.raises(function() chain(nn.Linear(2, 2), nn.Linear(2, 2):float()):getParameters() end, 'one type')
   t.equal(nn.Tanh():getParameters():nElement(), 0)
end)

t.test('flatten keeps transposed and overlapping views', function()
   local base = torch.range(1, 10)
   local matrix, overlap, last = base:narrow(1, 3, 4):view(2, 2):t(), base:narrow(1, 6, 2), base:narrow(1, 10, 1)
   t.close(nn.Module.flatten{last, matrix, overlap}, {3, 4, 5, 6, 7, 10})
   t.close(matrix, {{3, 5}, {4, 6}})
   overlap[1] = 0
   t.equal(matrix[2][2], 0)
end)

-- Copies and casts

t.test('a clone is separate but for the fields named', function()
   local net = mlp()
   local twin, weight = net:clone('bias'), net:get(1).weight:clone()
   net:get(1).weight:zero()
   net:get(1).bias:fill(2)
   t.close(twin:get(1).weight, weight)
   t.close(twin:get(1).bias, {2, 2, 2})
end)

for name, change in pairs{
   ['a cast'] = function(net) return net:float() end,
   ['saving and loading'] = function(net) return torch.deserialize(torch.serialize(net)) end,
} do
   t.test('sharing survives ' .. name, function()
      local net = change(tied('weight'))
      t.equal(address(net:get(1).weight), address(net:get(2).weight))
      assert(address(net:get(1).bias) ~= address(net:get(2).bias))
   end)
end

t.test('models cast with one cache keep sharing', function()
   local net, cache = tied('weight'), {}
   t.equal(address(net:get(1):float(cache).weight), address(net:get(2):float(cache).weight))
end)

t.test('a cast makes new tensors, reaches custom fields, and ends on cycles', function()
   local net = mlp()
   local weight = net:get(1).weight
   net.extras = {torch.ones(2), owner = net}
   t.equal(net:float():type(), 'torch.FloatTensor')
   t.equal(net.extras[1]:type(), 'torch.FloatTensor')
   t.equal(weight:type(), 'torch.DoubleTensor')
   t.close(net:get(1).weight, weight, 1e-7)
end)

t.test('layers from old files lack fields', function()
   local convolution, clamp, mean = nn.SpatialConvolutionMM(1, 1, 3, 3), nn.HardTanh(), nn.Mean(1)
   convolution.padding, convolution.padW, convolution.padH = 1, nil, nil
   clamp.min_val, clamp.max_val, clamp.inplace, mean.sizeAverage, mean.squeeze = nil, nil, nil, nil, nil
   convolution.weight:fill(1)
   convolution.bias:zero()
   t.close(chain(convolution, clamp, mean):clone():forward(torch.ones(1, 2, 1)), {{1}, {1}})
end)

t.test('clearState empties buffers, and leaves tensors that are only passed through', function()
   local input = {torch.ones(2, 4)}
   local net = chain(nn.Identity(), nn.SelectTable(1), nn.View(4), mlp())
   local output = net:forward(input):clone()
   pass(net, input)
   t.equal(next(net:clearState():get(1).output), nil)
   net:get(4):apply(function(layer) t.equal(layer.output:nElement() + layer.gradInput:nElement(), 0) end)
   t.close(input[1], torch.ones(2, 4))
   t.close(net:forward(input), output)
   t.equal(nn.Module:clearState(), nn.Module)
end)

-- Training

for name, case in pairs{
   dense = {mlp, {3, 4}},
   convolutional = {convnet, {1, 3, 3}},
   shared = {function() return convnet():share(convnet(), 'weight') end, {1, 3, 3}},
} do
   t.test('backwardUpdate is backward and updateParameters: ' .. name, function()
      local net, input = case[1](), torch.rand(unpack(case[2]))
      local twin = net:clone()
      pass(net, input)
      net:updateParameters(0.1)
      twin:backwardUpdate(input, twin:forward(input):clone():fill(1), 0.1)
      t.close(nn.Module.flatten((twin:parameters())), nn.Module.flatten((net:parameters())), 1e-12)
   end)

   t.test('the halves of backward can be repeated after one forward: ' .. name, function()
      local net, input = case[1](), torch.rand(unpack(case[2]))
      local _, gradient = net:getParameters()
      local gradInput, once = pass(net, input):clone(), gradient:clone()
      local ones = net.output:clone():fill(1)
      net:zeroGradParameters()
      for _ = 1, 2 do
         t.close(net:updateGradInput(input, ones), gradInput)
         net:accGradParameters(input, ones)
      end
      t.close(gradient, once * 2, 1e-12)
   end)

   t.test('fields set to nil are skipped: ' .. name, function()
      local net, input = case[1](), torch.rand(unpack(case[2]))
      local first, last = net:get(1), net:get(net:size())
      first.gradInput, first.bias, first.gradBias, last.gradWeight, last.gradBias = nil, nil, nil, nil, nil
      net:zeroGradParameters()
      t.equal(pass(net, input), nil)
      net:updateParameters(0.1)
      assert(first.gradWeight:norm() > 0)
   end)
end

t.test('training and evaluate reach every layer', function()
   local net = chain(mlp())
   for mode, train in pairs{training = true, evaluate = false} do
      net[mode](net)
      net:apply(function(layer) t.equal(layer.train, train) end)
   end
end)

t.test('in-place layers overwrite their input', function()
   local input = torch.Tensor{-1, 2}
   nn.ReLU(true):forward(input)
   nn.CAddTable(true):forward{input, torch.ones(2)}
   t.close(input, {1, 3})
end)

-- The tree of layers

t.test('layers can be listed, found and replaced', function()
   local net = chain(mlp(), nn.Linear(2, 2))
   t.equal(classes(net:listModules()), 'Sequential Sequential Linear Tanh Linear Linear')
   local found, containers = net:findModules('nn.Linear')
   t.equal(#found, 3)
   assert(containers[2] == net:get(1) and containers[3] == net)
   net:replace(function(layer) return torch.type(layer) == 'nn.Tanh' and chain(layer) or layer end)
   t.equal(classes(net:get(1):listModules()), 'Sequential Linear Sequential Tanh Linear')
end)

t.test('insert and remove keep the ends of a chain', function()
   local net = mlp():insert(nn.ReLU(), 1)
   net:remove()
   t.equal(classes(net.modules), 'ReLU Linear Tanh')
   assert(rawequal(net.gradInput, net:get(1).gradInput) and rawequal(net.output, net:get(3).output))
end)

t.test('edits to modules and to methods take effect at once', function()
   local net, input = chain(nn.Tanh(), nn.Tanh()), torch.ones(2)
   net:forward(input)
   net.modules[1] = nn.Identity()
   net:get(2).updateOutput = function(_, x) return x * 3 end
   t.close(net:forward(input), {3, 3})
end)

t.test('a constructor calls the reset of a subclass', function()
   local home = {}
   local Flat = torch.class('FlatConvolution', 'nn.SpatialConvolution', home)
   function Flat:reset() self.weight:fill(7) end
   t.close(home.FlatConvolution(1, 1, 1, 1).weight, {{{{7}}}})
end)

t.test("a subclass of Linear can sum a bias's gradient with updateAddBuffer", function()
   local layer = nn.Linear(2, 1)
   layer:forward(torch.ones(2, 2))
   layer:updateAddBuffer(torch.ones(3, 2))
   t.close(layer.addBuffer, {1, 1, 1})
end)

t.test('an error names the layer and its place', function()
   local net = chain(nn.Identity(), nn.ConcatTable():add(chain(nn.Tanh(), nn.Tanh(), nn.Linear(4, 2))))
   t.raises(function() net:forward(torch.ones(5)) end, 'layer 2.1.3 of nn.Sequential (nn.Linear): ', 'size mismatch')
end)

t.test('a model prints as a tree', function()
   local net = chain(nn.ConcatTable():add(chain(nn.LeakyReLU(0.1))):add(nn.SpatialConvolution(1, 2, 3, 3):noBias()))
   t.equal(tostring(net), [[
nn.Sequential {
  [input -> (1) -> output]
  (1): nn.ConcatTable {
    input
      |`-> (1): nn.Sequential {
      |      [input -> (1) -> output]
      |      (1): nn.LeakyReLU(0.1)
      |    }
       `-> (2): nn.SpatialConvolution(1 -> 2, 3x3) without bias
       ... -> output
  }
}]])
end)

for source, says in pairs{
   ['nn.Linear(3)'] = 'expected positive numbers',
   ['nn.SpatialConvolution(1, 2, 0, 3)'] = 'expected positive numbers',
   ['nn.SpatialFullConvolution(1, 1, 3, 3, 2, 2, 0, 0, 2, 0)'] = 'must be smaller',
   ['nn.Threshold(0, 1, true)'] = 'must not exceed the threshold',
   ['nn.ReLU(1)'] = 'expected a boolean',
   ['nn.HardTanh(1, 0)'] = 'below the maximum',
   ['nn.View(-1, -1)'] = 'at most one -1',
   ['nn.View(1):forward{}'] = 'expected a tensor, got a table',
   ['nn.SpatialConvolution(1, 1, 1, 1):backward(torch.ones(1, 2, 2))'] =
      'nn.SpatialConvolution: invalid arguments: expected a tensor, got a nil',
   ['nn.Linear(3, 2):forward{}'] = 'nn.Linear: invalid arguments: expected a tensor, got a table',
   ['nn.Bottle(nn.Tanh()):forward{}'] = 'expected a tensor, got a table',
   ['nn.Sequential():add(nil)'] = 'expected a layer',
   ['nn.Sequential():insert(nn.Tanh(), 2)'] = 'out of range',
   ['nn.Sequential():remove()'] = 'out of range',
   ['nn.utils.recursiveAdd({torch.ones(1)}, torch.ones(1))'] = 'cannot add',
   ['nn.utils.addSingletonDimension(torch.ones(2), 3)'] = 'from 1 to 2',
} do
   t.test(source .. ' is refused', function() t.raises(assert(loadstring(source)), says) end)
end

-- nn.utils

t.test('the recursive helpers follow nested tables', function()
   local source = {torch.ones(2), {torch.ones(1)}}
   local copy = nn.utils.recursiveCopy({{}, torch.ones(5), torch.ones(1)}, source)
   nn.utils.recursiveAdd(nn.utils.recursiveAdd(copy, 2, source), nn.utils.recursiveFill(source, 4))
   t.equal(#copy, 2)
   t.close(copy[1], {7, 7})
   t.close(copy[2][1], {7})
   t.equal(nn.utils.recursiveResizeAs(nil, source)[1]:size(1), 2)
end)

t.test('the view helpers leave their source alone', function()
   local source = torch.range(1, 4):view(2, 2):t()
   t.close(nn.utils.addSingletonDimension(source, 2), {{{1, 3}}, {{2, 4}}})
   t.close(nn.utils.contiguousView(nil, source, 4), {1, 3, 2, 4})
   t.close(source, {{1, 3}, {2, 4}})
end)
