--- The methods of nn.Module that deal with parameters. Call it with the class.
-- A layer whose parameters are not `weight` and `bias` overrides `parameters`.
local packing = require 'nn.support.packing'

local methods = {}

function methods:reset() end

--- The list of parameters and the list of their gradients, or nothing.
function methods:parameters()
   if self.weight then return {self.weight, self.bias}, {self.gradWeight, self.bias and self.gradBias} end
   if self.bias then return {self.bias}, {self.gradBias} end
end

-- Calls `visit(parameter, gradient, extra)` for each parameter that has a gradient.
local function eachGradient(layer, visit, extra)
   if layer.parameters == methods.parameters then -- without making its lists
      if layer.weight and layer.gradWeight then visit(layer.weight, layer.gradWeight, extra) end
      if layer.bias and layer.gradBias then visit(layer.bias, layer.gradBias, extra) end
      return
   end
   local parameters, gradients = layer:parameters()
   for i, gradient in pairs(gradients or {}) do visit(parameters[i], gradient, extra) end
end

local function zero(_, gradient) gradient:zero() end
local function descend(parameter, gradient, learningRate) parameter:add(-learningRate, gradient) end

function methods:zeroGradParameters() eachGradient(self, zero) end
function methods:updateParameters(learningRate) eachGradient(self, descend, learningRate) end

--- Moves a list of tensors into one storage, and returns that as a vector.
function methods.flatten(tensors) return packing.apply(packing.plan(tensors or {})) end

--- Flattens the parameters and their gradients into two vectors whose elements correspond.
function methods:getParameters()
   local parameters, gradients = self:parameters()
   for _, gradient in pairs(gradients or {}) do
      if not torch.isTensor(gradient) then
         error("getParameters: a sparse gradient, such as nn.IndexLinear's, cannot be flattened; "
            .. 'train that layer with updateParameters', 2)
      end
   end
   local plan, gradientPlan = packing.plan(parameters or {}), packing.plan(gradients or {})
   local aligned = plan.size == gradientPlan.size
   for i, offset in pairs(plan.offsets) do aligned = aligned and offset == gradientPlan.offsets[i] end
   if not aligned then
      error('getParameters: every parameter needs a gradient, and tied parameters need tied gradients', 2)
   end
   return packing.apply(plan), packing.apply(gradientPlan)
end

--- Gradient descent within the backward pass.
function methods:accUpdateGradParameters(input, gradOutput, learningRate)
   local method = self.shared and self.sharedAccUpdateGradParameters or self.defaultAccUpdateGradParameters
   method(self, input, gradOutput, learningRate)
end

--- By way of the gradients, which is safe when the parameters are tied.
function methods:sharedAccUpdateGradParameters(input, gradOutput, learningRate)
   if not self:parameters() then return end
   self:zeroGradParameters()
   self:accGradParameters(input, gradOutput, 1)
   self:updateParameters(learningRate)
end

--- Straight into `weight` and `bias`, which stand in for their gradients meanwhile.
function methods:defaultAccUpdateGradParameters(input, gradOutput, learningRate)
   local gradWeight, gradBias = self.gradWeight, self.gradBias
   self.gradWeight, self.gradBias = self.weight, self.bias
   local finished, problem = pcall(self.accGradParameters, self, input, gradOutput, -learningRate)
   self.gradWeight, self.gradBias = gradWeight, gradBias
   if not finished then error(problem, 0) end
end

--- Points the named tensors of this layer at those of `other`.
function methods:share(other, ...)
   for _, field in ipairs{...} do
      if self[field] then
         self[field]:set(other[field])
         self.shared, other.shared = true, true
      end
   end
   return self
end

return function(class)
   for name, method in pairs(methods) do class[name] = method end
end
