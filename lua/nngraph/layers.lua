--- The layers that nngraph puts into graphs. Like Torch7's, they start with only the fields that they need.
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

local function single(last, entry) return last and #last == 1 and rawequal(last[1], entry) and last or {entry} end

local JustElement = torch.class('nngraph.JustElement', 'nn.Module')
JustElement.clearState = nest.release

--- From `{x}` to `x`.
function JustElement:__init() self.gradInput = {} end

function JustElement:updateOutput(input)
   if type(input) ~= 'table' or #input ~= 1 then refuse(self, 'expecting one element, in a table') end
   self.output = input[1]
   return self.output
end

function JustElement:updateGradInput(_, gradOutput)
   self.gradInput = single(self.gradInput, gradOutput)
   return self.gradInput
end

local JustTable = torch.class('nngraph.JustTable', 'nn.Module')
JustTable.clearState = nest.release

--- From `x` to `{x}`.
function JustTable:__init() self.output = {} end

function JustTable:updateOutput(input)
   self.output = single(self.output, input)
   return self.output
end

function JustTable:updateGradInput(_, gradOutput)
   self.gradInput = gradOutput[1]
   return self.gradInput
end

local ModuleFromCriterion = torch.class('nn.ModuleFromCriterion', 'nn.Module')

--- From `{prediction, target}` to a tensor that holds the loss. The target's gradient is zero.
function ModuleFromCriterion:__init(criterion)
   self.criterion, self.output, self.gradInput = criterion, torch.Tensor(1), {}
end

function ModuleFromCriterion:updateOutput(input)
   nest.expectTable(self, input, 2)
   return self.output:resize(1):fill((self.criterion:updateOutput(input[1], input[2])))
end

function ModuleFromCriterion:updateGradInput(input, gradOutput)
   local gradInput, target, weight = self.gradInput, input[2], gradOutput[1]
   local gradient = self.criterion:updateGradInput(input[1], target)
   gradInput[1] = nest.mirror(gradInput[1], gradient, torch.mul, weight)
   gradInput[2] = type(target) == 'number' and 0 or nest.zeros(gradInput[2], target)
   return gradInput
end
