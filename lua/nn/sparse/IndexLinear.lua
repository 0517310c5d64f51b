--- `nn.SparseLinear` with whole numbers as keys, and a weight of inputs x outputs. The input is `{keys, values}`, as
-- two vectors or two tables of them, or `{keys, values, sizes}` with all samples in the same two vectors.
-- There is no dense gradient: `running` lists the keys of each backward pass, and a row of the gradient for each.
local indices = require 'nn.support.indices'
local kernels = require('nn.THNN').kernels
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local utils = require 'nn.utils'
local weighted = require 'nn.support.weighted'

local IndexLinear, parent = torch.class('nn.IndexLinear', 'nn.Module')

-- The columns in front of the weights of a layer that normalises.
local STATISTICS = 4

--- A key plus `keysOffset` is its row of the weight. The parameters start at zero, unless they are given.
function IndexLinear:__init(inputSize, outputSize, doGradInput, keysOffset, weight, bias, normalize)
   parent.__init(self)
   if not weight then weighted.checkSizes(self, inputSize, outputSize) end
   self.normalize, self.offset = normalize and STATISTICS or 0, (keysOffset or 0) - 1
   self.weight = weight or torch.zeros(inputSize, self.normalize + outputSize)
   self.inputSize, self.outputSize = self.weight:size(1), self.weight:size(2) - self.normalize
   self.bias, self.gradBias = bias or self.weight.new(self.outputSize):zero(), self.weight.new(self.outputSize):zero()
   self.doGradInput, self.weightDecay = doGradInput or false, 0
   self.running = {counter = 1, keys = {}, gradWeight = {}, cumSumSizes = {}}
   self.sizesCache, self.cumSumSizesCache = {}, {}
   for _, buffer in ipairs{'output', 'gradWeight', 'gradWeightBuffer', 'valuesBuffer', 'normalizedValues'} do
      self[buffer] = self.weight.new()
   end
end

function IndexLinear:reset(deviation)
   weighted.reset(self, deviation, self.weight:size(2)).bias:mul(1e-6)
   if self.normalize > 0 then self.weight:narrow(2, 1, self.normalize):zero() end
   return self
end

function IndexLinear:longTensor(...) return indices.buffer(self.weight).new(...) end

--- Returns the keys and the values, as lists unless the input is flat, and then the sizes.
function IndexLinear:reshapeInput(input)
   nest.expectTable(self, input, 2)
   local keys, values, sizes = input[1], input[2], input[3]
   local areTensors = torch.isTensor(keys) and torch.isTensor(values)
   if not (areTensors or not sizes and type(keys) == 'table' and type(values) == 'table' and #keys == #values) then
      refuse(self, 'expected keys and values, as two tensors or two tables of as many tensors')
   end
   self.isFlat, self.noBatch = sizes ~= nil, areTensors and not sizes
   if self.noBatch then return {keys}, {values} end
   return keys, values, type(sizes) == 'number' and torch.LongTensor{sizes} or sizes
end

local function joined(vectors)
   local like = vectors[1]:type() == 'torch.CudaHalfTensor' and torch.CudaTensor or vectors[1].new
   local rows = kernels.catSamples(like(), vectors, 1)
   return rows:dim() > 0 and rows:select(2, 2) or rows
end

--- Leaves the batch in `keys`, `values`, `sizes` and `cumSumSizes`.
function IndexLinear:flattenInputs(input)
   local keys, values, sizes = self:reshapeInput(input)
   if not sizes then
      sizes = {}
      for i, vector in ipairs(keys) do
         local own = values[i]
         if not (torch.isTensor(vector) and torch.isTensor(own) and vector:nElement() == own:nElement()) then
            refuse(self, 'expected sample %d to have as many keys as values', i)
         end
         sizes[i] = vector:nElement()
      end
      if #sizes == 0 then refuse(self, 'expected at least one sample') end
      keys, values, sizes = joined(keys), joined(values), torch.LongTensor(sizes)
      if self.weight:type() == 'torch.CudaHalfTensor' then values = values:cudaHalf() end
   elseif sizes:type() == 'torch.LongTensor' and sizes:sum() ~= keys:nElement() then
      refuse(self, 'the sizes add up to %d, but there are %d keys', sizes:sum(), keys:nElement())
   end
   self.keys, self.values = self:longTensor():resize(keys:size()):copy(keys), values:clone()
   self.sizes = indices.into(self.weight, sizes)
   self.cumSumSizes = self.sizes:cumsum()
end

-- Calls a kernel on the batch of the last forward pass; by default, with the values that the weights met.
local function call(step, self, values, ...)
   if not self.keys then refuse(self, 'a backward pass needs a forward pass before it') end
   values = values or self.normalize > 0 and self.normalizedValues or self.values
   kernels['IndexLinear_' .. step](indices.into(self.weight, self.keys), self.offset, values, self.sizes,
                                   indices.into(self.weight, self.cumSumSizes), ...)
end

function IndexLinear:updateOutput(input)
   self:flattenInputs(input)
   call('updateOutput', self, self.values, self.output, self.weight, self.bias, self.normalizedValues,
        self.train and 1 or 0)
   return self.noBatch and self.output:resize(self.output:size(2)) or self.output
end

--- With `doGradInput`, the gradient has the input's form and a value for every key; flat, it has a row per sample.
function IndexLinear:updateGradInput(_, gradOutput)
   if not self.gradInput then return end
   self.gradInput = {}
   if not self.doGradInput then return self.gradInput end
   if self.normalize > 0 then refuse(self, 'a layer that normalises has no gradient by its input') end
   nest.expectTensor(self, gradOutput)
   local rows = gradOutput:dim() == 1 and utils.addSingletonDimension(gradOutput) or gradOutput
   local gradient = rows * self.weight:t()
   local keys = self:longTensor():range(1, gradient:size(2)):repeatTensor(gradient:size(1), 1)
   for i, matrix in ipairs{keys, gradient} do
      self.gradInput[i] = self.isFlat and matrix or self.noBatch and matrix[1] or {}
      for sample = 1, (self.isFlat or self.noBatch) and 0 or matrix:size(1) do
         self.gradInput[i][sample] = matrix[sample]
      end
   end
   return self.gradInput
end

function IndexLinear:accGradParameters(_, gradOutput, scale)
   local running = self.running
   local rows = running.gradWeight[running.counter] or self.weight.new()
   call('accGradParameters', self, nil, gradOutput, rows, self.gradBias, self.weight, self.bias, nil,
        self.weightDecay or 0, scale or 1)
   running.keys[running.counter], running.gradWeight[running.counter] = self.keys, rows
   running.counter = running.counter + 1
end

function IndexLinear:accUpdateGradParameters(_, gradOutput, rate)
   call('accUpdateGradParameters', self, nil, gradOutput, self.weight, self.bias, self.weightDecay or 0, rate or 1)
end

function IndexLinear:updateParameters(rate)
   local passes, keys, rows = self.running.counter - 1, {}, {}
   if passes == 0 then return end
   for i = 1, passes do
      keys[i], rows[i] = indices.into(self.weight, self.running.keys[i]), self.running.gradWeight[i]
   end
   self.updateKeys = passes == 1 and keys[1] or self:longTensor():cat(keys, 1)
   self.gradWeight = passes == 1 and rows[1] or self.gradWeightBuffer:cat(rows, 1)
   kernels.IndexLinear_updateParameters(self.gradWeight, self.gradBias, self.weight, self.bias, self.updateKeys, nil,
                                        self.offset, self.weightDecay or 0, rate)
end

function IndexLinear:zeroGradParameters()
   self.running.counter = 1
   self.gradBias:zero()
end

function IndexLinear:parameters() return {self.weight, self.bias}, {self.running, self.gradBias} end

-- The passes since `zeroGradParameters` are the gradient, so they stay.
function IndexLinear:clearState()
   for _, list in ipairs{self.running.keys, self.running.gradWeight} do
      for i = #list, self.running.counter, -1 do list[i] = nil end
   end
   self.keys, self.values, self.updateKeys, self.gradWeight = nil, nil, nil, self.weight.new()
   utils.clear(self, 'gradWeightBuffer', 'normalizedValues', 'lkeys', 'lvalues')
   self.sizes, self.cumSumSizes = nil, nil
   return parent.clearState(self)
end

indices.guard(IndexLinear)
