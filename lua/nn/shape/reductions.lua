--- Layers that reduce one dimension of their input, which `dims.resolve` finds from `dimension` and `nInputDims`.
-- The dimension is dropped unless `squeeze` is false or it is the only one.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local indices = require 'nn.support.indices'
local kernels = require('nn.THNN').kernels

local function dimensionIn(self, input) return dims.resolve(self, input, self.dimension, self.nInputDims) end

local Sum = define('nn.Sum', {
   init = function(self, dimension, nInputDims, sizeAverage, squeeze)
      self.dimension, self.nInputDims = dimension or 1, nInputDims
      self.sizeAverage, self.squeeze = sizeAverage or false, squeeze ~= false
   end,
   forward = function(self, input, output)
      local dim = dimensionIn(self, input)
      if self.sizeAverage then torch.mean(output, input, dim) else torch.sum(output, input, dim) end
      return self.squeeze == false and output or dims.drop(output, dim)
   end,
   backward = function(self, input, gradOutput, gradInput)
      local dim = dimensionIn(self, input)
      return kernels.Sum_updateGradInput(input, gradOutput, gradInput, dim, self.sizeAverage or false)
   end,
})

local Mean = torch.class('nn.Mean', 'nn.Sum')
Mean.sizeAverage = true -- for old files, whose Mean has no such field

function Mean:__init(dimension, nInputDims) Sum.__init(self, dimension, nInputDims, true) end

for name, extreme in pairs{['nn.Max'] = 'max', ['nn.Min'] = 'min'} do
   define(name, {
      scratch = {'_indices'},
      init = function(self, dimension, nInputDims) self.dimension, self.nInputDims = dimension or 1, nInputDims end,
      forward = function(self, input, output)
         local dim = dimensionIn(self, input)
         self._indices = indices.buffer(input, self._indices)
         torch[extreme](output, self._indices, input, dim)
         return dims.drop(output, dim)
      end,
      backward = function(self, input, gradOutput, gradInput)
         local dim, winners = dimensionIn(self, input), indices.recall(self, input, '_indices')
         return gradInput:resizeAs(input):zero():scatter(dim, winners, dims.unreduced(gradOutput, input, dim))
      end,
   })
end
