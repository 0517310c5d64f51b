--- Layers whose output is a copy of some slices of the input.
local Tensor = require 'nn.support.Tensor'
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local kernels = require('nn.THNN').kernels
local refuse = require 'nn.support.refuse'
local reuse = require 'nn.support.reuse'

-- `range(self, input, dim)` returns the first slice and their number. With `squeeze`, the dimension is dropped.
local function slicing(name, init, range, squeeze)
   define(name, {
      init = init,
      forward = function(self, input, output)
         local dim = dims.resolve(self, input, self.dimension)
         local first, length = range(self, input, dim)
         return kernels.Narrow_updateOutput(input, reuse(output, torch.typename(input)), dim, first, length, squeeze)
      end,
      backward = function(self, input, gradOutput, gradInput)
         local dim = dims.resolve(self, input, self.dimension)
         gradInput = reuse(gradInput, torch.typename(input))
         return kernels.Narrow_updateGradInput(input, gradOutput, gradInput, dim, range(self, input, dim))
      end,
   })
end

-- A negative `length` marks the last slice, counting from the end. A negative offset drops `length` from the end.
slicing('nn.Narrow', function(self, dimension, offset, length)
   if not (dimension and offset) then refuse(self, 'expected a dimension and an offset') end
   self.dimension, self.index, self.length = dimension, offset, length or 1
end, function(self, input, dim)
   local first, length = self.index, self.length
   if length < 0 then length = Tensor.size(input, dim) + length + 2 - first end
   if first < 0 then return 1, Tensor.size(input, dim) - length end
   return first, length
end, false)

slicing('nn.Select', function(self, dimension, index)
   self.dimension, self.index = dimension, index
end, function(self, input, dim)
   return self.index < 0 and Tensor.size(input, dim) + 1 + self.index or self.index, 1
end, true)
