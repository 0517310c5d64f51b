--- The base of every loss: `forward(input, target)` gives a number, and `backward` its gradient by the input.
-- A subclass implements `updateOutput` and `updateGradInput`, which leave those in `output` and `gradInput`.
local keepFrame = require('nn.support.errors').keepFrame
local utils = require 'nn.utils'

local Criterion = torch.class('nn.Criterion')
require 'nn.support.common'(Criterion)

function Criterion:__init() self.output, self.gradInput = 0, torch.Tensor() end

for pass, method in pairs{forward = 'updateOutput', backward = 'updateGradInput'} do
   Criterion[method] = function() end
   Criterion[pass] = function(self, input, target) return keepFrame(self[method](self, input, target)) end
end

function Criterion:__call__(input, target)
   self.output, self.gradInput = self:forward(input, target), self:backward(input, target)
   return self.output, self.gradInput
end

function Criterion:type(typeName, cache)
   if not typeName then error(torch.type(self) .. ': type expects the name of a tensor type', 2) end
   return utils.castFields(self, typeName, cache or {})
end
