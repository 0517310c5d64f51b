--- The classes of twins.lua: nn's layers, with cudnn's constructors and methods.
local define = require 'cudnn.layers.define'
local refuse = require 'nn.support.refuse'
local tuning = require 'cudnn.layers.tuning'
local twins = require 'cudnn.twins'
local utils = require 'nn.utils'
local weighted = require 'nn.support.weighted'

local classes = {}
for name, defaults in pairs(twins) do classes[name] = define(name, 'nn.' .. name, defaults) end

local function each(pattern, extend)
   for name, class in pairs(classes) do
      if name:find(pattern) then extend(class, torch.getmetatable('nn.' .. name)) end
   end
end

each('Convolution$', function(class, parent)
   for name, method in pairs(tuning) do class[name] = method end
   function class:backCompatibility() end -- nn's would reshape the weight
   -- cudnn.torch saved views of a whole batch in these.
   function class:clearState() return parent.clearState(utils.clear(self, 'input_slice', 'output_slice')) end
end)

-- The spatial convolutions take `groups` after nn's arguments, and their padH does not default to padW.
for name, count in pairs{SpatialConvolution = 8, SpatialDilatedConvolution = 10, SpatialFullConvolution = 10} do
   classes[name].__init = function(self, ...)
      local arguments = {...}
      arguments[8], self.groups = arguments[8] or 0, arguments[count + 1] or 1
      weighted.checkSizes(self, self.groups)
      self.reset = function() end -- the weights are drawn once, at their final size
      nn[name].__init(self, unpack(arguments, 1, count))
      self.reset = nil
      if self.groups % 1 ~= 0 or self.nInputPlane % self.groups ~= 0 or self.nOutputPlane % self.groups ~= 0 then
         refuse(self, 'cannot divide %s and %s planes into %s groups', self.nInputPlane, self.nOutputPlane, self.groups)
      end
      local size = self.weight:size()
      size[2] = size[2] / self.groups
      self.weight, self.gradWeight = self.weight.new(size), self.weight.new(size):zero()
      self:reset()
   end
end

-- Average pooling takes what max pooling does: padding, `ceil`, and a stride that defaults to the kernel's size.
for _, family in ipairs{'Spatial', 'Volumetric'} do
   local class, maximum = classes[family .. 'AveragePooling'], nn[family .. 'MaxPooling']
   class.ceil, class.floor = maximum.ceil, maximum.floor
   function class:__init(...)
      maximum.__init(self, ...)
      self.indices = nil
   end
end

each('BatchNormalization$', function(class, parent)
   class.__version = 2

   -- As in cudnn.torch, `updateGradInput` also adds to the parameters' gradients. Scripts that share gradInput between
   -- layers count on that, since `gradOutput` is overwritten by the time of `accGradParameters`.
   class.updateGradInput = parent.backward
   class.sharedAccUpdateGradParameters = weighted.updateDirectly

   -- So this has work only in `backwardUpdate`, where the parameters stand in for their gradients.
   function class:accGradParameters(...)
      if self.weight and rawequal(self.gradWeight, self.weight) then parent.accGradParameters(self, ...) end
   end

   -- With halves, the parameters and the statistics stay floats.
   function class:type(typeName, cache)
      if typeName ~= 'torch.CudaHalfTensor' then return parent.type(self, typeName, cache) end
      parent.type(self, 'torch.CudaTensor', cache)
      self.output, self.gradInput = self.output:type(typeName), self.gradInput and self.gradInput:type(typeName)
      self._type = typeName
      return self
   end
end)

function classes.SpatialCrossMapLRN:__init(size, ...) nn.SpatialCrossMapLRN.__init(self, size or 5, ...) end

-- Unlike nn's, these two can work in place.
for _, name in ipairs{'Tanh', 'Sigmoid'} do
   local class, parent = classes[name], nn[name]

   function class:__init(inplace)
      parent.__init(self)
      self.inplace = inplace or false
   end

   function class:updateOutput(input)
      if self.inplace then self.output:set(input) end
      return parent.updateOutput(self, input)
   end

   function class:updateGradInput(input, gradOutput)
      if self.inplace and self.gradInput then self.gradInput:set(gradOutput:contiguous()) end
      return parent.updateGradInput(self, input, gradOutput)
   end
end
