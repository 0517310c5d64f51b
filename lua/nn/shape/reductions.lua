--- Layers that reduce one dimension of their input.
-- A negative `dimension` counts from the end. A positive one moves up by one when the input is a batch, that is,
-- has one dimension more than `nInputDims`. The dimension is dropped unless `squeeze` is false or it is the only one.
local function dimensionIn(self, input)
   local rank, dim = input:dim(), self.dimension
   if dim < 0 then
      dim = rank + 1 + dim
   elseif self.nInputDims == rank - 1 then
      dim = dim + 1
   end
   if dim < 1 or dim > rank then
      error(('%s: dimension %d is out of range for a %dD input'):format(torch.type(self), self.dimension, rank), 0)
   end
   return dim
end

local Sum, parent = torch.class('nn.Sum', 'nn.Module')

function Sum:__init(dimension, nInputDims, sizeAverage, squeeze)
   parent.__init(self)
   self.dimension, self.nInputDims = dimension or 1, nInputDims
   self.sizeAverage, self.squeeze = sizeAverage or false, squeeze ~= false
end

function Sum:updateOutput(input)
   local output, dim = self.output, dimensionIn(self, input)
   if self.sizeAverage then output:mean(input, dim) else output:sum(input, dim) end
   if self.squeeze ~= false and input:dim() > 1 then output:set(output:select(dim, 1)) end
   return output
end

function Sum:updateGradInput(input, gradOutput)
   if not self.gradInput then return end
   local dim, reduced = dimensionIn(self, input), input:size()
   reduced[dim] = 1
   local spread = gradOutput:contiguous():view(reduced):expandAs(input)
   return self.gradInput:div(spread, self.sizeAverage and input:size(dim) or 1)
end

local Mean = torch.class('nn.Mean', 'nn.Sum')
Mean.sizeAverage = true -- for old files, whose Mean has no such field

function Mean:__init(dimension, nInputDims) Sum.__init(self, dimension, nInputDims, true) end
