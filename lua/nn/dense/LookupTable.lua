--- An embedding: the row of `weight` for each index of a vector or a matrix, which may be a tensor of any type.
-- The row of `paddingValue` gets no gradient. With `maxNorm`, rows are scaled down to that norm before they are used.
local Tensor = require 'nn.support.Tensor'
local define = require 'nn.support.define'
local indices = require 'nn.support.indices'
local kernels = require('nn.THNN').kernels
local refuse = require 'nn.support.refuse'
local reuse = require 'nn.support.reuse'
local setter = require 'nn.support.setter'
local weighted = require 'nn.support.weighted'

local LookupTable = define('nn.LookupTable', {
   ignoresGradOutput = true, -- in updateGradInput
   scratch = {'_input', '_count'},
   init = function(self, count, size, paddingValue, maxNorm, normType)
      weighted.checkSizes(self, count, size)
      weighted.allocate(self, nil, count, size)
      self.paddingValue, self.maxNorm, self.normType = paddingValue or 0, maxNorm or nil, normType or nil
      self:reset()
   end,
   forward = function(self, input, output)
      self:renorm(input)
      return kernels.LookupTable_updateOutput(self.weight, self:makeInputContiguous(input), output)
   end,
   -- Indices have no gradient, so the zeros are written only when their size changes.
   backward = function(_, input, _, gradInput)
      gradInput = reuse(gradInput, torch.typename(input))
      return gradInput:isSameSizeAs(input) and gradInput or kernels.zerosAs(gradInput, input)
   end,
   accumulate = function(self, input, gradOutput, scale)
      if not self.gradWeight then return end
      kernels.LookupTable_accGradParameters(self:makeInputContiguous(input), gradOutput, self.gradWeight, nil, nil, nil,
         self.shouldScaleGradByFreq or false, self.paddingValue or 0, scale)
   end,
})
indices.guard(LookupTable)

LookupTable.__version = 4
LookupTable.sharedAccUpdateGradParameters = weighted.updateDirectly

LookupTable.setPadding = setter('paddingValue')
LookupTable.setMaxNorm = setter('maxNorm')
LookupTable.setNormType = setter('normType')
LookupTable.scaleGradByFreq = setter('shouldScaleGradByFreq', true)
LookupTable.accUpdateOnly = setter('gradWeight', nil)

function LookupTable:reset(deviation)
   self.weight:normal(0, deviation or 1)
   return self
end

--- Makes the buffers that subclasses written for Torch7 use.
function LookupTable:backCompatibility()
   self._input, self._count = indices.buffer(self.weight, self._input), self._count or torch.IntTensor()
end

--- The input as contiguous Longs on the side of the weight: itself, or else a copy in `_input`.
function LookupTable:makeInputContiguous(input)
   local rank = torch.isTensor(input) and Tensor.dim(input)
   if rank ~= 1 and rank ~= 2 then refuse(self, 'expected a vector or a matrix of indices, got %s', input) end
   self:backCompatibility()
   self.copiedInput = torch.typename(input) ~= torch.typename(self._input) or not input:isContiguous()
   return self.copiedInput and kernels.copyAs(self._input, input) or input
end

function LookupTable:renorm(input)
   if not self.maxNorm then return end
   kernels.LookupTable_renorm(self:makeInputContiguous(input), self.weight, self.maxNorm, self.normType or 2)
end

-- Torch7 expects these buffers to hold integers, so a cast drops them.
function LookupTable:type(typeName, cache)
   if typeName then self._input, self._count = nil, nil end
   return nn.Module.type(self, typeName, cache)
end
