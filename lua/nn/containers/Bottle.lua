--- Merges leading dimensions into one, so that a layer for `nInputDim` dimensions can take more.
local adapter = require 'nn.support.adapter'
local dims = require 'nn.support.dims'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

adapter('nn.Bottle', {
   init = function(self, nInputDim, nOutputDim)
      self.nInputDim = nInputDim or 2
      self.nOutputDim = nOutputDim or self.nInputDim
      self.dimDelta = self.nInputDim - self.nOutputDim
      self.inShape, self.outShape = torch.zeros(self.nInputDim), torch.zeros(self.nOutputDim)
   end,
   input = function(self, input)
      nest.expectTensor(self, input)
      local merged = input:dim() - self.nInputDim + 1
      return merged > 1 and dims.reshaped(input, -1, unpack(input:size():totable(), merged + 1)) or input
   end,
   output = function(self, result, input)
      local merged = input:dim() - self.nInputDim + 1
      if merged <= 1 then return nest.view(self.output, result) end
      if result:dim() ~= self.nOutputDim then
         refuse(self, 'expected the layer to output %d dimensions, got %s', self.nOutputDim, result)
      end
      local sizes = {unpack(input:size():totable(), 1, merged)}
      sizes[merged] = -1
      for dim = 2, result:dim() do sizes[#sizes + 1] = result:size(dim) end
      return nest.view(self.output, dims.reshaped(result, unpack(sizes)))
   end,
   gradOutput = function(self, gradOutput)
      nest.expectTensor(self, gradOutput)
      return dims.reshaped(gradOutput, self.modules[1].output:size())
   end,
   gradInput = function(self, result, input) return nest.view(self.gradInput, dims.reshaped(result, input:size())) end,
})
