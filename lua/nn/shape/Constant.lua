--- Outputs `value` whatever the input: once for each sample, if the input has more than `nInputDim` dimensions.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

define('nn.Constant', {
   ignoresGradOutput = true,
   init = function(self, value, nInputDim)
      self.value, self.nInputDim = type(value) == 'number' and torch.Tensor{value} or value, nInputDim
      if not torch.isTensor(self.value) then refuse(self, 'expected a number or a tensor, got %s', type(value)) end
   end,
   forward = function(self, input, output)
      local value = self.value
      if self.nInputDim and input:dim() > self.nInputDim then
         local sizes = value:size():totable()
         value = dims.reshaped(value, 1, unpack(sizes)):expand(input:size(1), unpack(sizes))
      end
      return output:resize(value:size()):copy(value)
   end,
   backward = function(_, input, _, gradInput) return nest.zeros(gradInput, input) end,
})
