--- The base of every loss: `forward(input, target)` gives a number, and `backward` its gradient by the input.
local copyable = require 'nn.support.copyable'
local utils = require 'nn.utils'

local Criterion = torch.class('nn.Criterion')
copyable(Criterion)

function Criterion:__init()
   self.output, self.gradInput = 0, torch.Tensor()
end

function Criterion:updateOutput() end
function Criterion:updateGradInput() end

function Criterion:forward(input, target) return self:updateOutput(input, target) end
function Criterion:backward(input, target) return self:updateGradInput(input, target) end

function Criterion:__call__(input, target)
   self.output, self.gradInput = self:forward(input, target), self:backward(input, target)
   return self.output, self.gradInput
end

function Criterion:type(typeName, cache)
   if not typeName then error(torch.type(self) .. ': type expects the name of a tensor type', 2) end
   utils.castFields(self, typeName, cache or {})
   return self
end
