--- Layers as nn saved them from 2012 on. Each row makes a present layer look as it once did; loaded, that must give
-- what the present layer gives.
local t = ...
require 'nngraph'
local models = require 'lib.models'
local R, closeAll = models.random, models.closeAll

local function without(...)
   local fields = {...}
   return function(layer)
      for _, field in ipairs(fields) do layer[field] = nil end
   end
end

-- Saves `value`, and loads it with one class's name changed.
local function reloaded(value, name, oldName)
   local text = torch.serialize(value, 'ascii')
   if oldName then text = text:gsub(#name .. '\n' .. name .. '\n', #oldName .. '\n' .. oldName .. '\n') end
   return torch.deserialize(text, 'ascii')
end

local function results(layer, input, target)
   if torch.isTypeOf(layer, 'nn.Criterion') then
      return {torch.Tensor{(layer:forward(input, target))}, layer:backward(input, target)}
   end
   local output = layer:forward(input):clone()
   return {output, layer:backward(input, output:clone())}
end

local function withInverseDeviation(layer)
   layer.running_std, layer.running_var, layer.train = (layer.running_var + layer.eps):rsqrt(), nil, false
end

local function evaluating(layer)
   layer.running_var:uniform(1, 2)
   layer:evaluate()
   return layer
end

-- A layer, how to age it, and its input and target.
local ROWS = {
   {nn.SoftPlus(), without('beta', 'threshold'), R(3)},
   {nn.PairwiseDistance(2), without('diff'), {R(3), R(3)}},
   {nn.View(6), without('numElements'), R(2, 2, 3)},
   {nn.Reshape(torch.LongStorage{6}), without('nelement'), R(2, 3)},
   {nn.Max(1), function(layer) layer.output = 0 end, R(3)},
   {nn.BatchNormalization(2), without('running_mean', 'running_var'), R(3, 2)},
   {evaluating(nn.SpatialBatchNormalization(2)), withInverseDeviation, R(3, 2, 1, 2)},
   {nn.SpatialConvolutionMM(1, 2, 3, 3, 1, 1, 1, 1), function(layer)
      layer.padding, layer.padW, layer.padH = 1, nil, nil
   end, R(1, 3, 3)},
   {nn.SpatialSubSampling(2, 2, 2, 2, 2), function(layer)
      layer.weight, layer.gradWeight = layer.weight:view(2, 1, 1):repeatTensor(1, 2, 2), torch.zeros(2, 2, 2)
   end, R(2, 4, 4)},
   {nn.ClassNLLCriterion(), without('output_tensor', 'total_weight_tensor', 'target', 'ignoreIndex'), R(3), 2},
   {nn.MultiMarginCriterion(), without('p', 'margin'), R(3), 2},
   {nn.MultiLabelMarginCriterion(), without('isTarget'), R(3), torch.Tensor{2, 0, 0}},
   {nn.MultiLabelSoftMarginCriterion(torch.rand(3), false), function(old)
      old.lsm, old.nll = old.sigmoid, nn.BCECriterion(old.weights, false)
      without('sigmoid', 'weights', 'sizeAverage')(old)
   end, R(2, 3), R(2, 3):abs():round()},

   {nn.SelectTable(2), without(), {R(2), R(3)}, was = 'nn.ElementTable'},
   {nn.Normalize(2, 0), without('p', 'eps'), R(2, 3), was = 'nn.L2Normalize'},
   {nn.SpatialCrossMapLRN(3), without(), R(4, 1, 2), was = 'nn.SpatialCrossLRN'},
   {nn.SpatialFullConvolution(2, 3, 2, 2), function(layer)
      layer.weight, layer.gradWeight, layer.adjW, layer.adjH = layer.weight:view(2, -1), torch.zeros(2, 12), nil, nil
   end, R(2, 2, 2), was = 'nn.SpatialDeconvolution'},
   {nn.VolumetricFullConvolution(2, 3, 2, 2, 2, 1, 1, 1, 1, 0, 0), function(layer)
      layer.weight, layer.gradWeight = layer.weight:transpose(1, 2):contiguous(), torch.zeros(3, 2, 2, 2, 2)
      layer.pT, layer.pW, layer.pH = 1, 0, 0
      without('padT', 'padW', 'padH', 'adjT', 'adjW', 'adjH')(layer)
   end, R(2, 3, 2, 2), was = 'nn.VolumetricDeconvolution'},
}

for _, row in ipairs(ROWS) do
   local layer, age, input, target = unpack(row, 1, 4)
   t.test(('an old %s runs, also after a cast'):format(row.was or torch.type(layer)), function()
      local old = layer:clone()
      age(old)
      local want = results(layer, input, target)
      closeAll(results(reloaded(old, torch.type(layer), row.was), input, target), want, 1e-9)
      local floats = nn.utils.recursiveType(reloaded{input, target}, 'torch.FloatTensor')
      closeAll(results(reloaded(old, torch.type(layer), row.was):float(), floats[1], floats[2]), want, 1e-5)
   end)
end

-- A layer, its input, and how it once held on to that or to `gradOutput`.
for _, row in ipairs{
   {nn.SelectTable(1), {R(3), R(3)}, function(layer, _, gradOutput) layer.gradInput[1] = gradOutput end},
   {nn.L1Penalty(0), R(3), function(layer, input) layer.output = input end},
   {nn.MulConstant(2, true), R(3), function(layer, ...) layer.output, layer.gradInput = ... end},
   {nn.Sum(1), R(2, 3), function(layer, input, gradOutput)
      layer.squeeze, layer.gradInput = nil, gradOutput:view(1, 3):expandAs(input)
   end},
} do
   local layer, input, tie = unpack(row)
   t.test(("an old %s leaves its neighbours' tensors alone"):format(torch.type(layer)), function()
      local old, gradOutput = layer:clone(), R(3)
      tie(old, input, gradOutput)
      local saved = reloaded{old, input, gradOutput}
      local function others() return nn.utils.recursiveFill(reloaded(input), 0.5) end
      closeAll(results(saved[1], others()), results(layer, others()))
      closeAll({saved[2], saved[3]}, {input, gradOutput})
   end)
end

t.test('an old LookupTable may have rows of several dimensions', function()
   local layer = nn.LookupTable(4, 6)
   layer.weight, layer.gradWeight = layer.weight:view(4, 2, 3), layer.gradWeight:view(4, 2, 3)
   t.close(layer:forward(torch.Tensor{3})[1], layer.weight[3])
   layer:backward(torch.Tensor{3}, torch.ones(1, 2, 3))
   t.close(layer.gradWeight:view(4, 6):sum(2):view(4), {0, 0, 6, 0})
end)

t.test("cuda-convnet's layers take the batch last", function()
   local x, convolution = R(2, 2, 4, 4), nn.SpatialConvolution(2, 3, 3, 3, 1, 1, 1, 1)
   local old = convolution:clone()
   old.weight, old.padding = old.weight:permute(2, 3, 4, 1):contiguous(), 2
   local net = nn.Sequential():add(reloaded(old, 'nn.SpatialConvolution', 'nn.SpatialConvolutionCUDA'))
      :add(reloaded(nn.SpatialMaxPooling(2, 2), 'nn.SpatialMaxPooling', 'nn.SpatialMaxPoolingCUDA'))
   local want = results(models.chain(convolution, nn.SpatialMaxPooling(2, 2)), x)
   for i, got in ipairs(results(net, x:permute(2, 3, 4, 1))) do t.close(got:permute(4, 1, 2, 3), want[i], 1e-12) end
end)

t.test('a graph whose input node lists its readers is rebuilt', function()
   local a, b = nn.Tanh()(), nn.Identity()()
   local net, input = nn.gModule({a, b}, {nn.CSubTable(){a, b}}), {R(3), R(3)}
   local old, kept = net:clone(), {}
   local innode = old.innode.data
   for _, node in ipairs(old.forwardnodes) do
      local data = node.data
      local source = data.mapindex[1]
      if source and source.selectindex then data.mapindex, innode.mapindex[source.selectindex] = {innode}, data end
      if not (data.selectindex or data.nSplitOutputs) then kept[#kept + 1] = node end
   end
   old.forwardnodes, old.modules, old.nInputs = kept, nil, nil
   closeAll(results(reloaded(old), input), results(net, input))
end)
