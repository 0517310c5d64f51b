--- Defines the classes that mean something other than any of nn's. They need only nn, and run on any device.
local define = require 'cudnn.layers.define'
local kernels = require('nn.THNN').kernels
local refuse = require 'nn.support.refuse'
local weighted = require 'nn.support.weighted'

require 'cudnn.layers.softmax'
require 'cudnn.layers.criteria'
require 'cudnn.layers.TemporalConvolution'
require 'cudnn.recurrent.RNN'

-- (ceiling [, inplace]): x limited to [0, ceiling].
local Clipped = define('ClippedReLU', 'nn.Module')

function Clipped:__init(ceiling, inplace)
   nn.Module.__init(self)
   if type(ceiling) ~= 'number' then refuse(self, 'expected a number as the ceiling, got %s', torch.type(ceiling)) end
   self.ceiling, self.inplace = ceiling, inplace or false
end

function Clipped:updateOutput(input)
   kernels.HardTanh_updateOutput(input, self.output, 0, self.ceiling, self.inplace or false)
   return self.output
end

function Clipped:updateGradInput(input, gradOutput)
   if not self.gradInput then return end
   kernels.HardTanh_updateGradInput(input, gradOutput, self.gradInput, 0, self.ceiling, self.inplace or false)
   return self.gradInput
end

-- ([size, alpha, beta, K]): x / (K + alpha * the mean of x^2 over the size x size pixels around it)^beta, by plane.
local Divisive = define('SpatialDivisiveNormalization', 'nn.Module')

function Divisive:__init(size, alpha, beta, K)
   nn.Module.__init(self)
   self.size, self.alpha, self.beta, self.K = size or 5, alpha or 1e-4, beta or 0.75, K or 2
   weighted.checkSizes(self, self.size)
end

local function composed(self, input)
   local before, after = math.floor((self.size - 1) / 2), math.floor(self.size / 2)
   local factor = nn.Sequential():add(nn.Square()):add(nn.SpatialZeroPadding(before, after, before, after))
      :add(nn.SpatialAveragePooling(self.size, self.size))
      :add(nn.MulConstant(self.alpha)):add(nn.AddConstant(self.K)):add(nn.Power(-self.beta))
   local whole = nn.Sequential():add(nn.ConcatTable():add(nn.Identity()):add(factor)):add(nn.CMulTable())
   whole:type(self.output:type()):updateOutput(input)
   return whole
end

function Divisive:updateOutput(input) return self.output:set(composed(self, input).output) end

function Divisive:updateGradInput(input, gradOutput)
   return self.gradInput and self.gradInput:set(composed(self, input):updateGradInput(input, gradOutput))
end
