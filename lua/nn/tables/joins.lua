--- Layers that go between a tensor and a table of its parts. `dims.resolve` finds the dimension.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local kernels = require('nn.THNN').kernels
local nest = require 'nn.support.nest'
local reuse = require 'nn.support.reuse'

local NONE, gradientLists = {}, require 'nn.support.cache'()

local function dimensionIn(self, x) return dims.resolve(self, x, self.dimension, self.nInputDims) end

define('nn.JoinTable', {
   entries = 1,
   init = function(self, dimension, nInputDims)
      self.dimension, self.nInputDims, self.size = dimension, nInputDims, torch.LongStorage()
   end,
   forward = function(self, input, output)
      return kernels.JoinTable_updateOutput(input, output, dimensionIn(self, input[1]))
   end,
   backward = function(self, input, gradOutput, gradInput)
      local parts = kernels.splitAs(gradientLists[self] or NONE, gradOutput, input, dimensionIn(self, input[1]))
      gradientLists[self] = parts
      for i = 1, #input do
         gradInput[i] = kernels.copyAs(reuse(gradInput[i], torch.typename(input[i])), parts[i], input[i])
      end
      return nest.truncate(gradInput, #input)
   end,
})

-- The slices are views of the input. Those of a vector are numbers.
define('nn.SplitTable', {
   init = function(self, dimension, nInputDims) self.dimension, self.nInputDims = dimension, nInputDims end,
   forward = function(self, input, output)
      local last = type(output) == 'table' and output or NONE
      return kernels.SplitTable_updateOutput(last, input, dimensionIn(self, input))
   end,
   backward = function(self, input, gradOutput, gradInput)
      return kernels.SplitTable_updateGradInput(input, gradOutput, gradInput, dimensionIn(self, input))
   end,
})
