--- Convolutions over `[batch x] nInputPlane x [time x] height x width`, in which every plane feeds every other.
-- Each takes the two counts of planes, then the kernel's size, the stride and the padding along each axis.
-- With a field `groups`, the planes are cut into that many groups that do not feed each other, and the weight's
-- second size is that much smaller.
local filter = require 'nn.convolution.filter'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local weighted = require 'nn.support.weighted'
local windows = require 'nn.convolution.window'

local PLAIN, DILATED, FULL = {'k', 'd', 'pad'}, {'k', 'd', 'pad', 'dilation'}, {'k', 'd', 'pad', 'adj'}
local TOO_LARGE = {
   Spatial = 'adjW and adjH must be smaller than dW and dH',
   Volumetric = 'adjT, adjW and adjH must be smaller than dT, dW and dH',
}

-- What makes the output of a transposed layer as large as `guide`, along each axis.
local function adjustments(self, window, guide, list)
   local k, d, pad, last = window:get(self, 'k'), window:get(self, 'd'), window:get(self, 'pad'), guide:dim()
   for axis, dim in ipairs(window.rank == 2 and {last, last - 1} or {last - 2, last, last - 1}) do
      list[#list + 1] = (guide:size(dim) + 2 * pad[axis] - k[axis]) % d[axis]
   end
   return list
end

-- `row.arguments` are the constructor's settings. `row.flat` keeps the weight as a matrix.
local function define(name, row)
   local family, arguments = name:match('Spatial') or 'Volumetric', row.arguments
   local window, transposed = windows[family:lower()], arguments == FULL
   local class = filter(name, {
      parent = row.parent,
      kernel = family .. (transposed and 'FullGroupedConvolution' or 'GroupedConvolution'),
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
      settings = function(self, input)
         local list = window:gather(self, DILATED, {self.groups or 1})
         if type(input) ~= 'table' then return transposed and window:get(self, 'adj', list) or list end
         if not transposed then refuse(self, 'expected a tensor, got a table') end
         nest.expectTable(self, input, 2)
         return adjustments(self, window, input[2], list)
      end,
      fanIn = function(self) return self.nInputPlane * window:taps(self) end,
      describe = function(self)
         local text = window:describe(self, arguments)
         return row.silentBias and ('%s(%s)'):format(torch.type(self), text) or weighted.describe(self, text)
      end,
   })

   -- Files from before there was padding have no fields for it.
   function class:backCompatibility()
      for _, field in ipairs(window.fields.pad) do self[field] = self[field] or 0 end
   end
   return class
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

-- Before it had adjustments, this layer called its padding `pT`, `pW` and `pH`, and its weight had outputs first.
function nn.VolumetricFullConvolution:backCompatibility()
   for _, field in ipairs(self.adjW and {} or {'weight', 'gradWeight'}) do
      local old = self[field]
      if old and old:dim() == 5 then self[field] = old:transpose(1, 2):contiguous() end
   end
   for _, letter in ipairs{'T', 'W', 'H'} do
      self['pad' .. letter] = self['pad' .. letter] or self['p' .. letter] or 0
      self['adj' .. letter] = self['adj' .. letter] or 0
   end
end
