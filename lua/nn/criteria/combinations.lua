--- Criteria that are made of others, and the layer that is made of a criterion.
local errors = require 'nn.support.errors'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

-- A weighted sum. `row.select(self, i, input, target)` is what criterion i is given, and `row.part(gradInput, i)`
-- the part of the gradient that it adds to.
local function weightedSum(name, row)
   local class, parent = torch.class(name, 'nn.Criterion')

   function class:__init(...)
      parent.__init(self)
      self.criterions = {}
      row.init(self, ...)
   end

   function class:add(criterion, weight)
      if type(criterion) ~= 'table' then refuse(self, 'expected a criterion, got %s', torch.type(criterion)) end
      local count = #self.criterions + 1
      if torch.isStorage(self.weights) then self.weights:resize(count) end
      self.criterions[count], self.weights[count] = criterion, weight or 1
      return self
   end

   function class:updateOutput(input, target)
      self.output = 0
      for i, criterion in ipairs(self.criterions) do
         local loss = errors.call(self, criterion, i, 'updateOutput', row.select(self, i, input, target))
         self.output = self.output + self.weights[i] * loss
      end
      return self.output
   end

   function class:updateGradInput(input, target)
      self.gradInput = nest.zeros(self.gradInput, input)
      for i, criterion in ipairs(self.criterions) do
         local gradient = errors.call(self, criterion, i, 'updateGradInput', row.select(self, i, input, target))
         nest.add(row.part(self.gradInput, i), self.weights[i], gradient)
      end
      return self.gradInput
   end
end

weightedSum('nn.MultiCriterion', {
   init = function(self) self.weights = torch.DoubleStorage() end,
   select = function(_, _, input, target) return input, target end,
   part = function(gradInput) return gradInput end,
})

-- Criterion i gets entry i of the input, and of the target unless `repeatTarget` is set.
weightedSum('nn.ParallelCriterion', {
   init = function(self, repeatTarget) self.weights, self.gradInput, self.repeatTarget = {}, {}, repeatTarget end,
   select = function(self, i, input, target)
      if not torch.isTensor(input) then nest.expectTable(self, input, #self.criterions) end
      if self.repeatTarget then return input[i], target end
      if not torch.isTensor(target) then nest.expectTable(self, target, 0) end
      return input[i], target[i]
   end,
   part = function(gradInput, i) return gradInput[i] end,
})

local ModuleCriterion, Criterion = torch.class('nn.ModuleCriterion', 'nn.Criterion')

--- Passes the input and the target through a layer each, if given, before `criterion`. Those layers do not learn.
function ModuleCriterion:__init(criterion, inputModule, targetModule, castTarget)
   self.criterion, self.inputModule, self.targetModule = criterion, inputModule, targetModule
   self.castTarget = castTarget ~= false
end

function ModuleCriterion:updateOutput(input, target)
   self.input = self.inputModule and self.inputModule:forward(input)
   self.target = self.targetModule and self.targetModule:forward(target)
   self.output = self.criterion:forward(self.input or input, self.target or target)
   return self.output
end

function ModuleCriterion:updateGradInput(input, target)
   local gradient = self.criterion:backward(self.input or input, self.target or target)
   self.gradInput = self.inputModule and self.inputModule:backward(input, gradient) or gradient
   return self.gradInput
end

function ModuleCriterion:type(typeName, cache)
   cache = cache or {}
   if not self.castTarget and self.targetModule then cache[self.targetModule] = true end -- passed over as if done
   return Criterion.type(self, typeName, cache)
end

local CriterionTable, Module = torch.class('nn.CriterionTable', 'nn.Module')

--- A layer from `{input, target}` to the loss. Its gradient is the table of that by the input.
function CriterionTable:__init(criterion)
   Module.__init(self)
   self.criterion, self.gradInput = criterion, {criterion.gradInput}
end

function CriterionTable:updateOutput(input)
   nest.expectTable(self, input, 1)
   self.output = self.criterion:updateOutput(input[1], input[2])
   return self.output
end

function CriterionTable:updateGradInput(input)
   self.gradInput = {self.criterion:updateGradInput(input[1], input[2])}
   return self.gradInput
end
