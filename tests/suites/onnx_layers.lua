--- Every layer of nn and cudnn is exported, passes ONNX's checker, and gives our numbers in ONNX Runtime: at the size
-- that it was exported with, and at others along each axis that is free.
local t = ...
require 'cudnn'
require 'nngraph'
local evaluate = require('lib.layers').evaluate
local lists = require 'onnx.lists'
local nests = require 'onnx.nests'
local runtime = require 'lib.runtime'

-- Besides the rows of the layer suite.
local ROWS = {
   {'nn.DataParallelTable(1):add(nn.Linear(3, 2):cuda(), {1, 2})', 'R(4, 3):cuda()'},
   {'nn.SpatialMaxPooling(2, 2, 2, 2, 1, 1):ceil()', 'R(2, 2, 5, 6)'},
   {'nn.SpatialAveragePooling(3, 3, 2, 2, 1, 1):ceil():setCountExcludePad()', 'R(2, 2, 6, 7)'},
   {'nn.SpatialAveragePooling(3, 2, 3, 2):ceil()', 'R(2, 2, 5, 7)'},
   {'nn.SpatialDilatedMaxPooling(2, 3, 2, 2, 1, 1, 3, 2):ceil()', 'R(2, 2, 8, 7)'},
   {'nn.SpatialAdaptiveAveragePooling(1, 1)', 'R(2, 3, 5, 4)'},
   {'nn.SpatialAdaptiveMaxPooling(1, 1)', 'R(2, 3, 5, 4)'},
   {'nn.LookupTable(5, 3)', 'L{2, 5, 2}:double()'},
   {'nngraph.JustElement()', '{R(2, 3)}'},
   {'nngraph.JustTable()', 'R(2, 3)'},
   {'(function(x) return nn.gModule({x}, {nn.CAddTable(){x, nn.Linear(3, 3)(x)}, nn.Tanh()(x)}) end)(nn.Identity()())',
    'R(2, 3)'},
}

for source, inputs in pairs{
   ['ReLU(true)'] = 'R(2, 3)', ['Tanh(true)'] = 'R(2, 3)', ['Sigmoid()'] = 'R(2, 3)', ['ClippedReLU(0.5)'] = 'R(2, 3)',
   ['SpatialConvolution(4, 6, 3, 2, 1, 2, 1, 0, 2)'] = 'R(2, 4, 5, 4)',
   ['SpatialDilatedConvolution(2, 4, 2, 2, 1, 1, 1, 1, 2, 2, 2)'] = 'R(2, 2, 5, 4)',
   ['SpatialFullConvolution(4, 2, 3, 3, 2, 2, 1, 1, 1, 0, 2)'] = 'R(2, 4, 3, 2)',
   ['VolumetricConvolution(2, 3, 2, 1, 2)'] = 'R(2, 2, 3, 3, 2)',
   ['VolumetricDilatedConvolution(1, 2, 2, 2, 1, 1, 1, 1, 0, 1, 0, 2, 3, 1)'] = 'R(2, 1, 4, 2, 3)',
   ['VolumetricFullConvolution(2, 1, 2, 3, 1, 2, 2, 1)'] = 'R(2, 2, 1, 2, 2)',
   ['TemporalConvolution(3, 2, 3, 2, 1)'] = 'R(2, 5, 3)',
   ['SpatialMaxPooling(3, 3, 2, 2):ceil()'] = 'R(2, 2, 6, 5)', ['VolumetricMaxPooling(2, 2, 2)'] = 'R(2, 1, 4, 2, 5)',
   ['SpatialAveragePooling(3, 3, 2, 2, 1, 1)'] = 'R(2, 2, 6, 5)',
   ['VolumetricAveragePooling(2, 2, 2)'] = 'R(2, 1, 4, 2, 5)',
   ['BatchNormalization(3)'] = 'R(2, 3)', ['SpatialBatchNormalization(2)'] = 'R(2, 2, 3, 2)',
   ['VolumetricBatchNormalization(2)'] = 'R(2, 2, 1, 3, 2)',
   ['SpatialCrossMapLRN(3, 0.5)'] = 'R(2, 4, 2, 3)', ['SpatialDivisiveNormalization(3, 0.5)'] = 'R(2, 2, 4, 3)',
   ['SoftMax()'] = 'R(2, 3, 2, 2)', ['LogSoftMax()'] = 'R(2, 3)', ['SpatialSoftMax()'] = 'R(2, 3, 2, 2)',
   ['SpatialLogSoftMax()'] = 'R(3, 2, 2)', ['VolumetricSoftMax()'] = 'R(2, 3, 2, 2, 2)',
   ['VolumetricLogSoftMax()'] = 'R(2, 3, 2, 1, 2)',
   ['RNN(3, 4, 1)'] = 'R(5, 2, 3)', ['RNNReLU(3, 4, 2, true)'] = 'R(2, 5, 3)', ['RNNTanh(3, 4, 2)'] = 'R(5, 2, 3)',
   ['LSTM(3, 4, 2, false, 0.5)'] = 'R(5, 2, 3)', ['BLSTM(3, 4, 2, true)'] = 'R(2, 5, 3)',
   ['GRU(3, 4, 2)'] = 'R(5, 1, 3)', ['BGRU(3, 4, 2)'] = 'R(5, 2, 3)',
} do
   ROWS[#ROWS + 1] = {('cudnn.%s:cuda()'):format(source), inputs .. ':cuda()'}
end

for _, row in ipairs(require('lib.layers').rows) do ROWS[#ROWS + 1] = {'nn.' .. row[1], unpack(row, 2)} end

-- The classes that have no export, and why. Criteria have none either: a loss is no part of inference.
local NO_EXPORT = {
   ['nn.Module'] = 'it computes nothing', ['nn.Container'] = 'it computes nothing',
   ['nn.CriterionTable'] = 'it is a loss', ['nn.ModuleFromCriterion'] = 'it is a loss',
}

-- The rows that take a larger first dimension with the same rank of output, and still have it fixed; and why.
local FIXED = {
   SpatialConvolutionMap = 'these are planes', SpatialFullConvolutionMap = 'these are planes',
   MixtureTable = 'these are experts, which it adds one by one',
   SpatialFractionalMaxPooling = 'its regions are drawn for one size',
   VolumetricFractionalMaxPooling = 'its regions are drawn for one size',
}

local function clone(x) return x:clone() end

-- Other elements, with `size` along `dim` wherever the input has the size of its leaf `first`. Indices repeat.
local function resized(input, first, dim, size)
   local before = nests.leaves(input)[first]:size(dim)
   return nests.map(input, function(x)
      if x:dim() < dim or x:size(dim) ~= before then return x:clone() end
      x = x:index(dim, torch.LongTensor(size):random(before))
      local isWhole = x:double():equal(x:double():floor())
      return isWhole and x or x:cmul(x:clone():uniform(0.5, 1))
   end)
end

local function ranks(layer, input)
   local finished, output = pcall(layer.forward, layer, nests.map(input, clone))
   return finished and table.concat(lists.map(nests.leaves(output), function(y) return y:dim() end), ' ')
end

local function check(layer, input)
   -- A pass in training gives batch norm some statistics, and fractional pooling its regions.
   layer:forward(nests.map(input, clone))
   if torch.type(layer) == 'nn.IndexLinear' then layer.weight:uniform(0.1, 1) end
   local summary, path = runtime.check(t, layer, input)
   local isTried = {}
   for leaf, entry in ipairs(summary.inputs) do
      for dim, name in ipairs(entry.sizes) do
         local size = nests.leaves(input)[leaf]:size(dim)
         local isNew = type(name) == 'string' and not isTried[name]
         for _, other in ipairs(isNew and {size + 3, 2 * size, 6 * size + 7} or {}) do
            local larger = resized(input, leaf, dim, other)
            local isFlat = runtime.keepsBatch(summary) and nests.leaves(larger)[1]:size(1) == 1
            if ranks(layer, larger) then runtime.compare(t, path, layer, larger, nil, isFlat) end
         end
         isTried[name] = true
      end
   end
   local size = summary.inputs[1].sizes[1]
   if type(size) == 'number' and not FIXED[torch.type(layer):match('%w+$')] then
      local given = ranks(layer, input)
      assert(ranks(layer, resized(input, 1, 1, size + 3)) ~= given, table.concat(summary.notes, '\n'))
   end
end

t.test('nn.PrintSize() is left out of the graph', function()
   runtime.need(t)
   local path, x = t.temporary('model.onnx'), torch.Tensor{1, 2}
   require('onnx').export(nn.PrintSize(), x, path)
   t.close(runtime.run(t, path, x)[1], x)
end)

local covered = {['nn.PrintSize'] = true}
for _, row in ipairs(ROWS) do
   local name = row[1]:match('^%w+%.%w+') or 'nn.gModule'
   covered[name] = true
   for i = 2, (NO_EXPORT[name] or torch.isTypeOf(torch.factory(name)(), 'nn.Criterion')) and 1 or #row do
      t.test(('%s on %s'):format(row[1], row[i]), function() check(evaluate(row[1]), evaluate(row[i])) end)
   end
end

t.test('every layer has an export or a reason', function()
   for name, class in pairs(require('torch.class').metatables) do
      local isLayer = name:find('^%l*nn%l*%.') and torch.isTypeOf(setmetatable({}, class), 'nn.Module')
      assert(not isLayer or covered[name] or NO_EXPORT[name], 'no row for ' .. name)
   end
end)
