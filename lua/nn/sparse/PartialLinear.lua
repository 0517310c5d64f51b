--- `nn.Linear` for batches, computing only the outputs that `setPartition` names.
-- The weight is that of a lookup table within `network`, which multiplies the input by the rows that it finds.
local indices = require 'nn.support.indices'
local rows = require 'nn.support.rows'
local weighted = require 'nn.support.weighted'

local PartialLinear, parent = torch.class('nn.PartialLinear', 'nn.Module')

local function lookup(self) return self.network.modules[1].modules[2] end

function PartialLinear:__init(inputs, outputs, hasBias)
   parent.__init(self)
   weighted.checkSizes(self, inputs, outputs)
   local operands = nn.ParallelTable():add(nn.Identity()):add(nn.LookupTable(outputs, inputs))
   self.inputsize, self.outputsize, self.allcolumns = inputs, outputs, torch.range(1, outputs)
   self.network, self.partition = nn.Sequential():add(operands):add(nn.MM(false, true)), self.allcolumns
   if hasBias ~= false then self.bias, self.gradBias = torch.zeros(1, outputs), torch.zeros(1, outputs) end
end

function PartialLinear:setPartition(outputs) self.partition = outputs:typeAs(self.allcolumns) end
function PartialLinear:resetPartition() self.partition = self.allcolumns end

function PartialLinear:parameters()
   return {lookup(self).weight, self.bias}, {lookup(self).gradWeight, self.gradBias}
end

function PartialLinear:updateOutput(input)
   rows.of(self, input, self.inputsize)
   local output = self.output:set(self.network:updateOutput{input, self.partition})
   if self.bias then output:add(self.bias:index(2, indices.into(input, self.partition)):expandAs(output)) end
   return output
end

function PartialLinear:updateGradInput(input, gradOutput)
   return self.gradInput and self.gradInput:resizeAs(input):mm(gradOutput, lookup(self).output)
end

local function accumulate(self, weight, bias, input, gradOutput, scale)
   local outputs = indices.into(input, self.partition)
   weight:indexAdd(1, outputs, (gradOutput:t() * input):mul(scale))
   if bias then bias:indexAdd(2, outputs, gradOutput:sum(1):mul(scale)) end
end

function PartialLinear:accGradParameters(input, gradOutput, scale)
   accumulate(self, lookup(self).gradWeight, self.bias and self.gradBias, input, gradOutput, scale or 1)
end

function PartialLinear:defaultAccUpdateGradParameters(input, gradOutput, rate)
   accumulate(self, lookup(self).weight, self.bias, input, gradOutput, -rate)
end

PartialLinear.sharedAccUpdateGradParameters = weighted.updateDirectly

function PartialLinear:clearState()
   self.network:clearState()
   return parent.clearState(self)
end

function PartialLinear:__tostring__() return weighted.describe(self, self.inputsize .. ' -> ' .. self.outputsize) end

indices.guard(PartialLinear)
