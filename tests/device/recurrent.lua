--- cudnn's recurrent layers: on the CPU against their equations and finite differences, and on Cuda against the CPU.
local t = ...
require 'cudnn'

local INPUTS, HIDDEN, STEPS, BATCH = 4, 3, 4, 3
local STATES = {'hiddenInput', 'cellInput', 'gradHiddenOutput', 'gradCellOutput'}

local models = require 'lib.models'
local closeAll, random = models.closeAll, models.random

-- `gate(i)` gives the two biased products of gate i.
local EQUATIONS = {
   CUDNN_RNN_RELU = function(gate) return torch.add(gate(1)):cmax(0) end,
   CUDNN_RNN_TANH = function(gate) return torch.add(gate(1)):tanh() end,
   CUDNN_LSTM = function(gate, _, c)
      local function sigmoid(i) return torch.add(gate(i)):sigmoid() end
      c = sigmoid(2):cmul(c):addcmul(sigmoid(1), torch.add(gate(3)):tanh())
      return sigmoid(4):cmul(torch.tanh(c)), c
   end,
   CUDNN_GRU = function(gate, h)
      local r, z, x, recurrent = torch.add(gate(1)):sigmoid(), torch.add(gate(2)):sigmoid(), gate(3)
      return torch.cmul(z, h):addcmul(1 - z, x:addcmul(r, recurrent):tanh())
   end,
}

-- One sequence, a vector at a time: its outputs, and its last states.
local function byEquations(rnn, sequence, index)
   local weights, biases, hidden, cell = rnn:weights(), rnn:biases(), {}, {}
   for layer = 1, rnn.numLayers do
      local length = sequence:size(1)
      local output = torch.Tensor(length, rnn.numDirections, HIDDEN)
      for direction = 1, rnn.numDirections do
         local unit = (layer - 1) * rnn.numDirections + direction
         local h, c = rnn.hiddenInput[unit][index], rnn.cellInput[unit][index]
         local function product(block, x)
            local matrix = weights[unit][block]
            return (matrix:dim() > 0 and matrix:view(HIDDEN, -1) * x or x) + biases[unit][block]
         end
         for i = 1, length do
            local step = direction == 1 and i or length + 1 - i
            local function gate(k) return product(k, sequence[step]), product(k + #weights[unit] / 2, h) end
            h, c = EQUATIONS[rnn.mode](gate, h, c)
            output[step][direction] = h
         end
         hidden[unit], cell[unit] = h:view(1, -1), c and c:view(1, -1) or torch.zeros(1, HIDDEN)
      end
      sequence = output:view(length, -1)
      if rnn.noise and rnn.noise[layer] then sequence:cmul(rnn.noise[layer]:view(STEPS, BATCH, -1):select(2, index)) end
   end
   return sequence, torch.cat(hidden, 1), torch.cat(cell, 1)
end

-- A layer of doubles with every state set, an input and a gradOutput.
local function setUp(row)
   cutorch.manualSeedAll(1)
   local rnn = cudnn[row[1]](row.skip and HIDDEN or INPUTS, HIDDEN, row.layers or 2, row.batchFirst, row.dropout)
   if row.skip then rnn.inputMode = 'CUDNN_SKIP_INPUT' end
   rnn:double():reset(0.8)
   for _, field in ipairs(STATES) do rnn[field] = random(rnn.numLayers * rnn.numDirections, BATCH, HIDDEN) end
   local input = random(STEPS, BATCH, rnn.inputSize)
   if row.batchFirst then input = input:transpose(1, 2):contiguous() end
   if row.lengths then input = rnn:packPaddedSequence(input, row.lengths) end
   return rnn, input, random(rnn:forward(input):size())
end

local function rowsOf(input) return type(input) == 'table' and input[1] or input end

local function cast(input, typeName)
   return type(input) == 'table' and {input[1]:type(typeName), input[2]} or input:type(typeName)
end

local function gradients(rnn) return {rnn.gradInput, rnn.gradHiddenInput, rnn.gradCellInput, rnn.gradWeight} end

local CHECKS = {}

CHECKS['follows its equations'] = function(row, rnn, input)
   local output = rnn.output
   if row.lengths then input, output = rnn:padPackedSequence(input), rnn:padPackedSequence{output, input[2]} end
   for i = 1, BATCH do
      local length = row.lengths and row.lengths[i] or STEPS
      local function sequence(x) return x:select(row.batchFirst and 1 or 2, i):sub(1, length) end
      local got = {sequence(output), rnn.hiddenOutput:select(2, i), rnn.cellOutput:select(2, i)}
      closeAll(got, {byEquations(rnn, sequence(input), i)}, 1e-12)
   end
end

CHECKS['matches finite differences'] = function(_, rnn, input, gradOutput)
   local function objective()
      torch.manualSeed(2)
      return rnn:forward(input):dot(gradOutput)
         + rnn.hiddenOutput:dot(rnn.gradHiddenOutput) + rnn.cellOutput:dot(rnn.gradCellOutput)
   end
   objective()
   rnn:backward(input, gradOutput)
   for i, variable in ipairs{rowsOf(input), rnn.hiddenInput, rnn.cellInput, rnn.weight} do
      local direction = random(variable:size())
      local above = variable:add(1e-6, direction) and objective()
      local below = variable:add(-2e-6, direction) and objective()
      variable:add(1e-6, direction)
      t.close(gradients(rnn)[i]:dot(direction), (above - below) / 2e-6, 1e-7)
   end
end

-- The copy keeps the dropout of the last forward pass.
for typeName, tolerance in pairs{CudaTensor = 2e-5, CudaDoubleTensor = 1e-12, CudaHalfTensor = 4e-2} do
   CHECKS['gives the same as a ' .. typeName] = function(row, rnn, input, gradOutput)
      local twin = rnn:clone():type('torch.' .. typeName)
      local x, dy = cast(input, twin:type()), gradOutput:type(twin:type())
      rnn:backward(input, gradOutput)
      twin:backward(x, dy)
      closeAll(gradients(twin), gradients(rnn), tolerance)
      for _, mode in ipairs{'evaluate', not row.dropout and 'training' or nil} do
         for _, layer in ipairs{rnn, twin} do layer[mode](layer) end
         local want = {rnn:forward(input), rnn.hiddenOutput, rnn.cellOutput}
         closeAll({twin:forward(x), twin.hiddenOutput, twin.cellOutput}, want, tolerance)
      end
   end
end

CHECKS['takes its backward calls in any order, again and again'] = function(_, rnn, input, gradOutput)
   local x, dy = cast(input, 'torch.CudaTensor'), gradOutput:cuda()
   rnn:cuda():forward(x):fill(7) -- as a layer that works in place would
   local once = rnn:clone()
   once:backward(x, dy)
   rnn:accGradParameters(x, dy, 0.5)
   rnn:updateGradInput(x, dy * 3)
   rnn:backward(x, dy, 0.25)
   rnn:accGradParameters(x, dy, 0.25)
   closeAll(gradients(rnn), gradients(once), 1e-5)
end

for _, row in ipairs{
   {'RNNReLU'}, {'RNNTanh', layers = 1}, {'LSTM'}, {'GRU', layers = 3}, {'BLSTM'}, {'BGRU'},
   {'LSTM', batchFirst = true}, {'BLSTM', layers = 3, dropout = 0.4}, {'GRU', dropout = 0.5},
   {'BLSTM', lengths = {4, 2, 1}}, {'BGRU', lengths = {3, 3, 2}}, {'RNNTanh', lengths = {4, 1, 1}},
   {'RNN', skip = true}, {'BLSTM', skip = true}, {'GRU', skip = true},
} do
   local options = {}
   for key in pairs(row) do options[#options + 1] = key ~= 1 and key or nil end
   table.sort(options)
   for name, check in pairs(CHECKS) do
      t.test(('%s(%s) %s'):format(row[1], table.concat(options, ', '), name), function() check(row, setUp(row)) end)
   end
end

t.test('the matrices of all units come first, and then their biases', function()
   local rnn, offset = cudnn.BGRU(5, 3, 2), 1
   for kind, units in ipairs{rnn:weights(), rnn:biases()} do
      t.equal(#units, 4)
      for unit, blocks in ipairs(units) do
         t.equal(#blocks, 6)
         for i, block in ipairs(blocks) do
            t.equal(block:storageOffset(), offset)
            t.equal(block:size(1), kind == 2 and 3 or 3 * (i > 3 and 3 or unit <= 2 and 5 or 6))
            offset = offset + block:size(1)
         end
      end
   end
   t.equal(rnn.weight:size(1), offset - 1)
end)

t.test('rememberStates continues a sequence, until resetStates or another batch size', function()
   local rnn, x = cudnn.LSTM(INPUTS, HIDDEN, 2, false, 0, true), random(6, 2, INPUTS):cuda()
   local whole = rnn:forward(x):clone()
   rnn:resetStates()
   t.close(torch.cat(rnn:forward(x:sub(1, 2)):clone(), rnn:forward(x:sub(3, 6)), 1), whole, 1e-6)
   t.close(rnn:forward(x:narrow(2, 2, 1)), whole:narrow(2, 2, 1), 1e-6)
end)

t.test('after clearState, a backward pass runs the forward one again', function()
   local rnn, x = cudnn.GRU(INPUTS, HIDDEN, 2), random(STEPS, BATCH, INPUTS):cuda()
   local gradOutput = rnn:forward(x * 2):clone()
   local want = rnn:clone():backward(x, gradOutput)
   t.close(rnn:clearState():backward(x, gradOutput), want, 1e-6)
end)

t.test('training repeats bit for bit, within flattened parameters', function()
   local function train(dropout)
      torch.manualSeed(3)
      cutorch.manualSeedAll(3)
      local net = nn.Sequential():add(nn.Mul()):add(cudnn.BLSTM(33, 47, 2, true, dropout)):cuda()
      local parameters, slopes = net:getParameters()
      local x = random(9, 12, 33):cuda()
      for _ = 1, 3 do
         net:zeroGradParameters()
         net:backward(x, net:forward(x))
         parameters:add(-0.01, slopes)
      end
      return parameters
   end
   for _, dropout in ipairs{0, 0.3} do t.close(train(dropout), train(dropout)) end
end)

t.test('a large stack keeps float accuracy at fp32', function()
   local rnn, x = cudnn.LSTM(128, 128, 2), random(6, 32, 128):cuda()
   local exact = rnn:clone():double()
   local want = {exact:forward(x:double()), exact:backward(x:double(), x:double()), exact.gradWeight}
   for i, got in ipairs{rnn:forward(x), rnn:backward(x, x), rnn.gradWeight} do
      t.close(got:double():dist(want[i]) / want[i]:norm(), 0, 1e-5)
   end
end)

for says, body in pairs{
   ['the last of 4, got 2x3x5'] = function(rnn) rnn:forward(torch.CudaTensor(2, 3, 5)) end,
   ['to be a torch.CudaTensor, got a torch.FloatTensor'] = function(rnn, x) rnn:forward(x:float()) end,
   ['hiddenInput to be 1x3x3, got 1x2x3'] = function(rnn, x) rnn.hiddenInput = x.new(1, 2, 3) rnn:forward(x) end,
   ['gradOutput to be sized as the output'] = function(rnn, x) rnn:backward(x, rnn:forward(x):transpose(1, 2)) end,
   ['forward had 2 steps of 3'] = function(rnn, x) rnn:backward(x:sub(1, 1), rnn:forward(x)) end,
   ['call reset'] = function(rnn, x) rnn.mode = 'CUDNN_GRU' rnn:forward(x) end,
   ['unknown mode LSTM'] = function(rnn, x) rnn.mode = 'LSTM' rnn:forward(x) end,
   ['a dropout from 0 to 1'] = function(rnn, x) rnn.dropout = 2 rnn:forward(x) end,
   ['add up to 5, for 6 rows'] = function(rnn, x) rnn:forward{x:view(6, 4), {3, 2}} end,
   ['batch sizes in decreasing order'] = function(rnn, x) rnn:forward{x:view(6, 4), {2, 4}} end,
   ['lengths from 2 down to 1'] = function(rnn, x) rnn:packPaddedSequence(x, {1, 2, 2}) end,
} do
   t.test('a recurrent layer says: ' .. says, function()
      t.raises(function() body(cudnn.LSTM(4, 3, 1), random(2, 3, 4):cuda()) end, says)
   end)
end

t.test("cuDNN's calls locate each block of the parameters, as rnnlib needs", function()
   local hasFfi, ffi = pcall(require, 'ffi')
   if not hasFfi then t.skip('this Lua has no FFI') end
   local rnn = cudnn.BLSTM(3, 4, 2)
   nn.Sequential():add(nn.Linear(2, 2):cuda()):add(rnn):getParameters()
   local function locate(call, unit, block)
      local filter, address = rnn:createFilterDescriptors(1), ffi.new('float *[1]')
      local rank, sizes = ffi.new('int[1]'), ffi.new('int[3]')
      cudnn.errcheck(call, cudnn.getHandle(), rnn.rnnDesc[0], unit, rnn.xDescs[0], rnn.wDesc[0], rnn.weight:data(),
                     block, filter[0], ffi.cast('void **', address))
      cudnn.errcheck('cudnnGetFilterNdDescriptor', filter[0], 3, ffi.new('cudnnDataType_t[1]'),
                     ffi.new('cudnnTensorFormat_t[1]'), rank, sizes)
      return {tonumber(address[0] - rnn.weight:data()), sizes[0] * sizes[1] * sizes[2]}
   end
   t.close(locate('cudnnGetRNNLinLayerMatrixParams', 0, 5), {4 * 12 + 16, 16})
   t.close(locate('cudnnGetRNNLinLayerMatrixParams', 2, 1), {2 * 112 + 32, 32})
   t.close(locate('cudnnGetRNNLinLayerBiasParams', 1, 2), {2 * 112 + 2 * 192 + 32 + 8, 4})
   t.raises(function() locate('cudnnGetRNNLinLayerBiasParams', 4, 0) end, 'no block 0 in layer 4')
   t.raises(function() cudnn.errcheck('cudnnCreate') end, 'cudnnCreate is absent')
   assert(cudnn.SpatialConvolution(1, 1, 1, 1):resetWeightDescriptors().biasDesc)
end)
