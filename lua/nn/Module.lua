--- The base of every layer.
-- A layer implements `updateOutput`, `updateGradInput` and, if it has parameters, `accGradParameters`. The first two
-- leave their results in `output` and `gradInput`. Scripts replace fields and methods at any time, so nothing here
-- remembers one between calls; setting `gradInput` to nil asks a layer not to compute it.
local keepFrame = require('nn.support.errors').keepFrame
local loadedOnCpu = require('torch.substitutes').loadedOnCpu
local utils = require 'nn.utils'
local firstForward = require 'nn.support.firstForward'

local Module = torch.class('nn.Module')
require 'nn.support.common'(Module)
require 'nn.support.parameters'(Module)
require 'nn.support.tree'(Module)

function Module:__init()
   self.output, self.gradInput = torch.Tensor(), torch.Tensor()
   self._type = self.output:type()
end

function Module:updateOutput() return self.output end
function Module:updateGradInput() return self.gradInput end
function Module:accGradParameters() end

function Module:forward(input)
   if loadedOnCpu[self] then return firstForward(self, input) end
   return keepFrame(self:updateOutput(input))
end

-- Each backward pass is `updateGradInput`, and then its way of dealing with the parameters' gradients.
for pass, accumulate in pairs{backward = 'accGradParameters', backwardUpdate = 'accUpdateGradParameters'} do
   Module[pass] = function(self, input, gradOutput, scale)
      self:updateGradInput(input, gradOutput)
      self[accumulate](self, input, gradOutput, scale or 1)
      return self.gradInput
   end
end

function Module:__call__(input, gradOutput)
   self:forward(input)
   if not gradOutput then return self.output end
   self:backward(input, gradOutput)
   return self.output, self.gradInput
end

function Module:training() self.train = true end
function Module:evaluate() self.train = false end
function Module:clearState() return utils.clear(self, 'output', 'gradInput') end

--- Casts every tensor of the layer (see `nn.utils.recursiveType`); with no argument, returns the present type.
function Module:type(typeName, cache)
   if not typeName then return self._type end
   utils.castFields(self, typeName, cache or {})._type = typeName
   return self
end

function Module:write(file)
   local fields = {}
   for field, value in pairs(self) do fields[field] = value end
   file:writeObject(fields)
end
