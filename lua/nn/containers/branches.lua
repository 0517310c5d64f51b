--- Containers that run their children side by side, and output the table of their results or join them.
local dims = require 'nn.support.dims'
local kernels = require('nn.THNN').kernels
local locating = require('nn.support.errors').locating
local nest = require 'nn.support.nest'
local passBack = require 'nn.support.passBack'
local refuse = require 'nn.support.refuse'

local function describe(self)
   local lines = {torch.type(self) .. ' {', '  input'}
   for i, child in ipairs(self.modules) do
      local stem = i < #self.modules and '    |' or '     '
      lines[#lines + 1] = ('%s`-> (%d): %s'):format(stem, i, (tostring(child):gsub('\n', '\n' .. stem .. '    ')))
   end
   return table.concat(lines, '\n') .. '\n     ... -> output\n}'
end

local truncate = nest.truncate

-- For a container that joins: the list of its children's outputs, and that of their parts of `gradOutput`.
local outputLists, gradientLists = require 'nn.support.cache'(), require 'nn.support.cache'()

local function allChildren(self) return #self.modules end

-- `row.inputOf(self, input, i)` is what child i is fed, and `row.count(self, input)` how many children run.
-- `row.gather(self, gradient, i, isFirst, input)` takes in that child's gradient, and returns the container's.
-- `row.joinsAlong` names the field with the dimension along which results are joined, `row.centred` if need be.
local function define(name, row)
   local class = torch.class(name, row.parent or 'nn.Container')
   local inputOf, gather, count = row.inputOf, row.gather, row.count or allChildren
   class.__tostring__ = describe

   local function joinedDim(self, outputs)
      return dims.resolve(self, outputs[1] or refuse(self, 'there is nothing to join'), self[row.joinsAlong])
   end

   -- The list of each child's gradOutput.
   local function split(self, input, gradOutput)
      local length = count(self, input)
      if not row.joinsAlong then
         nest.expectTable(self, gradOutput, length)
         return gradOutput
      end
      local outputs = truncate(outputLists[self] or {}, length)
      for i = 1, length do outputs[i] = self.modules[i].output end
      local parts = kernels.splitAs(gradientLists[self] or {}, gradOutput, outputs, joinedDim(self, outputs),
         row.centred)
      gradientLists[self] = parts
      return parts
   end

   function class:__init(...)
      nn.Container.__init(self)
      if not row.joinsAlong then self.output = {} end
      if row.init then row.init(self, ...) end
   end

   class.updateOutput = locating(function(self, input)
      local outputs, length = row.joinsAlong and (outputLists[self] or {}) or self.output, count(self, input)
      for i = 1, length do
         outputs[i] = self:rethrowErrors(self.modules[i], i, 'updateOutput', inputOf(self, input, i))
      end
      truncate(outputs, length)
      if not row.joinsAlong then return outputs end
      outputLists[self] = outputs
      kernels.JoinTable_updateOutput(outputs, self.output, joinedDim(self, outputs), row.centred)
      return self.output
   end)

   for _, method in ipairs{'updateGradInput', 'backward'} do
      class[method] = locating(function(self, input, gradOutput, scale)
         local parts, isFirst = split(self, input, gradOutput), true
         for i = 1, count(self, input) do
            local gradient = passBack(self, i, method, inputOf(self, input, i), parts[i], scale)
            if gradient and self.gradInput then
               self.gradInput, isFirst = gather(self, gradient, i, isFirst, input), false
            end
         end
         return self.gradInput
      end)
   end

   for _, method in ipairs{'accGradParameters', 'accUpdateGradParameters'} do
      class[method] = locating(function(self, input, gradOutput, scale)
         local parts = split(self, input, gradOutput)
         for i = 1, count(self, input) do
            self:rethrowErrors(self.modules[i], i, method, inputOf(self, input, i), parts[i], scale or 1)
         end
      end)
   end

   return class
end

-- Every child gets the whole input, so their gradients add up. The first is copied at once, since scripts let
-- branches share one gradInput.

local function whole(_, input) return input end

local function sum(self, gradient, _, isFirst)
   return isFirst and nest.copy(self.gradInput, gradient) or nest.add(self.gradInput, 1, gradient)
end

local function setDimension(self, dimension) self.dimension, self.outputSize = dimension, torch.LongStorage() end

define('nn.ConcatTable', {inputOf = whole, gather = sum})
define('nn.Concat', {inputOf = whole, gather = sum, init = setDimension, joinsAlong = 'dimension'})
define('nn.DepthConcat', {
   parent = 'nn.Concat', inputOf = whole, gather = sum, init = setDimension, joinsAlong = 'dimension', centred = true,
})

-- Child i gets slice i of the input. Children beyond the last slice do not run.

local function sliceCount(self, x)
   local dim = dims.resolve(self, x, self.inputDimension)
   if x:size(dim) > #self.modules then
      refuse(self, 'expected at most %d slices along dimension %d, got %s', #self.modules, dim, x)
   end
   return x:size(dim)
end

local function slice(self, x, i)
   local dim = dims.resolve(self, x, self.inputDimension)
   return dims.drop(x:narrow(dim, i, 1), dim)
end

define('nn.Parallel', {
   init = function(self, inputDim, outputDim) self.inputDimension, self.outputDimension = inputDim, outputDim end,
   joinsAlong = 'outputDimension',
   count = sliceCount,
   inputOf = slice,
   gather = function(self, gradient, i, isFirst, input)
      local gradInput = isFirst and nest.zeros(self.gradInput, input) or self.gradInput
      slice(self, gradInput, i):copy(gradient)
      return gradInput
   end,
})

-- Child i gets entry i of the input.

local function entry(self, input, i)
   if type(input) ~= 'table' or input[i] == nil then nest.expectTable(self, input, #self.modules) end
   return input[i]
end

local function list(self, gradient, i, isFirst)
   if isFirst then truncate(self.gradInput, 0) end
   self.gradInput[i] = gradient
   return self.gradInput
end

define('nn.ParallelTable', {inputOf = entry, gather = list, init = function(self) self.gradInput = {} end})

local TIED = {'weight', 'bias', 'gradWeight', 'gradBias'}

local function extend(self, count)
   local layers = self.modules
   self.module = layers[1] or refuse(self, 'there is no layer to apply')
   local tied = self.shared == false and {} or self.sharedparams or TIED
   for i = #layers + 1, count do layers[i] = self.module:clone(unpack(tied)) end
   return count
end

-- Its children are one layer and as many clones as the input needs, which share parameters unless `shared` is false.
local MapTable = define('nn.MapTable', {
   init = function(self, layer, shared)
      self.gradInput, self.shared, self.sharedparams = {}, shared ~= false, {unpack(TIED)}
      self:add(layer)
   end,
   count = function(self, input)
      nest.expectTable(self, input, 0)
      return extend(self, #input)
   end,
   inputOf = entry,
   gather = list,
})

function MapTable:add(layer)
   if self.module then refuse(self, 'it takes a single layer') end
   self.module, self.modules[1] = layer, layer
   return self
end

function MapTable:resize(count) truncate(self.modules, math.max(1, extend(self, count))) end

-- Tied parameters must move once only.
function MapTable:updateParameters(learningRate)
   for i = 1, self.shared == false and #self.modules or math.min(1, #self.modules) do
      self.modules[i]:updateParameters(learningRate)
   end
end

-- Clones with parameters of their own are more than state.
function MapTable:clearState()
   if self.shared ~= false then truncate(self.modules, 1) end
   return nn.Container.clearState(self)
end

function MapTable:__tostring__()
   if not self.module then return torch.type(self) .. ' { }' end
   return ('%s {\n  %s\n}'):format(torch.type(self), (tostring(self.module):gsub('\n', '\n        ')))
end
