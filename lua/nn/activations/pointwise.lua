--- Activations that are one native kernel. The output has the shape of the input, except in GatedLinearUnit.
-- With `inplace`, forward overwrites the input and backward overwrites `gradOutput`.
local kernels = require('nn.THNN').kernels
local refuse = require 'nn.support.refuse'
local utils = require 'nn.utils'

local function nothing() end

-- `row.init(self, ...)` stores the constructor's arguments, and `row.settings(self)` returns them for the kernel.
-- `row.gradFromOutput` marks a kernel that takes the derivative from the output, and takes that before its settings.
-- `row.kernel` is the kernel's name, where that is not the layer's.
local function define(name, row)
   local class, parent = torch.class('nn.' .. name, 'nn.Module')
   local kernel = row.kernel or name
   local forward, backward = kernel .. '_updateOutput', kernel .. '_updateGradInput'
   local settings = row.settings or nothing
   local gradSettings = row.gradFromOutput and function(self) return self.output, settings(self) end or settings

   function class:__init(...)
      parent.__init(self)
      if row.init then row.init(self, ...) end
   end

   function class:updateOutput(input)
      kernels[forward](input, self.output, settings(self))
      return self.output
   end

   function class:updateGradInput(input, gradOutput)
      if self.gradInput then kernels[backward](input, gradOutput, self.gradInput, gradSettings(self)) end
      return self.gradInput
   end

   return class
end

local function setInplace(self, inplace)
   if inplace and inplace ~= true then refuse(self, 'expected a boolean for inplace, got %s', torch.type(inplace)) end
   self.inplace = inplace or false
end

define('Sigmoid', {gradFromOutput = true})
define('Tanh', {gradFromOutput = true})
define('Abs', {})
define('Square', {})
define('LogSigmoid', {})

-- Over the classes of a vector, of each row of a matrix, or of each pixel of `[batch x] classes x height x width`.
for _, name in ipairs{'SoftMax', 'LogSoftMax'} do
   define(name, {gradFromOutput = true})
   define('Spatial' .. name, {kernel = name, gradFromOutput = true})
end

-- x where x > threshold, else val
local Threshold = define('Threshold', {
   init = function(self, threshold, val, inplace)
      self.threshold, self.val = threshold or 1e-6, val or 0
      setInplace(self, inplace)
      self:validateParameters()
   end,
   settings = function(self)
      self:validateParameters()
      return self.threshold, self.val, self.inplace or false
   end,
})

-- In place, the backward pass sees only the output, and must still tell which side each element was on.
function Threshold:validateParameters()
   if self.inplace and self.val > self.threshold then
      refuse(self, 'in place, the value (%g) must not exceed the threshold (%g)', self.val, self.threshold)
   end
end

local ReLU = torch.class('nn.ReLU', 'nn.Threshold')
function ReLU:__init(inplace) Threshold.__init(self, 0, 0, inplace) end

-- x where x > 0, else negval * x. A negative slope loses the sign of x, so it never works in place.
local LeakyReLU = define('LeakyReLU', {
   init = function(self, negval, inplace)
      if type(negval) == 'boolean' then negval, inplace = nil, negval end
      self.negval = negval or 0.01
      setInplace(self, self.negval >= 0 and inplace)
   end,
   settings = function(self) return self.negval, self.inplace or false end,
})

function LeakyReLU:__tostring__() return ('%s(%g)'):format(torch.type(self), self.negval) end

-- x limited to [min_val, max_val]. Old files have neither field.
local HardTanh = define('HardTanh', {
   init = function(self, low, high, inplace)
      low, high = low or -1, high or 1
      if low >= high then refuse(self, 'expected the minimum (%g) to be below the maximum (%g)', low, high) end
      self.min_val, self.max_val = low, high
      setInplace(self, inplace)
   end,
   settings = function(self) return self.min_val or -1, self.max_val or 1, self.inplace or false end,
})

local Clamp = torch.class('nn.Clamp', 'nn.HardTanh')
function Clamp:__init(low, high) HardTanh.__init(self, low, high) end

define('ReLU6', {
   kernel = 'HardTanh',
   init = setInplace,
   settings = function(self) return 0, 6, self.inplace or false end,
})

-- sqrt(x + eps)
define('Sqrt', {
   gradFromOutput = true,
   init = function(self, eps) self.eps = eps or 0 end,
   settings = function(self) return self.eps end,
})

-- x where x > 0, else alpha * (exp(x) - 1)
local ELU = define('ELU', {
   gradFromOutput = true,
   init = function(self, alpha, inplace)
      self.alpha = alpha or 1
      if type(self.alpha) ~= 'number' then refuse(self, 'expected a number for alpha, got %s', torch.type(alpha)) end
      setInplace(self, inplace)
   end,
   settings = function(self) return self.alpha, self.inplace or false end,
})

function ELU:__tostring__() return ('%s (alpha:%f)'):format(torch.type(self), self.alpha) end

-- 0 within lambda of zero; elsewhere x, which SoftShrink moves by lambda towards zero.
for _, name in ipairs{'HardShrink', 'SoftShrink'} do
   define(name, {
      init = function(self, lambda) self.lambda = lambda or 0.5 end,
      settings = function(self) return self.lambda end,
   })
end

-- log(1 + exp(beta * x)) / beta, which is taken to be x where beta * x > threshold. Old files have neither field.
define('SoftPlus', {
   gradFromOutput = true,
   init = function(self, beta) self.beta, self.threshold = beta or 1, 20 end,
   settings = function(self) return self.beta or 1, self.threshold or 20 end,
})

-- The softmax of -x.
local SoftMin = torch.class('nn.SoftMin', 'nn.Module')

function SoftMin:updateOutput(input)
   kernels.SoftMax_updateOutput(torch.mul(input, -1), self.output)
   return self.output
end

function SoftMin:updateGradInput(input, gradOutput)
   if not self.gradInput then return end
   kernels.SoftMax_updateGradInput(input, torch.mul(gradOutput, -1), self.gradInput, self.output)
   return self.gradInput
end

-- The first half of dimension `dim`, by default the last, times the sigmoid of the second half.
define('GatedLinearUnit', {
   kernel = 'GatedLinear',
   init = function(self, dim) self.dim = dim end,
   settings = function(self) return self.dim end,
})

-- x where x > 0, else x times a learnt slope: one for all, or one for each plane.
local PReLU = define('PReLU', {
   init = function(self, planes)
      local count = math.max(planes or 1, 1)
      self.nOutputPlane, self.weight, self.gradWeight = planes or 0, torch.Tensor(count):fill(0.25), torch.zeros(count)
   end,
   settings = function(self) return self.weight, self.nOutputPlane end,
})

function PReLU:accGradParameters(input, gradOutput, scale)
   if not self.gradWeight then return end
   kernels.PReLU_accGradParameters(input, gradOutput, nil, self.weight, self.gradWeight, nil, nil, self.nOutputPlane,
      scale)
   return self.gradWeight
end

-- x where x > 0, else x times a slope from lower to upper: a random one while training, or else the mean.
local RReLU = define('RReLU', {
   init = function(self, lower, upper, inplace)
      lower, upper = lower or 1 / 8, upper or 1 / 3
      if lower < 0 or lower > upper then refuse(self, 'expected 0 <= lower <= upper, got %g and %g', lower, upper) end
      self.lower, self.upper, self.noise, self.train = lower, upper, torch.Tensor(), true
      setInplace(self, inplace)
   end,
   settings = function(self) return self.noise, self.lower, self.upper, self.train or false, self.inplace or false end,
})

function RReLU:clearState() return nn.Module.clearState(utils.clear(self, 'noise')) end
function RReLU:__tostring__() return ('%s (l:%f, u:%f)'):format(torch.type(self), self.lower, self.upper) end
