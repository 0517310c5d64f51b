--- The cross entropy of `batch x classes x ...` scores and `batch x ...` labels, with a weight for each class if given.
local define = require 'cudnn.layers.define'
local flattened = require 'cudnn.layers.flattened'
local refuse = require 'nn.support.refuse'

local Spatial = define('SpatialCrossEntropyCriterion', 'nn.Criterion')

function Spatial:__init(weights)
   nn.Criterion.__init(self)
   self.slsm = torch.getmetatable('cudnn.SpatialLogSoftMax').new()
   self.nll, self.sizeAverage = nn.SpatialClassNLLCriterion(weights), true
end

function Spatial:updateOutput(input, target)
   self.nll.sizeAverage = self.sizeAverage
   self.output = self.nll:updateOutput(self.slsm:updateOutput(input), target)
   return self.output
end

function Spatial:updateGradInput(input, target)
   self.gradInput = self.slsm:updateGradInput(input, self.nll:updateGradInput(self.slsm.output, target))
   return self.gradInput
end

local Volumetric = define('VolumetricCrossEntropyCriterion', 'nn.Criterion')

function Volumetric:__init(weights)
   nn.Criterion.__init(self)
   self.scec = Spatial.new(weights)
end

local function operands(self, input, target)
   local scores, labels = flattened(self, input, 5), flattened(self, target, 4)
   if input:size(3) ~= target:size(2) then
      refuse(self, 'size mismatch, got scores of %s and labels of %s', input, target)
   end
   return scores, labels
end

function Volumetric:updateOutput(input, target)
   if self.sizeAverage ~= nil then self.scec.sizeAverage = self.sizeAverage end
   self.output = self.scec:updateOutput(operands(self, input, target))
   return self.output
end

function Volumetric:updateGradInput(input, target)
   return self.gradInput:viewAs(self.scec:updateGradInput(operands(self, input, target)), input)
end
