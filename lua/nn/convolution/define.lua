--- Makes a convolution's class out of a row, and returns it.
--   parent      the name of the parent class, if not nn.Module; a child inherits the methods that all have
--   kernel      the stem of its three functions in THNN
--   init(self, ...)                stores the constructor's arguments, and allocates the parameters
--   settings(self, input, scale)   returns what the functions take after their tensors, and last `scale`
--   fanIn(self)                    the inputs to one output, which bound the initial weights
--   describe(self)                 the printed form
-- The kernels manage their own scratch space, so they get none where Torch7 passed `finput` and `fgradInput`.
local kernels = require('nn.THNN').kernels
local utils = require 'nn.utils'
local weighted = require 'nn.support.weighted'

-- Layers that Torch7 saved bring their scratch space with them.
local function clearState(self)
   return nn.Module.clearState(utils.clear(self, 'finput', 'fgradInput', '_input', '_gradOutput'))
end

local function first(input) return type(input) == 'table' and input[1] or input end

return function(name, row)
   local class = torch.class(name, row.parent or 'nn.Module')
   local forward, backward = row.kernel .. '_updateOutput', row.kernel .. '_updateGradInput'
   local accumulate, settings = row.kernel .. '_accGradParameters', row.settings
   if not row.parent then
      class.noBias, class.clearState = weighted.noBias, clearState
      function class:reset(deviation) return weighted.reset(self, deviation, row.fanIn(self)) end
   end
   class.__tostring__ = row.describe

   function class:__init(...)
      nn.Module.__init(self)
      row.init(self, ...)
      self:reset()
   end

   function class:updateOutput(input)
      if self.backCompatibility then self:backCompatibility() end
      kernels[forward](first(input), self.output, self.weight, self.bias, settings(self, input))
      return self.output
   end

   function class:updateGradInput(input, gradOutput)
      if not self.gradInput then return end
      kernels[backward](first(input), gradOutput, self.gradInput, self.weight, settings(self, input))
      return self.gradInput
   end

   function class:accGradParameters(input, gradOutput, scale)
      if not self.gradWeight then return end
      kernels[accumulate](first(input), gradOutput, self.gradWeight, self.bias and self.gradBias,
         settings(self, input, scale or 1))
   end

   return class
end
