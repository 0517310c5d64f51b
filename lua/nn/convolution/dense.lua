--- Convolutions over `[batch x] nInputPlane x [time x] height x width`, in which every plane feeds every other.
-- Each takes the two counts of planes, then the kernel's size, the stride and the padding along each axis.
-- With a field `groups`, the planes are cut into that many groups that do not feed each other, and the weight's
-- second size is that much smaller.
local Tensor = require 'nn.support.Tensor'
local defineConvolution = require 'nn.convolution.define'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local weighted = require 'nn.support.weighted'
local windows = require 'nn.convolution.window'

local PLAIN, DILATED, FULL = {'k', 'd', 'pad'}, {'k', 'd', 'pad', 'dilation'}, {'k', 'd', 'pad', 'adj'}
local TOO_LARGE = {
   Spatial = 'adjW and adjH must be smaller than dW and dH',
   Volumetric = 'adjT, adjW and adjH must be smaller than dT, dW and dH',
}

-- The adjustment along an axis that makes the output of a transposed layer as large as `guide`, which has the axis
-- `fromEnd` dimensions before its last.
local function adjustment(guide, fromEnd, k, d, pad) return (guide:size(guide:dim() - fromEnd) + 2 * pad - k) % d end

local function guideOf(self, input)
   if type(input) ~= 'table' then return end
   nest.expectTensors(self, input, 2)
   return input[2]
end

-- What the kernels take: whether they are volumetric, the groups, then each setting for every axis, and then `...`.
local function spatial(self, ...)
   return false, self.groups or 1, self.kW, self.kH, self.dW or 1, self.dH or 1, self.padW or 0, self.padH or 0,
      self.dilationW or 1, self.dilationH or 1, ...
end

local function volumetric(self, ...)
   return true, self.groups or 1, self.kT, self.kW, self.kH, self.dT or 1, self.dW or 1, self.dH or 1,
      self.padT or 0, self.padW or 0, self.padH or 0, self.dilationT or 1, self.dilationW or 1, self.dilationH or 1, ...
end

local function settingsFor(family, transposed)
   local common = family == 'Spatial' and spatial or volumetric
   return function(self, input, scale)
      if not transposed then
         nest.expectTensor(self, input)
         return common(self, scale)
      end
      local guide = guideOf(self, input)
      local adjW = guide and adjustment(guide, 0, self.kW, self.dW, self.padW or 0) or self.adjW or 0
      local adjH = guide and adjustment(guide, 1, self.kH, self.dH, self.padH or 0) or self.adjH or 0
      if common == spatial then return spatial(self, adjW, adjH, scale) end
      local adjT = guide and adjustment(guide, 2, self.kT, self.dT, self.padT or 0) or self.adjT or 0
      return volumetric(self, adjT, adjW, adjH, scale)
   end
end

-- `row.arguments` are the constructor's settings. `row.flat` keeps the weight as a matrix.
local function define(name, row)
   local family, arguments = name:match('Spatial') or 'Volumetric', row.arguments
   local window, transposed = windows[family:lower()], arguments == FULL
   return defineConvolution(name, {
      parent = row.parent,
      kernel = transposed and 'FullConvolution' or 'Convolution',
      init = function(self, inputs, outputs, ...)
         weighted.checkSizes(self, inputs, outputs)
         self.nInputPlane, self.nOutputPlane = inputs, outputs
         window:store(self, arguments, ...)
         if row.flat then return weighted.allocate(self, outputs, outputs, inputs * window:taps(self)) end
         if not transposed then return weighted.allocate(self, outputs, outputs, inputs, window:sizes(self)) end
         local strides = window:get(self, 'd')
         for axis, extra in ipairs(window:get(self, 'adj')) do
            if extra >= strides[axis] then refuse(self, TOO_LARGE[family]) end
         end
         for _, buffer in ipairs(row.buffers) do self[buffer] = torch.Tensor() end
         weighted.allocate(self, outputs, inputs, outputs, window:sizes(self))
      end,
      settings = settingsFor(family, transposed),
      fanIn = function(self) return self.nInputPlane * window:taps(self) end,
      describe = function(self)
         local text = window:describe(self, arguments)
         return row.silentBias and ('%s(%s)'):format(torch.type(self), text) or weighted.describe(self, text)
      end,
   })
end

define('nn.SpatialConvolution', {arguments = PLAIN})
define('nn.SpatialConvolutionMM', {arguments = PLAIN, flat = true})
define('nn.VolumetricConvolution', {arguments = PLAIN, silentBias = true})

-- These also take the distances between the kernel's taps.
define('nn.SpatialDilatedConvolution', {parent = 'nn.SpatialConvolution', arguments = DILATED})
define('nn.VolumetricDilatedConvolution', {parent = 'nn.VolumetricConvolution', arguments = DILATED})

-- Transposed convolutions: the output's width is (width - 1) * dW - 2 * padW + kW + adjW. They also take adjW and
-- its kin. Given `{input, guide}` they ignore those, and adjust the output to the guide's size.
-- Their buffers are unused here, but Torch7 expects them of a saved layer.
local transposed = {
   define('nn.SpatialFullConvolution', {arguments = FULL, buffers = {'ones'}}),
   define('nn.VolumetricFullConvolution',
          {arguments = FULL, buffers = {'ones', 'finput', 'fgradInput'}, silentBias = true}),
}

for _, class in ipairs(transposed) do
   local updateGradInput = class.updateGradInput

   -- `gradInput` takes the form of the input. Only the guide's size matters, so its gradient is zero.
   function class:updateGradInput(input, gradOutput)
      local pair = type(self.gradInput) == 'table' and self.gradInput
      if pair then self.gradInput = pair[1] or gradOutput.new() end
      if updateGradInput(self, input, gradOutput) and type(input) == 'table' then
         local zero = input[2].new(1):zero():storage()
         local strides = torch.LongStorage(input[2]:dim()):fill(0)
         self.gradInput = {self.gradInput, input[2].new(zero, 1, input[2]:size(), strides)}
      end
      return self.gradInput
   end
end

-- Each pass first calls `backCompatibility`, and so does loading: scripts set old fields on new layers, too.

local function upgradePadding(self)
   if self.padding then self.padW, self.padH, self.padding = self.padding, self.padding, nil end
   self.padW, self.padH = self.padW or 0, self.padH or 0
end

nn.SpatialConvolutionMM.backCompatibility, nn.SpatialFullConvolution.backCompatibility = upgradePadding, upgradePadding

-- A weight that came from a SpatialConvolutionMM is a matrix.
function nn.SpatialConvolution:backCompatibility()
   upgradePadding(self)
   if not self.weight or Tensor.dim(self.weight) ~= 2 then return end
   for _, field in ipairs{'weight', 'gradWeight'} do
      self[field] = self[field] and self[field]:view(self.nOutputPlane, -1, self.kH, self.kW)
   end
end

function nn.VolumetricConvolution:backCompatibility()
   self.padT, self.padW, self.padH = self.padT or 0, self.padW or 0, self.padH or 0
end

-- Before it had adjustments, this layer called its padding `pT`, `pW` and `pH`, and its weight had outputs first.
function nn.VolumetricFullConvolution:backCompatibility()
   if self.adjW and self.padW then return end
   for _, field in ipairs(self.adjW and {} or {'weight', 'gradWeight'}) do
      local old = self[field]
      if old and old:dim() == 5 then self[field] = old:transpose(1, 2):contiguous() end
   end
   for _, letter in ipairs{'T', 'W', 'H'} do
      self['pad' .. letter] = self['pad' .. letter] or self['p' .. letter] or 0
      self['adj' .. letter] = self['adj' .. letter] or 0
   end
end
