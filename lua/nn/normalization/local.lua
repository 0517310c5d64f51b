--- Normalisation of `[batch x] planes x height x width` by what lies around each value.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local kernels = require('nn.THNN').kernels
local refuse = require 'nn.support.refuse'
local weighted = require 'nn.support.weighted'

-- x / (k + alpha * the mean of x^2 over `size` neighbouring planes)^beta.
define('nn.SpatialCrossMapLRN', {
   scratch = {'scale', 'accumRatio', 'paddedRatio'}, -- Torch7 saved the last two
   init = function(self, size, alpha, beta, k)
      weighted.checkSizes(self, size)
      self.size, self.alpha, self.beta, self.k = size, alpha or 1e-4, beta or 0.75, k or 1
   end,
   forward = function(self, input, output)
      self.scale = self.scale or input.new()
      return kernels.SpatialCrossMapLRN_updateOutput(input, output, self.scale,
                                                     self.size, self.alpha, self.beta, self.k)
   end,
   backward = function(self, input, gradOutput, gradInput)
      return kernels.SpatialCrossMapLRN_updateGradInput(input, gradOutput, gradInput, self.scale, self.output,
                                                        self.size, self.alpha, self.beta, self.k)
   end,
})

-- The layers below average over all planes and over a kernel: a matrix, or a vector that serves both directions.
-- They keep their steps as layers in fields, since saved models do.

local function configure(self, planes, kernel)
   kernel = kernel or torch.ones(9, 9)
   local rank = kernel:dim()
   if rank < 1 or rank > 2 or kernel:numel() % 2 == 0 then
      refuse(self, 'expected a vector or a matrix of odd sizes as the kernel, got %s', kernel)
   end
   self.nInputPlane, self.kernel = planes or 1, kernel
end

local function setThreshold(self, threshold, value)
   self.threshold, self.thresval = threshold or 1e-4, value or threshold or 1e-4
end

-- Adds to `chain` the steps that give every plane the weighted sum around each pixel.
local function addLocalMean(self, chain)
   local planes, kernel = self.nInputPlane, self.kernel
   local height, width = kernel:size(1), kernel:size(kernel:dim())
   local down, across = math.floor(height / 2), math.floor(width / 2)
   local function addFilter(filter)
      filter.weight:copy(kernel:contiguous():view(1, -1):expand(planes, kernel:numel()))
      filter.bias:zero()
      chain:add(filter)
   end
   chain:add(nn.SpatialZeroPadding(across, across, down, down))
   if kernel:dim() == 1 then addFilter(nn.SpatialConvolutionMap(nn.tables.oneToOne(planes), width, 1)) end
   addFilter(nn.SpatialConvolution(planes, 1, kernel:dim() == 1 and 1 or width, height))
   return chain:add(nn.Replicate(planes, 1, 3))
end

-- The gradient through such a chain, whose output has a dimension of size 1 more than the input.
local function localMeanBackward(chain, input, gradient)
   return chain:updateGradInput(input, gradient:viewAs(chain.output))
end

-- The share of the kernel that lies inside the picture at each pixel, in the input's shape.
local function coverage(self, input)
   local isBatch = dims.expectSamples(self, input, 3) == 4
   local sample = isBatch and input[1] or input
   if not (self._coef and self._coef:isSameSizeAs(sample)) then
      self._coef = self.meanestimator:updateOutput(sample:clone():fill(1)):clone():viewAs(sample)
   end
   self.coef = isBatch and nn.utils.addSingletonDimension(self._coef):expandAs(input) or self._coef
   return self.coef
end

local function addClearState(class, ...)
   local buffers = {'ones', '_coef', 'coef', '_inpsz', ...}
   function class:clearState()
      for _, value in pairs(self) do
         if torch.isTypeOf(value, 'nn.Module') then value:clearState() end
      end
      return nn.Module.clearState(nn.utils.clear(self, buffers))
   end
end

-- x minus the local mean. Like the next layer, it scales the kernel that it is given, in place.
addClearState(define('nn.SpatialSubtractiveNormalization', {
   init = function(self, planes, kernel)
      configure(self, planes, kernel)
      self.kernel:div(self.nInputPlane * self.kernel:sum())
      self.meanestimator, self.coef = addLocalMean(self, nn.Sequential()), torch.ones(1, 1, 1)
      self.divider, self.subtractor = nn.CDivTable(), nn.CSubTable() -- for Torch7, should it load the layer
   end,
   forward = function(self, input, output)
      local share = coverage(self, input)
      return output:resizeAs(input):addcdiv(input, -1, self.meanestimator:updateOutput(input), share)
   end,
   backward = function(self, input, gradOutput, gradInput)
      local spread = localMeanBackward(self.meanestimator, input, torch.cdiv(gradOutput, self.coef))
      return gradInput:resizeAs(input):add(gradOutput, -1, spread)
   end,
}), 'localsums', 'adjustedsums')

-- x over the local root mean square, or over `thresval` where that is at most `threshold`.
addClearState(define('nn.SpatialDivisiveNormalization', {
   init = function(self, planes, kernel, ...)
      configure(self, planes, kernel)
      setThreshold(self, ...)
      self.kernel:div(self.nInputPlane ^ (self.kernel:dim() / 2) * self.kernel:sum())
      self.meanestimator, self.coef = addLocalMean(self, nn.Sequential()), torch.ones(1, 1, 1)
      self.stdestimator = addLocalMean(self, nn.Sequential():add(nn.Square())):add(nn.Sqrt())
      self.thresholder, self.normalizer = nn.Threshold(self.threshold, self.thresval), nn.CDivTable()
      self.divider = nn.CDivTable() -- for Torch7, should it load the layer
   end,
   forward = function(self, input)
      local share = coverage(self, input)
      self.adjustedstds = torch.cdiv(self.stdestimator:updateOutput(input), share)
      return self.normalizer:updateOutput{input, self.thresholder:updateOutput(self.adjustedstds)}
   end,
   backward = function(self, input, gradOutput, gradInput)
      local direct, gradDivisor = unpack(self.normalizer:updateGradInput({input, self.thresholder.output}, gradOutput))
      local gradRoot = self.thresholder:updateGradInput(self.adjustedstds, gradDivisor):cdiv(self.coef)
      return gradInput:resizeAs(input):add(direct, localMeanBackward(self.stdestimator, input, gradRoot))
   end,
}), 'localstds', 'adjustedstds', 'thresholdedstds')

-- The one and then the other.
addClearState(define('nn.SpatialContrastiveNormalization', {
   init = function(self, planes, kernel, ...)
      configure(self, planes, kernel)
      setThreshold(self, ...)
      local centre = nn.SpatialSubtractiveNormalization(planes, self.kernel)
      self.normalizer = nn.Sequential():add(centre):add(nn.SpatialDivisiveNormalization(planes, self.kernel, ...))
   end,
   forward = function(self, input) return self.normalizer:updateOutput(input) end,
   backward = function(self, input, gradOutput) return self.normalizer:updateGradInput(input, gradOutput) end,
}))
