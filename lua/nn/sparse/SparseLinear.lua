--- `nn.Linear` for inputs that are mostly zero. A sample is a matrix with a row `{index, value}` for each element that
-- is not. The input is one sample, a table of them, or (the legacy form) a tensor of samples x pairs x 2.
-- After a single backward pass, updating and clearing touch only the columns of the weight that it named.
local indices = require 'nn.support.indices'
local kernels = require('nn.THNN').kernels
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local reuse = require 'nn.support.reuse'
local utils = require 'nn.utils'
local weighted = require 'nn.support.weighted'

local SparseLinear, parent = torch.class('nn.SparseLinear', 'nn.Module')

-- The values of `sparseUpdate`: which columns of `gradWeight` may be other than zero.
local UNKNOWN, OF_LAST_INPUT, ANY = 0, 1, 2
local EXACT_IN_HALF = 2048

function SparseLinear:__init(inputSize, outputSize, doGradInput)
   parent.__init(self)
   weighted.checkSizes(self, inputSize, outputSize)
   weighted.allocate(self, outputSize, outputSize, inputSize)
   self.doGradInput, self.weightDecay, self.sparseUpdate = not not doGradInput, 0, UNKNOWN
   self.output, self.gradInput = self.output:resize(outputSize), {}
   self:reset()
end

function SparseLinear:reset(deviation)
   weighted.reset(self, deviation, self.weight:size(2))
   if self.bias then self.bias:mul(1e-6) end
   return self
end

--- Returns the samples, whether they are a batch, and whether they are in the legacy form.
function SparseLinear:reshapeInput(input)
   if type(input) == 'table' then return input, true, false end
   if not torch.isTensor(input) then refuse(self, 'expected a tensor or a table, got a %s', type(input)) end
   if input:dim() == 3 then return input, true, true end
   return {input}, false, false
end

-- The input as the kernels take it, and how many samples it has. Stacked halves are floats, to count the samples.
local function gathered(self, input)
   local samples, _, isLegacy = self:reshapeInput(input)
   self.legacyMode = isLegacy
   if isLegacy then return samples, samples:size(1) end
   local class = (torch.isTensor(samples[1]) and samples[1] or self.weight):type()
   if class == 'torch.CudaHalfTensor' then
      if samples[1] and self.weight:size(2) > EXACT_IN_HALF then
         refuse(self, 'halves cannot hold indices above %d: keep the input in floats', EXACT_IN_HALF)
      end
      class = 'torch.CudaTensor'
   end
   self.formatted_input = reuse(self.formatted_input, class)
   return kernels.catSamples(self.formatted_input, samples, 2), #samples
end

local function kernel(self, step)
   return kernels[self.legacyMode and 'SparseLinear_legacy' .. step:gsub('^.', string.upper) or 'SparseLinear_' .. step]
end

function SparseLinear:updateOutput(input)
   if self.sparseUpdate == OF_LAST_INPUT then self.sparseUpdate = ANY end
   local entries, count = gathered(self, input)
   local outputs = self.weight:size(1)
   kernel(self, 'updateOutput')(entries, self.output:resize(math.max(count, 1), outputs), self.weight, self.bias)
   return count > 0 and select(2, self:reshapeInput(input)) and self.output or self.output:resize(outputs)
end

--- With `doGradInput`, each sample's gradient has a pair for every index: in a table, unless the form is legacy.
function SparseLinear:updateGradInput(input, gradOutput)
   if not self.gradInput then return end
   local isLegacy, inputs = select(3, self:reshapeInput(input)), self.weight:size(2)
   if not self.doGradInput then
      self.gradInput = isLegacy and input.new(input:size()):zero() or {}
      return self.gradInput
   end
   nest.expectTensor(self, gradOutput)
   local rows = gradOutput:dim() == 1 and utils.addSingletonDimension(gradOutput) or gradOutput
   local all = rows.new(rows:size(1), inputs, 2)
   all:select(3, 1):copy(rows.new():range(1, inputs):view(1, inputs):expand(rows:size(1), inputs))
   all:select(3, 2):mm(rows, self.weight)
   self.gradInput = isLegacy and all or {}
   for i = 1, isLegacy and 0 or all:size(1) do self.gradInput[i] = all[i] end
   return self.gradInput
end

function SparseLinear:accGradParameters(input, gradOutput, scale)
   if not self.gradWeight then return end
   local entries, count = gathered(self, input)
   nest.expectTensor(self, gradOutput)
   local decay, isFirst = self.weightDecay or 0, self.sparseUpdate == UNKNOWN
   if gradOutput:nElement() ~= math.max(count, 1) * self.weight:size(1) then
      refuse(self, 'expected a gradOutput of %dx%d, got %s', count, self.weight:size(1), gradOutput)
   end
   self.sparseUpdate = ANY
   kernel(self, 'accGradParameters')(entries, gradOutput, self.gradWeight, self.bias and self.gradBias,
                                     self.weight, self.bias, decay, scale or 1)
   if isFirst and decay == 0 then self.lastInput, self.sparseUpdate = entries:clone(), OF_LAST_INPUT end
end

-- What goes straight into the weight leaves the gradient as it was. Decay shrinks the weight, as it does by way of it.
function SparseLinear:defaultAccUpdateGradParameters(input, gradOutput, rate)
   local entries, decay = gathered(self, input), -rate * (self.weightDecay or 0)
   if self.sparseUpdate == OF_LAST_INPUT then self.sparseUpdate = ANY end
   if decay ~= 0 then self.weight:mul(1 + decay) end
   kernel(self, 'accGradParameters')(entries, gradOutput, self.weight, self.bias, self.weight, self.bias, 0, -rate)
end

local function isSparse(self) return self.sparseUpdate == OF_LAST_INPUT and self.lastInput and self.gradWeight end

function SparseLinear:updateParameters(rate)
   if not isSparse(self) then return parent.updateParameters(self, rate) end
   kernel(self, 'updateParameters')(self.weight, self.bias, self.gradWeight, self.gradBias, self.lastInput, rate)
end

function SparseLinear:zeroGradParameters()
   if isSparse(self) then
      kernel(self, 'zeroGradParameters')(self.gradWeight, self.gradBias, self.lastInput)
   else
      parent.zeroGradParameters(self)
   end
   self.sparseUpdate = UNKNOWN
end

local function forget(self)
   self.formatted_input, self.lastInput = nil, nil
   if self.sparseUpdate == OF_LAST_INPUT then self.sparseUpdate = ANY end
   return self
end

-- A cast could round the indices.
function SparseLinear:type(typeName, ...) return parent.type(typeName and forget(self) or self, typeName, ...) end

function SparseLinear:clearState() return parent.clearState(forget(self)) end

indices.guard(SparseLinear)
