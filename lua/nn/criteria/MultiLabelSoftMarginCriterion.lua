--- Binary cross-entropy of the sigmoid of each score, against a target of 0 or 1. `weights` has a factor per class.
local broadcast = require 'nn.support.broadcast'
local loss = require 'nn.support.loss'
local nest = require 'nn.support.nest'

local MultiLabelSoftMargin, parent = torch.class('nn.MultiLabelSoftMarginCriterion', 'nn.Criterion')

function MultiLabelSoftMargin:__init(weights, sizeAverage)
   parent.__init(self)
   loss.weigh(self, weights, sizeAverage)
   self.sigmoid = nn.Sigmoid()
end

local function weigh(self, values)
   if self.weights then values:cmul(broadcast.expand(self, self.weights, values)) end
   return self.sizeAverage and values:div(values:nElement()) or values
end

function MultiLabelSoftMargin:updateOutput(input, target)
   nest.expectTensor(self, input)
   self.output = weigh(self, loss.softPlus(input):addcmul(-1, input, target)):sum()
   return self.output
end

function MultiLabelSoftMargin:updateGradInput(input, target)
   return weigh(self, self.gradInput:csub(self.sigmoid:updateOutput(input), target))
end
