--- Weight normalisation (Salimans and Kingma): each output's weights are `g * v / |v|`, and `v` and `g` are learnt.
-- `weight` is derived from them at every forward pass while training, and once on the switch to evaluation.
local dims = require 'nn.support.dims'
local refuse = require 'nn.support.refuse'
local rows = require 'nn.support.rows'
local weighted = require 'nn.support.weighted'

local function derived(self, norms) return torch.cmul(self.v, rows.expand(torch.cdiv(self.g, norms), self.v)) end

-- Takes in a gradient by the derived weights, which has the shape of `v`.
local function accumulate(self, norms, gradient, scale)
   local units = rows.normalize(self.v, norms)
   self.gradG:add(scale, rows.dots(gradient, units))
   self.gradV:addcmul(scale, rows.normalizeBackward(gradient, units, norms), rows.expand(self.g, units))
end

-- `refresh` names the method that derives `weight`.
local function normalised(name, parentName, refresh)
   local class, parent = torch.class(name, parentName)

   function class:updateOutput(input)
      if self.train ~= false or self.weight:dim() == 0 then self[refresh](self) end
      return parent.updateOutput(self, input)
   end

   function class:evaluate()
      self[refresh](self)
      parent.evaluate(self)
   end

   function class:parameters()
      return {self.v, self.g, self.bias}, {self.gradV, self.gradG, self.bias and self.gradBias}
   end

   for _, method in ipairs{'zeroGradParameters', 'updateParameters', 'share', 'sharedAccUpdateGradParameters'} do
      class[method] = nn.Module[method]
   end
   class.accUpdateGradParameters = nn.Module.sharedAccUpdateGradParameters
   return class, parent
end

local LinearWeightNorm, Linear = normalised('nn.LinearWeightNorm', 'nn.Linear', 'updateWeightMatrix')

local function clampedNorms(self, x) return x:norm(2, 2):cmax(self.eps) end

function LinearWeightNorm:__init(inputSize, outputSize, hasBias, eps)
   self.inputSize, self.outputSize, self.eps = inputSize, outputSize, eps or 1e-16
   for _, field in ipairs{'v', 'g', 'norm', 'scale'} do self[field] = torch.Tensor() end
   Linear.__init(self, inputSize, outputSize, hasBias)
   self.gradV, self.gradG, self.gradWeight = self.gradWeight, torch.zeros(outputSize, 1), nil
end

function LinearWeightNorm:reset(deviation)
   self.weight:resize(self.outputSize, self.inputSize)
   return weighted.reset(self, deviation, self.inputSize):initFromWeight()
end

function LinearWeightNorm:initFromWeight(weight)
   weight = weight or self.weight
   self.v:resizeAs(weight):copy(weight)
   self.g:resize(weight:size(1), 1):copy(clampedNorms(self, weight))
   return self
end

function LinearWeightNorm:updateWeightMatrix()
   self.weight:resizeAs(self.v):copy(derived(self, clampedNorms(self, self.v)))
end

function LinearWeightNorm:accGradParameters(input, gradOutput, scale)
   Linear.accGradParameters(self, input, gradOutput, scale) -- the bias alone, as there is no gradWeight
   local gradient = torch.mm(rows.of(self, gradOutput):t(), rows.of(self, input))
   accumulate(self, clampedNorms(self, self.v), gradient, scale or 1)
end

-- A layer of `class` with the weight and bias of `source`.
local function recast(class, source)
   local layer = class(source.weight:size(2), source.weight:size(1), source.bias ~= nil):type(source.weight:type())
   layer.weight:copy(source.weight)
   if source.bias then layer.bias:copy(source.bias) end
   return layer
end

function LinearWeightNorm.fromLinear(linear) return recast(nn.LinearWeightNorm, linear):initFromWeight() end

function LinearWeightNorm:toLinear()
   self:updateWeightMatrix()
   return recast(nn.Linear, self)
end

function LinearWeightNorm:clearState() return Linear.clearState(nn.utils.clear(self, 'weight')) end

function LinearWeightNorm:__tostring__() return weighted.describe(self, self.inputSize .. ' -> ' .. self.outputSize) end

-- Decorates any layer with a `weight`, whose dimension `outputDim` runs over the outputs.
local WeightNorm, Decorator = normalised('nn.WeightNorm', 'nn.Decorator', 'updateWeight')

local function outputsFirst(self, weight)
   for dim = self.outputDim, 2, -1 do weight = weight:transpose(dim - 1, dim) end
   return weight
end

local function paddedNorms(self) return rows.norms(self.v, 1e-4) end

function WeightNorm:__init(layer, outputDim)
   Decorator.__init(self, layer)
   local weight = layer.weight or refuse(self, 'expected a layer with a weight, got %s', torch.type(layer))
   self.weight, self.gradWeight, self.bias, self.gradBias = weight, layer.gradWeight, layer.bias, layer.gradBias
   self.outputDim = dims.resolve(self, weight, outputDim or 1)
   local outputs = weight:size(self.outputDim)
   self.otherDims, self.weightSize = weight:nElement() / outputs, weight:size()
   self.viewIn, self.viewOut = dims.storage(outputs, self.otherDims), outputsFirst(self, weight):size()
   self.v, self.gradV = weight.new(self.viewIn), weight.new(self.viewOut):zero()
   for _, field in ipairs{'g', 'gradG', '_norm', '_scale'} do self[field] = weight.new(outputs, 1):zero() end
   self:resetInit()
end

function WeightNorm:resetInit()
   self.g:copy(self.v:normal(0, math.sqrt(2 / self.otherDims)):norm(2, 2))
   if self.bias then self.bias:zero() end
end

function WeightNorm:updateWeight()
   outputsFirst(self, self.modules[1].weight):copy(derived(self, paddedNorms(self)))
end

function WeightNorm:accGradParameters(input, gradOutput, scale)
   local gradWeight = self.modules[1].gradWeight:zero()
   Decorator.accGradParameters(self, input, gradOutput, scale)
   accumulate(self, paddedNorms(self), dims.reshaped(outputsFirst(self, gradWeight), self.viewIn), 1)
end

-- Torch7 leaves the derived weight out of its files.
function WeightNorm:read(file)
   Decorator.read(self, file)
   if self.weight then return end
   local layer = self.modules[1]
   self.weight, self.gradWeight = self.v.new(self.weightSize), self.v.new(self.weightSize):zero()
   layer.weight, layer.gradWeight = self.weight, self.gradWeight
   self:updateWeight()
end
