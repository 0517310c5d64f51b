--- Losses of a score for each class. A label is a class, from 1: a number, or an element of a tensor of any type.
local Tensor = require 'nn.support.Tensor'
local indices = require 'nn.support.indices'
local loss = require 'nn.support.loss'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local reuse = require 'nn.support.reuse'

-- The labels as the kernels take them. Those of another type are converted in the buffer `target`.
local function labels(self, input, target)
   nest.expectTensor(self, input)
   if type(target) ~= 'number' and not torch.isTensor(target) then
      refuse(self, 'expected a label or a tensor of labels, got %s', torch.type(target))
   end
   local converted = indices.into(input, target, self.target)
   if not rawequal(converted, target) then self.target = converted end
   return converted
end

-- Minus the score of the true class, times that class's weight. The average is over those weights, whose total the
-- forward pass returns as well, and leaves for the backward pass.
local function likelihood(name, init)
   local class = loss.define(name, {
      init = function(self, weights, sizeAverage, ...)
         loss.weigh(self, weights, sizeAverage)
         -- As neighbours, they leave a GPU in one transfer.
         self.output_tensor, self.total_weight_tensor = unpack(torch.Tensor{0, 1}:split(1))
         self.target = torch.LongTensor{0}
         if init then init(self, ...) end
      end,
      extra = 'total_weight_tensor',
      target = function(self, input, target)
         target = labels(self, input, target)
         -- Given a single sample, Torch7 read the first label and let any others be.
         local hasSurplus = Tensor.dim(input) == 1 and Tensor.dim(target) == 1 and Tensor.size(target, 1) > 1
         return hasSurplus and target:narrow(1, 1, 1) or target
      end,
      settings = function(self)
         local total = self.total_weight_tensor
         -- A half would overflow.
         if torch.typename(total) == 'torch.CudaHalfTensor' then self.total_weight_tensor = total:cuda() end
         return self.sizeAverage, self.weights, self.total_weight_tensor, self.ignoreIndex
      end,
   })
   class.__len = loss.length
   indices.guard(class)
end

likelihood('ClassNLLCriterion', function(self, ignoreIndex) self.ignoreIndex = ignoreIndex or -100 end)
likelihood('SpatialClassNLLCriterion')

-- The mean over false classes of max(0, margin - true score + false score)^p.
indices.guard(loss.define('MultiMarginCriterion', {
   init = function(self, p, weights, margin)
      self.p, self.margin = p or 1, margin or 1
      if self.p ~= 1 and self.p ~= 2 then refuse(self, 'expected a power of 1 or 2, got %s', p) end
      loss.weigh(self, weights)
   end,
   target = labels,
   settings = function(self) return self.sizeAverage, self.p or 1, self.weights, self.margin end,
}))

-- The same with a margin and a power of 1, for each true class. The target lists those, and is filled up with zeros.
indices.guard(loss.define('MultiLabelMarginCriterion', {
   init = function(self) self.sizeAverage, self.isTarget = true, torch.Tensor() end,
   target = labels,
   settings = function(self) return self.isTarget, self.sizeAverage end,
}))

-- LogSoftMax and then ClassNLLCriterion. Dimensions of size 1 are ignored.
local CrossEntropy, Criterion = torch.class('nn.CrossEntropyCriterion', 'nn.Criterion')

function CrossEntropy:__init(weights, sizeAverage)
   Criterion.__init(self)
   self.lsm, self.nll = nn.LogSoftMax(), nn.ClassNLLCriterion(weights, sizeAverage)
   self.sizeAverage, self.oldSizeAverage = self.nll.sizeAverage, self.nll.sizeAverage
end

local scoreViews, labelViews = require 'nn.support.cache'(), require 'nn.support.cache'()

local function squeezed(self, views, x)
   if type(x) == 'number' then return x end
   nest.expectTensor(self, x)
   local view = reuse(views[self], torch.typename(x))
   views[self] = view
   return torch.squeeze(view, x)
end

-- Scripts set `sizeAverage` here or in `nll`, so only a change here is passed on.
local function inner(self)
   if self.sizeAverage ~= self.oldSizeAverage then
      self.nll.sizeAverage, self.oldSizeAverage = self.sizeAverage, self.sizeAverage
   end
   return self.nll
end

function CrossEntropy:updateOutput(input, target)
   local logProbabilities = self.lsm:updateOutput(squeezed(self, scoreViews, input))
   self.output = inner(self):updateOutput(logProbabilities, squeezed(self, labelViews, target))
   return self.output
end

function CrossEntropy:updateGradInput(input, target)
   local gradient = inner(self):updateGradInput(self.lsm.output, squeezed(self, labelViews, target))
   return self.gradInput:viewAs(self.lsm:updateGradInput(squeezed(self, scoreViews, input), gradient), input)
end

indices.guard(CrossEntropy)
