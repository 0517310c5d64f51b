--- The cudnn package, but for its recurrent layers: each layer against nn's or a formula, convert, and saved models.
local t = ...
require 'cudnn'
require 'nngraph'

local models = require 'lib.models'
local closeAll, random = models.closeAll, models.random

local function evaluate(source)
   local names = {nn = nn, cudnn = cudnn, R = random, chain = models.chain}
   -- A convolution for each of two groups of planes.
   function names.halves(planes, layer)
      local whole = nn.Concat(2)
      for first = 1, planes + 1, planes do whole:add(names.chain(nn.Narrow(2, first, planes), layer:clone())) end
      return whole
   end
   return setfenv(assert(loadstring('return ' .. source)), names)()
end

-- The parameters of `layer` or their gradients, all weights before all biases.
local function flat(layer, which)
   local lists, ordered = {layer:parameters()}, {}
   for parity = 1, 2 do
      for i = parity, #(lists[which] or {}), 2 do ordered[#ordered + 1] = lists[which][i] end
   end
   return ordered[1] and nn.Module.flatten(ordered) or torch.Tensor()
end

local function pass(layer, input, gradOutput, typeName)
   input, gradOutput = input:clone():type(typeName), gradOutput:clone():type(typeName)
   local output = layer:forward(input):clone()
   return {output, layer:backward(input, gradOutput, 0.5), flat(layer, 2)}
end

local PICTURES, VOLUMES = 'R(2, 4, 5, 6)', 'R(2, 2, 4, 5, 3)'

-- A cudnn layer, its input, and what does the same in nn if that is not the same constructor.
local ROWS = {
   {'SpatialConvolution(4, 3, 3, 2, 1, 2, 1)', 'R(4, 5, 6)', 'nn.SpatialConvolution(4, 3, 3, 2, 1, 2, 1, 0)'},
   {'SpatialConvolution(4, 6, 3, 3, 1, 1, 1, 1, 2)', PICTURES,
      'halves(2, nn.SpatialConvolution(2, 3, 3, 3, 1, 1, 1, 1))'},
   {'SpatialDilatedConvolution(4, 2, 2, 2, 1, 1, 0, 1, 2, 3, 2)', PICTURES,
      'halves(2, nn.SpatialDilatedConvolution(2, 1, 2, 2, 1, 1, 0, 1, 2, 3))'},
   {'SpatialFullConvolution(4, 6, 3, 2, 2, 2, 1, 0, 1, 0, 2)', PICTURES,
      'halves(2, nn.SpatialFullConvolution(2, 3, 3, 2, 2, 2, 1, 0, 1, 0))'},
   {'VolumetricConvolution(2, 3, 2, 2, 3, 1, 1, 2, 1, 0, 1)', VOLUMES},
   {'VolumetricDilatedConvolution(2, 3, 2, 2, 2, 1, 1, 1, 0, 0, 0, 2, 1, 2)', VOLUMES},
   {'VolumetricFullConvolution(2, 1, 2, 2, 3, 2, 1, 1)', VOLUMES},
   {'TemporalConvolution(3, 2, 2)', 'R(5, 3)'},
   {'TemporalConvolution(3, 2, 3, 2, 1)', 'R(2, 6, 3)',
      'chain(nn.Padding(2, -1), nn.Padding(2, 1), nn.TemporalConvolution(3, 2, 3, 2))'},
   {'SpatialMaxPooling(3, 2, 2, 2, 1, 0):ceil()', PICTURES},
   {'SpatialAveragePooling(2, 2)', PICTURES, 'nn.SpatialAveragePooling(2, 2, 2, 2)'},
   {'SpatialAveragePooling(3, 3, 1, 1, 1, 1)', PICTURES,
      'chain(nn.SpatialZeroPadding(1, 1, 1, 1), nn.SpatialAveragePooling(3, 3))'},
   {'VolumetricMaxPooling(2, 2, 2)', VOLUMES},
   {'VolumetricAveragePooling(3, 2, 2, 1, 2, 2, 1)', VOLUMES,
      'chain(nn.Padding(3, -1), nn.Padding(3, 1), nn.VolumetricAveragePooling(3, 2, 2, 1, 2, 2))'},
   {'ReLU()', 'R(3, 4)'}, {'ReLU(true)', PICTURES},
   {'Tanh()', 'R(3, 4)'}, {'Tanh(true)', PICTURES}, {'Sigmoid()', 'R(3, 4)'}, {'Sigmoid(true)', PICTURES},
   {'ClippedReLU(0.5)', 'R(3, 4)', 'nn.Clamp(0, 0.5)'}, {'ClippedReLU(0.5, true)', PICTURES, 'nn.Clamp(0, 0.5)'},
   {'SoftMax()', 'R(3, 4)'}, {'LogSoftMax()', 'R(4)'},
   {'SoftMax(true)', PICTURES, 'chain(nn.View(2, -1), nn.SoftMax(), nn.View(2, 4, 5, 6))'},
   {'LogSoftMax()', 'R(2, 3, 4)', 'chain(nn.View(-1), nn.LogSoftMax(), nn.View(2, 3, 4))'},
   {'SpatialSoftMax()', PICTURES}, {'SpatialLogSoftMax()', 'R(3, 2, 4)'},
   {'VolumetricSoftMax()', VOLUMES, 'chain(nn.View(2, 2, 1, -1), nn.SoftMax(), nn.View(2, 2, 4, 5, 3))'},
   {'VolumetricLogSoftMax()', 'R(3, 2, 2, 4)', 'chain(nn.View(3, 1, -1), nn.LogSoftMax(), nn.View(3, 2, 2, 4))'},
   {'BatchNormalization(4, 1e-3)', 'R(6, 4)'}, {'SpatialBatchNormalization(4)', PICTURES},
   {'VolumetricBatchNormalization(2, nil, 0.3)', VOLUMES},
   {'SpatialCrossMapLRN(nil, 2)', PICTURES, 'nn.SpatialCrossMapLRN(5, 2)'},
   {'SpatialDivisiveNormalization(1, 3)', PICTURES, 'nn.SpatialCrossMapLRN(1, 3, 0.75, 2)'},
}

for _, row in ipairs(ROWS) do
   t.test(row[1] .. ' does as nn does, in each type and after saving', function()
      local reference, input = evaluate(row[3] or 'nn.' .. row[1]), evaluate(row[2])
      input = input:cudaHalf():double() -- or rounding could choose another maximum
      local parameters, gradOutput = flat(reference, 1), random(reference:forward(input:clone()):size())
      local want = pass(reference, input, gradOutput, 'torch.DoubleTensor')
      for typeName, tolerance in pairs{CudaTensor = 2e-5, CudaDoubleTensor = 1e-11, CudaHalfTensor = 5e-2} do
         local layer = evaluate('cudnn.' .. row[1])
         flat(layer, 1):copy(parameters)
         layer = torch.deserialize(torch.serialize(layer:type('torch.' .. typeName))):clearState()
         closeAll(pass(layer, input, gradOutput, 'torch.' .. typeName), want, tolerance)
      end
   end)
end

t.test('every class has a row', function()
   local covered = {}
   for _, row in ipairs(ROWS) do covered[row[1]:match('^%w+')] = true end
   for name in pairs(cudnn) do
      local class = torch.factory('cudnn.' .. name)
      assert(covered[name] or not class or name:find('Criterion') or torch.isTypeOf(class(), 'cudnn.RNN'), name)
   end
end)

t.test('divisive normalisation takes the mean square around each pixel', function()
   local output = cudnn.SpatialDivisiveNormalization(3, 9, 1, 1):cuda():forward(torch.ones(1, 2, 3):cuda())
   t.close(output, {{{1 / 5, 1 / 7, 1 / 5}, {1 / 5, 1 / 7, 1 / 5}}}, 1e-6)
end)

t.test('in place, a layer overwrites its input', function()
   for _, name in ipairs{'ReLU', 'Tanh', 'Sigmoid'} do
      local x = random(5):cuda()
      local want = nn[name]():cuda():forward(x)
      cudnn[name](true):cuda():forward(x)
      t.close(x, want)
   end
end)

t.test('a convolution starts with the weights that nn draws, and takes its settings in a chain', function()
   local want = nn.SpatialConvolution(2, 3, 3, 3).weight
   torch.manualSeed(1)
   local layer = cudnn.SpatialConvolution(2, 3, 3, 3)
   t.close(layer.weight, want)
   t.equal(tostring(layer:fastest():setMode(1, 1, 1):resetMode():noBias()),
           'cudnn.SpatialConvolution(2 -> 3, 3x3) without bias')
   t.raises(function() cudnn.SpatialConvolution(4, 6, 1, 1, 1, 1, 0, 0, 3) end, '4 and 6 planes into 3 groups')
end)

t.test("batch norm adds to its parameters' gradients in updateGradInput, so layers may share gradInput", function()
   local x, gradOutput = random(4, 2, 3, 3):cuda(), random(4, 2, 3, 3):cuda()
   local function model(package)
      torch.manualSeed(1)
      return nn.Sequential():add(nn.SpatialConvolution(2, 2, 1, 1)):add(package.SpatialBatchNormalization(2))
         :add(nn.SpatialConvolution(2, 2, 1, 1)):cuda()
   end
   local plain, sharing, descending = model(nn), model(cudnn), model(cudnn)
   sharing:get(1).gradInput = sharing:get(3).gradInput
   for _, net in ipairs{plain, sharing, descending} do net:forward(x) end
   plain:backward(x, gradOutput)
   sharing:updateGradInput(x, gradOutput)
   sharing:accGradParameters(x, gradOutput)
   descending:backwardUpdate(x, gradOutput, 0.5)
   local want = plain:get(2)
   t.close(sharing:get(2).gradWeight, want.gradWeight, 1e-5)
   t.close(sharing:get(2).gradBias, want.gradBias, 1e-5)
   t.close(descending:get(2).weight, want.weight - want.gradWeight * 0.5, 1e-5)
end)

t.test('batch norm keeps floats among halves', function()
   local layer = nn.Sequential():add(cudnn.SpatialBatchNormalization(2)):cudaHalf():get(1)
   t.equal(layer:forward(random(2, 2, 3, 3):cudaHalf()):type(), 'torch.CudaHalfTensor')
   for _, field in ipairs{'weight', 'gradBias', 'running_var'} do t.equal(layer[field]:type(), 'torch.CudaTensor') end
end)

for name, size in pairs{Spatial = {2, 3, 4, 5}, Volumetric = {2, 3, 2, 4, 5}} do
   t.test(name .. 'CrossEntropyCriterion is the cross entropy at each place', function()
      local weights, input = torch.rand(3), random(unpack(size))
      local target = input:select(2, 1):clone():random(3)
      local function rows(x) return x:view(2, 3, -1):transpose(2, 3):contiguous():view(-1, 3) end
      local criterion = cudnn[name .. 'CrossEntropyCriterion'](weights):cuda()
      local reference = nn.CrossEntropyCriterion(weights)
      t.close(criterion:forward(input:cuda(), target:cuda()), reference:forward(rows(input), target:view(-1)), 1e-6)
      t.close(rows(criterion:backward(input:cuda(), target:cuda())), reference:backward(rows(input), target:view(-1)),
              1e-6)
      t.raises(function() criterion:forward(input:cuda(), target:transpose(2, 3):cuda()) end, 'size')
   end)
end

local function classesOf(net)
   local names = {}
   for i, layer in ipairs(net:listModules()) do names[i] = torch.type(layer) end
   return table.concat(names, ' ', 2)
end

t.test('convert works in place, both ways, before and after the move, and keeps results and tensors', function()
   local input, gradOutput = random(2, 2, 6, 6), random(2, 3, 3, 3)
   for _, early in ipairs{true, false} do
      local net = evaluate([[chain(nn.SpatialConvolutionMM(2, 3, 3, 3, 1, 1, 1), nn.SpatialBatchNormalization(3),
         nn.ReLU(true), nn.SpatialAveragePooling(3, 3, 2, 2, 1, 1):setCountExcludePad(), nn.Tanh(), nn.LogSoftMax())]])
      local want = pass(net:clone(), input, gradOutput, 'torch.DoubleTensor')
      if not early then net:cuda() end
      local weight = net:get(1).weight
      t.equal(cudnn.convert(net, cudnn, function(layer) return torch.type(layer) == 'nn.Tanh' end), net)
      assert(rawequal(net:get(1).weight, weight))
      t.equal(classesOf(net), 'cudnn.SpatialConvolution cudnn.SpatialBatchNormalization cudnn.ReLU '
         .. 'cudnn.SpatialAveragePooling nn.Tanh cudnn.LogSoftMax')
      closeAll(pass(net:cuda(), input, gradOutput, 'torch.CudaTensor'), want, 2e-5)
      t.equal(classesOf(cudnn.convert(net, nn)):find('cudnn'), nil)
      net:zeroGradParameters()
      closeAll(pass(net:float(), input, gradOutput, 'torch.FloatTensor'), want, 2e-5)
   end
   t.raises(function() cudnn.convert(nn.Tanh()) end, 'expected cudnn or nn')
end)

t.test("convert reaches into graphs and data-parallel copies, and completes cudnn's own layers", function()
   local node = cudnn.SpatialAveragePooling(3, 3, 1, 1, 1, 1)()
   local graph = nn.gModule({node}, {cudnn.ReLU()(cudnn.SpatialConvolution(2, 2, 1, 1, 1, 1, 0, 0, 2)(node))}):cuda()
   local parallel, input = nn.DataParallelTable(1):add(graph, {1, 1}), random(2, 2, 3, 3):cuda()
   local want = parallel:forward(input):clone()
   cudnn.convert(parallel, nn)
   t.close(parallel:forward(input), want)
   t.equal(parallel.impl:exec(classesOf)[2], 'nn.SpatialAveragePooling nn.SpatialConvolution nn.ReLU')
end)

t.test('after convert, unpooling follows the new pooling layer', function()
   local pooling, input = nn.SpatialMaxPooling(2, 2), random(2, 4, 6)
   local net = models.chain(pooling, nn.SpatialMaxUnpooling(pooling))
   local want = net:clone():forward(input)
   t.close(cudnn.convert(net, cudnn):cuda():forward(input:cuda()), want, 1e-6)
end)

t.test("a layer works with nn's fields under its metatable", function()
   for _, row in ipairs(ROWS) do
      if not row[3] and not row[1]:find('Temporal') then
         local layer, input = evaluate('nn.' .. row[1]):cuda(), evaluate(row[2]):cuda()
         local want = layer:clone():forward(input:clone())
         t.close(torch.setmetatable(layer, 'cudnn.' .. row[1]:match('^%w+')):forward(input), want)
      end
   end
end)

t.test('a saved model runs where only nn is loaded', function()
   local cases, path = {}, t.temporary('cases.t7')
   for i, row in ipairs{{'BLSTM(3, 2, 2)', 'R(4, 2, 3)'}, unpack(ROWS)} do
      local layer, input = evaluate('cudnn.' .. row[1]):cuda(), evaluate(row[2]):cuda()
      layer.threshold, layer.val = nil, nil -- as cudnn.torch saved ReLU
      cases[i] = {name = row[1], layer = layer, input = input:clone(), output = layer:forward(input):clone()}
   end
   torch.save(path, cases)
   t.contains(t.shell(t.interpreter() .. ' -e ' .. t.quote(([[require 'nn'
      local cases = torch.load(%q)
      for _, case in ipairs(cases) do
         assert(case.layer:float():forward(case.input):dist(case.output) < 1e-4, case.name)
      end
      print(torch.type(cases[1].layer), torch.type(cases[2].layer), cudnn, cutorch)]]):format(path))),
      'cudnn.BLSTM\tnn.SpatialConvolution\tnil\tnil')
end)

t.test('the functional forms do as the layers do', function()
   local F, handle, input = cudnn.functional, cudnn.getHandle(), random(2, 3, 5, 6):cuda()
   local function check(layer, forward, backward)
      local gradOutput = random(layer:cuda():forward(input):size()):cuda()
      local output, gradInput = gradOutput:clone(), input:clone()
      forward(output)
      backward(output, gradOutput, gradInput)
      closeAll({output, gradInput}, {layer.output, layer:backward(input, gradOutput, 0.5)}, 1e-5)
      return gradOutput
   end
   for name, row in pairs{
      ReLU = {'ReLU()'}, Tanh = {'Tanh()'}, Sigmoid = {'Sigmoid()'}, SoftMax = {'SoftMax()'},
      LogSoftMax = {'LogSoftMax()'},
      MaxPooling2D = {'SpatialMaxPooling(3, 2, 2, 1, 1, 0):ceil()', 2, 3, 1, 2, 0, 1, true},
      AveragePooling2D = {'SpatialAveragePooling(3, 2, 2, 1, 1, 0)', 2, 3, 1, 2, 0, 1},
   } do
      check(evaluate('cudnn.' .. row[1]),
            function(y) F[name .. '_updateOutput'](handle, input, y, unpack(row, 2)) end,
            function(y, dy, dx) F[name .. '_updateGradInput'](handle, input, y, dy, dx, unpack(row, 2)) end)
   end
   local layer = cudnn.SpatialConvolution(3, 2, 3, 2, 2, 1, 1, 0)
   local gradOutput = check(layer, function(y)
      F.Convolution2D_updateOutput(handle, input, layer.weight, y, 1, 2, 0, 1)
      F.bias2D_updateOutput(handle, layer.bias, y)
   end, function(y, dy, dx) F.Convolution2D_updateGradInput(handle, input, layer.weight, y, dy, dx, 1, 2, 0, 1) end)
   local gradWeight, gradBias = layer.weight:clone():fill(1), layer.bias:clone():fill(0 / 0)
   F.Convolution2D_accGradParameters(handle, input, gradWeight, gradOutput, 1, 2, 0, 1, 0.5, 3)
   F.bias2D_accGradParameters(handle, gradOutput, gradBias, 0.5, 0)
   closeAll({gradWeight, gradBias}, {layer.gradWeight + 3, layer.gradBias}, 1e-5)
end)
