--- Batch normalisation of `batch x features x ...`: (x - mean) / sqrt(variance + eps) * weight + bias, per feature.
-- Training uses the batch's statistics and moves the running ones towards them; evaluation uses the running ones.
local Tensor = require 'nn.support.Tensor'
local kernels = require('nn.THNN').kernels
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local reuse = require 'nn.support.reuse'
local utils = require 'nn.utils'
local weighted = require 'nn.support.weighted'

local Base = torch.class('nn.BatchNormalization', 'nn.Module')
local Spatial = torch.class('nn.SpatialBatchNormalization', 'nn.BatchNormalization')
local Volumetric = torch.class('nn.VolumetricBatchNormalization', 'nn.BatchNormalization')
Base.nDim, Spatial.nDim, Volumetric.nDim = 2, 4, 5
Base.__version, Spatial.__version = 2, 2

function Base:__init(features, eps, momentum, affine)
   nn.Module.__init(self)
   weighted.checkSizes(self, features)
   if affine ~= nil and type(affine) ~= 'boolean' then
      refuse(self, 'expected true or false for affine, got %s', affine)
   end
   self.eps, self.momentum, self.affine, self.train = eps or 1e-5, momentum or 0.1, affine ~= false, true
   self.running_mean, self.running_var = torch.zeros(features), torch.ones(features)
   if not self.affine then return end
   weighted.allocate(self, features, features)
   self:reset()
end

function Base:reset()
   for field, value in pairs{bias = 0, running_mean = 0, running_var = 1} do
      if self[field] then self[field]:fill(value) end
   end
   if self.weight then self.weight:uniform() end
end

--- Returns whether `input` is a lone sample, which only evaluation takes.
function Base:checkInputDim(input)
   nest.expectTensor(self, input)
   local missing = self.nDim - Tensor.dim(input)
   if missing ~= 0 and (missing ~= 1 or self.train) then
      refuse(self, 'only mini-batch supported: expected a %dD input, got %s', self.nDim, input)
   end
   return missing == 1
end

-- A half would round the mean by as much as the spread of a small batch.
local STATISTICS_TYPES = {['torch.CudaHalfTensor'] = 'torch.CudaTensor'}

function Base:updateOutput(input)
   if self:checkInputDim(input) then input = utils.addSingletonDimension(input) end
   if not self.running_mean then -- the first versions made these in the first pass
      self.running_mean, self.running_var = input.new(input:size(2)):zero(), input.new(input:size(2)):fill(1)
   end
   local typeName = STATISTICS_TYPES[torch.typename(input)] or torch.typename(input)
   self.save_mean, self.save_std = reuse(self.save_mean, typeName), reuse(self.save_std, typeName)
   kernels.BatchNormalization_updateOutput(input, self.output, self.weight, self.bias, self.running_mean,
      self.running_var, self.save_mean, self.save_std, self.train, self.momentum, self.eps)
   return self.output
end

-- The three backward methods are one kernel, which shares its sums between the gradients that it is asked for.
for method, wants in pairs{
   updateGradInput = {input = true},
   accGradParameters = {parameters = true},
   backward = {input = true, parameters = true},
} do
   Base[method] = function(self, input, gradOutput, scale)
      if not self.save_mean then refuse(self, 'backward needs a forward pass before it') end
      local isSample, gradInput = self:checkInputDim(input), wants.input and self.gradInput or nil
      if isSample then
         input = utils.addSingletonDimension(input)
         gradOutput = kernels.reshapeAs(input.new(), gradOutput, input)
      end
      kernels.BatchNormalization_backward(input, gradOutput, gradInput, wants.parameters and self.gradWeight,
         wants.parameters and self.gradBias, self.weight, self.running_mean, self.running_var, self.save_mean,
         self.save_std, self.train, scale or 1, self.eps)
      if isSample and gradInput then torch.squeeze(gradInput, gradInput, 1) end
      return self.gradInput
   end
end

-- All but the first two are buffers that come with layers that Torch7 saved.
local SCRATCH = {'save_mean', 'save_std', '_input', '_gradOutput', 'buffer', 'buffer2', 'centered', 'normalized', 'std'}

function Base:clearState() return nn.Module.clearState(utils.clear(self, SCRATCH)) end

function Base:__tostring__()
   return ('%s (%dD) (%d)'):format(torch.type(self), self.nDim, self.running_mean and self.running_mean:numel() or 0)
end
