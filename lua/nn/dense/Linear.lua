--- `output = weight * input + bias`, for a vector or for each row of a matrix. `weight` is outputs x inputs.
local kernels = require('nn.THNN').kernels
local utils = require 'nn.utils'
local weighted = require 'nn.support.weighted'

local Linear, parent = torch.class('nn.Linear', 'nn.Module')
Linear.noBias, Linear.sharedAccUpdateGradParameters = weighted.noBias, weighted.updateDirectly

function Linear:__init(inputSize, outputSize, hasBias)
   parent.__init(self)
   weighted.checkSizes(self, inputSize, outputSize)
   weighted.allocate(self, outputSize, outputSize, inputSize)
   if hasBias == false then weighted.noBias(self) end
   self:reset()
end

function Linear:reset(deviation) return weighted.reset(self, deviation, self.weight:size(2)) end

-- `addBuffer` has a one for each row of the batch: a product with it sums the bias's gradient. The kernels fill it.
local function addBufferOf(self)
   self.addBuffer = self.addBuffer or self.weight.new()
   return self.addBuffer
end

--- Returns `addBuffer`, filled, for subclasses that take that product themselves.
function Linear:updateAddBuffer(batch)
   local ones = addBufferOf(self)
   if ones:nElement() ~= batch:size(1) then ones:resize(batch:size(1)):fill(1) end
   return ones
end

function Linear:updateOutput(input)
   local bias = self.bias or nil
   kernels.Linear_updateOutput(input, self.output, self.weight, bias, bias and addBufferOf(self))
   return self.output
end

function Linear:updateGradInput(input, gradOutput)
   if not self.gradInput then return end
   kernels.Linear_updateGradInput(input, gradOutput, self.gradInput, self.weight)
   return self.gradInput
end

function Linear:accGradParameters(input, gradOutput, scale)
   local bias, gradWeight = self.bias or nil, self.gradWeight or nil
   local gradBias = bias and self.gradBias or nil
   local ones = gradBias and addBufferOf(self)
   kernels.Linear_accGradParameters(input, gradOutput, nil, nil, bias, gradWeight, gradBias, ones, scale or 1)
end

function Linear:clearState() return parent.clearState(utils.clear(self, 'addBuffer')) end

function Linear:__tostring__()
   return weighted.describe(self, self.weight:size(2) .. ' -> ' .. self.weight:size(1))
end
