--- Layers whose output shares the memory of a contiguous input.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local kernels = require('nn.THNN').kernels
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local reuse = require 'nn.support.reuse'
local setter = require 'nn.support.setter'

local function reshapeBack(_, input, gradOutput, gradInput)
   return kernels.reshapeAs(reuse(gradInput, torch.typename(gradOutput)), gradOutput, input)
end

-- `sizes(self, input)` lists the sizes of the output.
local function reshaping(name, init, sizes)
   return define(name, {
      init = init,
      forward = function(self, input, output)
         local wanted = sizes(self, input) -- none for an empty input
         return reuse(output, input:type()):view(input:contiguous(), wanted[1] or 0, unpack(wanted, 2))
      end,
      backward = reshapeBack,
   })
end

define('nn.Contiguous', {
   forward = function(self, input, output) return reshapeBack(self, input, input, output) end,
   backward = reshapeBack,
})

-- A last argument of true or false says whether inputs are batches. Without it, an input is a batch if it has too
-- many elements for a sample, or a first size of 1.
local Reshape = define('nn.Reshape', {
   init = function(self, ...)
      local arguments = {...}
      if type(arguments[#arguments]) == 'boolean' then self.batchMode = table.remove(arguments) end
      self.size = dims.storage(unpack(arguments))
      self.batchsize, self.nelement = dims.storage(1, unpack(self.size:totable())), dims.product(self.size)
   end,
   forward = function(self, input, output)
      return kernels.Reshape_updateOutput(input, reuse(output, torch.typename(input)), self.size, self.batchMode)
   end,
   backward = reshapeBack,
})

function Reshape:__tostring__() return ('%s(%s)'):format(torch.type(self), table.concat(self.size:totable(), 'x')) end

-- Each sample becomes a vector.
reshaping('nn.Collapse', function(self, nInputDim) self.nInputDim = nInputDim end, function(self, input)
   return input:dim() > self.nInputDim and {input:size(1), -1} or {-1}
end)

-- Drops `dim` if its size is 1, or without `dim` every such dimension but the batch's.
local Squeeze = reshaping('nn.Squeeze', function(self, dim, numInputDims)
   self.dim, self.numInputDims = dim, numInputDims
end, function(self, input)
   local sizes, only = input:size():totable(), self.dim and dims.resolve(self, input, self.dim, self.numInputDims)
   for dim = only or #sizes, only or self.numInputDims == #sizes - 1 and 2 or 1, -1 do
      if sizes[dim] == 1 and #sizes > 1 then table.remove(sizes, dim) end
   end
   return sizes
end)

Squeeze.setNumInputDims = setter('numInputDims')

-- Without `numInputDims`, the first input that it sees is taken for a sample.
local Unsqueeze = reshaping('nn.Unsqueeze', function(self, pos, numInputDims)
   self.pos, self.numInputDims = pos or refuse(self, 'expected the position of the new dimension'), numInputDims
end, function(self, input)
   self.numInputDims = self.numInputDims or input:dim()
   if input:dim() < self.numInputDims or self.pos < 1 or self.pos > self.numInputDims + 1 then
      refuse(self, 'position %d of a %dD sample is out of range for %s', self.pos, self.numInputDims, input)
   end
   local sizes = input:size():totable()
   table.insert(sizes, self.pos + #sizes - self.numInputDims, 1)
   return sizes
end)

Unsqueeze.setNumInputDims = setter('numInputDims')

function Unsqueeze:__tostring__() return ('%s(dim %d)'):format(torch.type(self), self.pos) end

local function replicatedDim(self, input)
   local dim = (self.dim or 1) + (self.ndim and input:dim() > self.ndim and 1 or 0)
   if dim < 1 or dim > input:dim() + 1 then refuse(self, 'dimension %d is out of range for %s', self.dim, input) end
   return dim
end

-- Shows the input `nfeatures` times along a new dimension.
define('nn.Replicate', {
   init = function(self, count, dim, ndim) self.nfeatures, self.dim, self.ndim = count, dim or 1, ndim end,
   forward = function(self, input, output)
      local dim = replicatedDim(self, input)
      local single = nn.utils.addSingletonDimension(input, dim)
      local size = single:size()
      size[dim] = self.nfeatures
      return nest.view(output, single:expand(size))
   end,
   backward = function(self, input, gradOutput, gradInput)
      return gradInput:sum(gradOutput, replicatedDim(self, input)):resize(input:size())
   end,
})
