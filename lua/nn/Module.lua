--- The base of every layer.
-- A layer implements `updateOutput`, `updateGradInput` and, if it has parameters, `accGradParameters`. The first two
-- leave their results in `output` and `gradInput`. Scripts replace fields and methods at any time, so nothing here
-- remembers one between calls; setting `gradInput` to nil asks a layer not to compute it.
local copyable = require 'nn.support.copyable'
local loadedOnCpu = require('torch.substitutes').loadedOnCpu
local packing = require 'nn.support.packing'
local utils = require 'nn.utils'
local widen = require 'nn.support.widen'

local Module = torch.class('nn.Module')
copyable(Module)

function Module:__init()
   self.output, self.gradInput = torch.Tensor(), torch.Tensor()
   self._type = self.output:type()
end

-- Passes

function Module:updateOutput() return self.output end
function Module:updateGradInput() return self.gradInput end
function Module:accGradParameters() end

function Module:forward(input)
   if loadedOnCpu[self] then return widen(self, input) end
   return self:updateOutput(input)
end

function Module:backward(input, gradOutput, scale)
   self:updateGradInput(input, gradOutput)
   self:accGradParameters(input, gradOutput, scale or 1)
   return self.gradInput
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

-- Parameters

function Module:reset() end

--- The list of parameters and the list of their gradients, or nothing.
function Module:parameters()
   if self.weight then return {self.weight, self.bias}, {self.gradWeight, self.bias and self.gradBias} end
   if self.bias then return {self.bias}, {self.gradBias} end
end

function Module:zeroGradParameters()
   local _, gradients = self:parameters()
   for _, gradient in pairs(gradients or {}) do gradient:zero() end
end

function Module:updateParameters(learningRate)
   local parameters, gradients = self:parameters()
   for i, gradient in pairs(gradients or {}) do parameters[i]:add(-learningRate, gradient) end
end

--- Points the named tensors of this layer at those of `other`.
function Module:share(other, ...)
   for _, field in ipairs{...} do
      if self[field] then
         self[field]:set(other[field])
         self.shared, other.shared = true, true
      end
   end
   return self
end

--- Moves a list of tensors into one storage, and returns that as a vector.
function Module.flatten(tensors) return packing.apply(packing.plan(tensors or {})) end

--- Flattens the parameters and their gradients into two vectors whose elements correspond.
function Module:getParameters()
   local parameters, gradients = self:parameters()
   local values, slopes = packing.plan(parameters or {}), packing.plan(gradients or {})
   local aligned = values.size == slopes.size
   for i, offset in pairs(values.offsets) do aligned = aligned and offset == slopes.offsets[i] end
   if not aligned then
      error('getParameters: every parameter needs a gradient, and tied parameters need tied gradients', 2)
   end
   return packing.apply(values), packing.apply(slopes)
end

-- Gradient descent within the backward pass

function Module:backwardUpdate(input, gradOutput, learningRate)
   self:updateGradInput(input, gradOutput)
   self:accUpdateGradParameters(input, gradOutput, learningRate)
   return self.gradInput
end

function Module:accUpdateGradParameters(...)
   if self.shared then self:sharedAccUpdateGradParameters(...) else self:defaultAccUpdateGradParameters(...) end
end

--- Accumulates straight into the parameters, by passing them off as the gradients.
function Module:defaultAccUpdateGradParameters(input, gradOutput, learningRate)
   local kept = {self.gradWeight, self.gradBias}
   self.gradWeight, self.gradBias = self.weight, self.bias
   local finished, problem = pcall(self.accGradParameters, self, input, gradOutput, -learningRate)
   self.gradWeight, self.gradBias = kept[1], kept[2]
   if not finished then error(problem, 0) end
end

function Module:sharedAccUpdateGradParameters(input, gradOutput, learningRate)
   if not self:parameters() then return end
   self:zeroGradParameters()
   self:accGradParameters(input, gradOutput, 1)
   self:updateParameters(learningRate)
end

-- Casting and saving

--- Casts every tensor of the layer (see `nn.utils.recursiveType`); with no argument, returns the present type.
function Module:type(typeName, cache)
   if not typeName then return self._type end
   utils.castFields(self, typeName, cache or {})
   self._type = typeName
   return self
end

local function copyFields(to, from)
   for key, value in pairs(from) do to[key] = value end
   return to
end

function Module:write(file) file:writeObject(copyFields({}, self)) end
function Module:read(file) copyFields(self, file:readObject()) end

-- The tree of layers: any layer with a `modules` list has children.

local NONE = {}

local function append(list, items)
   for _, item in ipairs(items) do list[#list + 1] = item end
end

--- Calls `visit` on this layer and then on all below it.
function Module:apply(visit)
   visit(self)
   for _, child in ipairs(self.modules or NONE) do child:apply(visit) end
end

--- Puts `substitute(layer)` in the place of each layer. It does not descend into substitutes, which may be wrappers.
function Module:replace(substitute)
   local replacement = substitute(self)
   for i, child in ipairs(self.modules or NONE) do self.modules[i] = child:replace(substitute) end
   return replacement
end

function Module:listModules()
   local layers = {self}
   for _, child in ipairs(self.modules or NONE) do append(layers, child:listModules()) end
   return layers
end

--- The layers of exactly the named class, and the container of each. The top layer counts as its own container.
function Module:findModules(className, container)
   local layers, containers = {}, {}
   if torch.type(self) == className then layers[1], containers[1] = self, container or self end
   for _, child in ipairs(self.modules or NONE) do
      local found, holders = child:findModules(className, self)
      append(layers, found)
      append(containers, holders)
   end
   return layers, containers
end
