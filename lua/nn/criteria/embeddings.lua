--- Losses for learning embeddings and rankings. A label is 1 or -1; a single one may be given as a number.
local loss = require 'nn.support.loss'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local rows = require 'nn.support.rows'

-- `row.score(self, input)` gives a number for each label, and `row.backward(self, gradScores, input)` turns the
-- gradient by those into the gradients by the input's tensors.
-- `row.loss(self, scores, labels)` and `row.derivative` go by element.
local function define(name, row)
   local class, parent = torch.class(name, 'nn.Criterion')

   local function prepare(self, input, target)
      if row.takesPair then nest.expectTensors(self, input, 2) else nest.expectTensor(self, input) end
      if row.unlabelled then target = nil end
      if target and type(target) ~= 'number' then nest.expectTensor(self, target) end
      local scores = row.score(self, input)
      local labels = type(target) == 'number' and scores:clone():fill(target) or target and target:typeAs(scores)
      if not row.unlabelled and (not labels or labels:nElement() ~= scores:nElement()) then
         refuse(self, 'size mismatch, expected %d labels, got %s', scores:nElement(), labels or 'none')
      end
      local count = row.takesPair and scores:size(1) or scores:nElement()
      return scores, labels, self.sizeAverage == false and 1 or count
   end

   function class:__init(...)
      parent.__init(self)
      if row.takesPair and not row.unlabelled then self.gradInput = {torch.zeros(1), torch.zeros(1)} end
      row.init(self, ...)
   end

   function class:updateOutput(input, target)
      local scores, labels, divisor = prepare(self, input, target)
      self.output = row.loss(self, scores, labels):sum() / divisor
      return self.output
   end

   function class:updateGradInput(input, target)
      local scores, labels, divisor = prepare(self, input, target)
      local first, second = row.backward(self, row.derivative(self, scores, labels):div(divisor), input)
      local gradInput = nest.like(self.gradInput, input)
      if second then
         gradInput[1]:copy(first)
         gradInput[2]:copy(second)
      else
         gradInput:copy(first)
      end
      self.gradInput = gradInput
      return gradInput
   end
end

-- Ones where the comparison holds and zeros elsewhere, in the type of `x`.
local function where(x, comparison, value) return x[comparison](x.new(), x, value) end

local function averaged(defaultMargin)
   return function(self, margin) self.margin, self.sizeAverage = margin or defaultMargin, true end
end

-- A distance counts in full for label 1, and for -1 by how far it falls short of the margin.
-- `clamp` keeps a NaN, which `cmax` would hide.
local function hinge(margin, distances, labels)
   local shortfalls = (margin - distances):clamp(0, math.huge)
   return shortfalls:cmul(where(labels, 'eq', -1)):addcmul(distances, where(labels, 'eq', 1))
end

local function hingeDerivative(margin, distances, labels)
   return where(distances, 'le', margin):cmul(where(labels, 'eq', -1)):neg():add(where(labels, 'eq', 1))
end

local function distanceLoss(self, ...) return hinge(self.margin, ...) end
local function distanceDerivative(self, ...) return hingeDerivative(self.margin, ...) end

define('nn.HingeEmbeddingCriterion', {
   init = averaged(1), loss = distanceLoss, derivative = distanceDerivative,
   score = function(_, input) return input end,
   backward = function(_, gradScores) return gradScores end,
})

-- The distance is the L1 norm of the difference of two whole tensors.
define('nn.L1HingeEmbeddingCriterion', {
   takesPair = true, loss = distanceLoss, derivative = distanceDerivative,
   init = function(self, margin) self.margin = margin or 1 end,
   score = function(_, input) return (input[1] - input[2]):view(-1):norm(1, 1) end,
   backward = function(_, gradScores, input)
      local gradient = (input[1] - input[2]):sign():mul(gradScores[1])
      return gradient, -gradient
   end,
})

-- The distance is 1 - cosine, and the margin is a cosine.
define('nn.CosineEmbeddingCriterion', {
   takesPair = true, init = averaged(0),
   score = function(self, input) return 1 - rows.cosines(rows.pair(self, input)) end,
   loss = function(self, ...) return hinge(1 - self.margin, ...) end,
   derivative = function(self, ...) return hingeDerivative(1 - self.margin, ...) end,
   backward = function(self, gradScores, input)
      return rows.cosinesBackward(gradScores:neg(), rows.pair(self, input))
   end,
})

local function difference(_, input) return input[1] - input[2] end
local function differenceBackward(_, gradScores) return gradScores, -gradScores end
local function shortfall(self, differences, labels) return self.margin - torch.cmul(differences, labels) end

-- Label 1 asks for the first to exceed the second by the margin, and -1 for the reverse.
define('nn.MarginRankingCriterion', {
   takesPair = true, init = averaged(1), score = difference, backward = differenceBackward,
   loss = function(...) return shortfall(...):clamp(0, math.huge) end,
   derivative = function(self, differences, labels)
      return where(shortfall(self, differences, labels), 'ge', 0):cmul(labels):neg()
   end,
})

-- For distances `{similar, dissimilar}`, log(1 + exp(similar - dissimilar)).
define('nn.DistanceRatioCriterion', {
   takesPair = true, unlabelled = true, score = difference, backward = differenceBackward,
   init = function(self, sizeAverage) self.sizeAverage = sizeAverage ~= false end,
   loss = function(_, excess) return loss.softPlus(excess) end,
   derivative = function(_, excess) return torch.sigmoid(excess) end,
})
