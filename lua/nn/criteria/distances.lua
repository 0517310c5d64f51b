--- Losses that sum a function of `input - target` over all elements, and with `sizeAverage` divide by their count.
-- The backward pass does not need the forward pass, whose number makes the host wait for the device.
local kernels = require('nn.THNN').kernels

local function define(name)
   local class, parent = torch.class('nn.' .. name, 'nn.Criterion')
   local forward, backward = name .. '_updateOutput', name .. '_updateGradInput'

   function class:__init(sizeAverage)
      parent.__init(self)
      self.sizeAverage = sizeAverage ~= false
   end

   function class:updateOutput(input, target)
      self.output_tensor = self.output_tensor or self.gradInput.new(1)
      kernels[forward](input, target, self.output_tensor, self.sizeAverage)
      self.output = self.output_tensor[1]
      return self.output
   end

   function class:updateGradInput(input, target)
      kernels[backward](input, target, self.gradInput, self.sizeAverage)
      return self.gradInput
   end
end

define('AbsCriterion')      -- |d|
define('MSECriterion')      -- d^2
define('SmoothL1Criterion') -- d^2 / 2 where |d| < 1, else |d| - 1/2
