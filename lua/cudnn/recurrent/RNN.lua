--- Stacks of recurrent layers over `time x batch x inputSize`, `batch x time x inputSize` or packed sequences.
-- States are `(numLayers * directions) x batch x hiddenSize`. Scripts may set `hiddenInput`, `cellInput`,
-- `gradHiddenOutput` and `gradCellOutput`, which count as zeros while they are nil, and read their four counterparts.
local define = require 'cudnn.layers.define'
local layout = require 'cudnn.recurrent.layout'
local passes = require 'cudnn.recurrent.passes'
local refuse = require 'nn.support.refuse'
local utils = require 'nn.utils'
local weighted = require 'nn.support.weighted'

local RNN, parent = define('RNN', 'nn.Module', require 'cudnn.recurrent.packing')
for name, member in pairs(require('cudnn.recurrent.descriptors').members) do RNN[name] = member end

local function construct(self, mode, directions, inputSize, hiddenSize, numLayers, batchFirst, dropout, rememberStates)
   parent.__init(self)
   weighted.checkSizes(self, inputSize, hiddenSize, numLayers)
   self.inputSize, self.hiddenSize, self.numLayers = inputSize, hiddenSize, numLayers
   self.mode, self.inputMode, self.datatype = mode, 'CUDNN_LINEAR_INPUT', 'CUDNN_DATA_FLOAT'
   self.numDirections = directions
   self.bidirectional = directions == 2 and 'CUDNN_BIDIRECTIONAL' or 'CUDNN_UNIDIRECTIONAL'
   self.batchFirst, self.dropout, self.rememberStates = batchFirst or false, dropout or 0, rememberStates or false
   self.seqLength, self.miniBatch, self.seed = 1, 1, 0x01234567
   self.train, self.sync, self.inputPacked = true, true, false
   for field in ('weight gradWeight hiddenOutput cellOutput gradHiddenInput gradCellInput reserve'):gmatch('%S+') do
      self[field] = torch.Tensor()
   end
   parent.type(self, 'torch.CudaTensor')
   self:reset()
end

function RNN:__init(...) construct(self, 'CUDNN_RNN_RELU', 1, ...) end

for name, row in pairs{
   RNNReLU = {'CUDNN_RNN_RELU', 1}, RNNTanh = {'CUDNN_RNN_TANH', 1},
   LSTM = {'CUDNN_LSTM', 1}, BLSTM = {'CUDNN_LSTM', 2}, GRU = {'CUDNN_GRU', 1}, BGRU = {'CUDNN_GRU', 2},
} do
   define(name, 'cudnn.RNN').__init = function(self, ...) construct(self, row[1], row[2], ...) end
end

-- Parameters and settings

--- Sizes the parameters for the present settings, and draws them uniformly within `bound`.
function RNN:reset(bound)
   bound = bound or 1 / math.sqrt(self.hiddenSize)
   self.weight:resize(layout.size(self)):uniform(-bound, bound)
   self.gradWeight:resizeAs(self.weight):zero()
end

-- For each unit, flat views of its blocks: those for the input, and then those for the hidden state.
local function blocks(self, ...)
   local units, gates = {}, layout.cell(self).gates
   for layer = 1, self.numLayers do
      for direction = 1, layout.directions(self) do
         local unit, list = layout.unit(self, self.weight, layer, direction), {}
         for _, name in ipairs{...} do
            local stacked = unit[name] and unit[name]:view(gates, -1)
            for gate = 1, gates do list[#list + 1] = stacked and stacked[gate] or self.weight.new() end
         end
         units[#units + 1] = list
      end
   end
   return units
end

function RNN:weights() return blocks(self, 'input', 'hidden') end
function RNN:biases() return blocks(self, 'inputBias', 'hiddenBias') end

function RNN:resetStates()
   self.hiddenInput, self.cellInput, self.gradHiddenOutput, self.gradCellOutput = nil, nil, nil, nil
   self.hiddenOutput:zero()
   self.cellOutput:zero()
end

-- These are only recorded: nothing here needs to synchronise, and cuDNN's standard algorithm serves every size.
function RNN:setSync(sync) self.sync = sync ~= false end
function RNN:setPersist(persistent) self.persistent = persistent ~= false end

-- Scripts call these after they change a setting. Every pass reads the settings afresh.
for ending, kinds in pairs{Descriptor = 'Dropout RNN Weight Input Output', Descriptors = 'IO Hidden Cell'} do
   for kind in kinds:gmatch('%S+') do RNN['reset' .. kind .. ending] = RNN.clearDesc end
end

function RNN:clearState()
   passes.forget(self)
   return parent.clearState(utils.clear(self, 'noise', 'reserve', 'dropoutStates', '_input', '_gradOutput'))
end

-- Sequences

-- The packed rows of an input or of a gradient, which is `width` wide.
local function rowsOf(self, what, sequences, width)
   local rank = self.inputPacked and 2 or 3
   if not torch.isTensor(sequences) or sequences:dim() ~= rank or sequences:size(rank) ~= width then
      refuse(self, 'expected %s to have %d dimensions, the last of %d, got %s', what, rank, width, sequences)
   elseif sequences:type() ~= self.weight:type() then
      refuse(self, 'expected %s to be a %s, got a %s', what, self.weight:type(), sequences:type())
   end
   if self.batchFirst and not self.inputPacked then sequences = sequences:transpose(1, 2) end
   return sequences:contiguous():view(-1, width)
end

-- The input's rows, and how many of them each step has.
local function inputRows(self, input)
   self.inputPacked = type(input) == 'table'
   local rows, steps = rowsOf(self, 'the input', self.inputPacked and input[1] or input, self.inputSize), {}
   if not self.inputPacked then
      local time = self.batchFirst and 2 or 1
      for step = 1, input:size(time) do steps[step] = input:size(3 - time) end
      return rows, steps
   end
   local total = 0
   for step, count in ipairs(input[2] or {}) do
      if count < 1 or count > (steps[step - 1] or count) then
         refuse(self, 'expected batch sizes in decreasing order')
      end
      steps[step], total = count, total + count
   end
   if total ~= rows:size(1) then refuse(self, 'the batch sizes add up to %d, for %d rows', total, rows:size(1)) end
   return rows, steps
end

-- Gives `result` these rows, in the form that the input had.
local function publish(self, result, rows)
   if self.inputPacked then return result:resizeAs(rows):copy(rows) end
   result:resize(rows:nElement()):copy(rows):resize(self.seqLength, self.miniBatch, rows:size(2))
   return self.batchFirst and result:set(result:transpose(1, 2)) or result
end

-- States

local function publishState(self, field, state)
   self[field] = (self[field] or state.new()):resizeAs(state):copy(state)
end

local function carryStates(self)
   local fits = self.hiddenOutput:isSize(passes.stateSize(self))
   self.hiddenInput = fits and self.hiddenOutput:clone() or nil
   self.cellInput = fits and self.cellOutput:isSameSizeAs(self.hiddenOutput) and self.cellOutput:clone() or nil
end

-- Passes

-- `noise[i]` multiplies the output of layer i.
local function drawNoise(self, rows)
   local rate = self.dropout or 0
   if rate < 0 or rate > 1 then refuse(self, 'expected a dropout from 0 to 1, got %s', rate) end
   local noise = {}
   for i = 1, (self.train ~= false and rate > 0) and self.numLayers - 1 or 0 do
      noise[i] = self.noise and self.noise[i] or rows.new()
      noise[i]:resize(rows:size(1), self.hiddenSize * layout.directions(self)):bernoulli(1 - rate)
      if rate < 1 then noise[i]:div(1 - rate) end
   end
   self.noise = noise[1] and noise or nil
end

-- The rows of an input that is sized as the last one was.
local function sameInput(self, input)
   local rows, steps = inputRows(self, input)
   if #steps ~= self.seqLength or steps[1] ~= self.miniBatch then
      refuse(self, 'forward had %d steps of %d, not %d of %d', self.seqLength, self.miniBatch, #steps, steps[1])
   end
   return rows, steps
end

local function backward(self, input, gradOutput)
   local rows, steps = sameInput(self, input)
   local gradient = rowsOf(self, 'gradOutput', gradOutput, self.hiddenSize * layout.directions(self))
   if gradient:size(1) ~= rows:size(1) or not self.inputPacked and gradOutput:size(1) ~= input:size(1) then
      refuse(self, 'expected gradOutput to be sized as the output, got %s', gradOutput)
   end
   return passes.backward(self, rows, steps, gradient)
end

function RNN:updateOutput(input)
   local rows, steps = inputRows(self, input)
   self.seqLength, self.miniBatch = #steps, steps[1]
   if self.rememberStates then carryStates(self) end
   drawNoise(self, rows)
   local pass = passes.forward(self, rows, steps, self.train ~= false)
   publishState(self, 'hiddenOutput', pass.hy)
   publishState(self, 'cellOutput', pass.cy)
   return publish(self, self.output, pass[#pass].y)
end

function RNN:updateGradInput(input, gradOutput)
   local pass = backward(self, input, gradOutput)
   publishState(self, 'gradHiddenInput', pass.dhx)
   publishState(self, 'gradCellInput', pass.dcx)
   return self.gradInput and publish(self, self.gradInput, pass[1].dx)
end

function RNN:accGradParameters(input, gradOutput, scale)
   if not self.gradWeight or scale == 0 then return end
   local pass = passes.finished(self) or backward(self, input, gradOutput)
   pass[1].x = sameInput(self, input)
   passes.accumulate(self, pass, scale or 1)
end

function RNN:type(typeName, cache)
   if typeName then passes.forget(self) end
   return parent.type(self, typeName, cache)
end
