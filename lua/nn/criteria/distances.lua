--- Losses that sum a function of each element x and its target t, and with `sizeAverage` divide by their count.
-- The backward pass does not need the forward pass.
local broadcast = require 'nn.support.broadcast'
local kernels = require('nn.THNN').kernels
local loss = require 'nn.support.loss'
local refuse = require 'nn.support.refuse'
local utils = require 'nn.utils'

local function averaged(self) self.sizeAverage = true end

loss.define('AbsCriterion', {})      -- |d|, where d = x - t
loss.define('MSECriterion', {})      -- d^2
loss.define('SmoothL1Criterion', {}) -- d^2 / 2 where |d| < 1, else |d| - 1/2

loss.define('SoftMarginCriterion', {init = averaged}) -- log(1 + exp(-x t))

-- t (log(t) - x)
loss.define('DistKLDivCriterion', {
   init = averaged,
   target = function(self, input, target)
      if not (torch.isTensor(input) and torch.isTensor(target)) or input:isSameSizeAs(target) then return target end
      refuse(self, 'size mismatch, got an input of %s and a target of %s', input, target)
   end,
})

-- max(0, margin - x t)
loss.define('MarginCriterion', {
   init = function(self, margin) self.margin, self.sizeAverage = margin or 1, true end,
   settings = function(self) return self.sizeAverage, self.margin end,
})

-- -t log(x) - (1 - t) log(1 - x), with a weight for each element of a sample
local BCECriterion = loss.define('BCECriterion', {
   init = loss.weigh,
   settings = function(self, _, target)
      return self.sizeAverage, self.weights and broadcast.expand(self, self.weights, target)
   end,
})
BCECriterion.__len = loss.length

-- An input that is no probability makes the loss NaN, so only then is it worth a look.
local binaryEntropy = BCECriterion.updateOutput
function BCECriterion:updateOutput(input, target)
   local output = binaryEntropy(self, input, target)
   for _, x in ipairs(output ~= output and {input:min(), input:max()} or {}) do
      if x ~= x or x < 0 or x > 1 then refuse(self, 'expected inputs from 0 to 1, got %s', x) end
   end
   return output
end

-- The sum of |x|, with no target.
local L1Cost = torch.class('nn.L1Cost', 'nn.Criterion')

function L1Cost:updateOutput(input)
   self.output = torch.norm(input, 1)
   return self.output
end

function L1Cost:updateGradInput(input)
   kernels.L1Cost_updateGradInput(input, nil, self.gradInput)
   return self.gradInput
end

function L1Cost:clearState() return utils.clear(self, 'gradInput') end
