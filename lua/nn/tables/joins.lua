--- Layers that go between a tensor and a table of its parts. `dims.resolve` finds the dimension.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local joining = require 'nn.support.joining'
local nest = require 'nn.support.nest'

local function dimensionIn(self, x) return dims.resolve(self, x, self.dimension, self.nInputDims) end

define('nn.JoinTable', {
   entries = 1,
   init = function(self, dimension, nInputDims)
      self.dimension, self.nInputDims, self.size = dimension, nInputDims, torch.LongStorage()
   end,
   forward = function(self, input, output) return joining.join(self, output, input, dimensionIn(self, input[1])) end,
   backward = function(self, input, gradOutput, gradInput)
      gradInput = nest.like(gradInput, input)
      for i, window in ipairs(joining.windows(gradOutput, input, dimensionIn(self, input[1]))) do
         gradInput[i]:copy(window)
      end
      return gradInput
   end,
})

-- The slices are views of the input. Those of a vector are numbers.
define('nn.SplitTable', {
   init = function(self, dimension, nInputDims) self.dimension, self.nInputDims = dimension, nInputDims end,
   forward = function(self, input)
      local slices, dim = {}, dimensionIn(self, input)
      for i = 1, input:size(dim) do slices[i] = input:dim() == 1 and input[i] or input:select(dim, i) end
      return slices
   end,
   backward = function(self, input, gradOutput, gradInput)
      local dim = dimensionIn(self, input)
      nest.expectTable(self, gradOutput, input:size(dim))
      gradInput:resize(input:size())
      for i = 1, input:size(dim) do
         local slice, gradient = gradInput:narrow(dim, i, 1), gradOutput[i]
         if type(gradient) == 'number' then slice:fill(gradient) else slice:copy(gradient) end
      end
      return gradInput
   end,
})
