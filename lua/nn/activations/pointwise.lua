--- Activations that are one native kernel. The output has the shape of the input.
-- With `inplace`, forward overwrites the input and backward overwrites `gradOutput`.
local kernels = require('nn.THNN').kernels
local refuse = require 'nn.support.refuse'

local function nothing() end

-- `row.init(self, ...)` stores the constructor's arguments, and `row.settings(self)` returns them for the kernel.
-- `row.gradFromOutput` marks a kernel that derives the slope from the output, and takes that as its last argument.
local function define(name, row)
   local class, parent = torch.class('nn.' .. name, 'nn.Module')
   local forward, backward = name .. '_updateOutput', name .. '_updateGradInput'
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
