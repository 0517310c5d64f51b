--- `cudnn.convert(model, package [, isExempt])`: replaces each layer by its twin in cudnn or nn, if it has one.
-- Containers and graphs change in place. The new layers have the tensors of the old, so nothing is copied.
local twins = require 'cudnn.twins'

-- Other names for what a twin does.
local ALIASES = {
   ['nn.SpatialConvolutionMM'] = 'SpatialConvolution', ['inn.SpatialCrossResponseNormalization'] = 'SpatialCrossMapLRN',
}

-- nn's softmax is over the planes of a picture, and cudnn's, unless it is told so, over all of it.
local SOFTMAX = {cudnn = {mode = 'CUDNN_SOFTMAX_MODE_CHANNEL'}, nn = {}}

local function converted(layer, target)
   local source, name = torch.type(layer):match('^(%a+)%.(.*)')
   local alias = target == 'cudnn' and ALIASES[torch.type(layer)]
   if not alias and source ~= (target == 'nn' and 'cudnn' or 'nn') then return layer end
   local defaults = twins[alias or name] or (name == 'SoftMax' or name == 'LogSoftMax') and SOFTMAX[target]
   if not defaults then return layer end
   local twin = {}
   for _, fields in ipairs{defaults, layer} do
      for key, value in pairs(fields) do twin[key] = value end
   end
   return torch.setmetatable(twin, target .. '.' .. (alias or name))
end

local function convert(model, package, isExempt)
   local target = package == nn and 'nn' or package == cudnn and 'cudnn'
   if not target then error('convert: expected cudnn or nn to convert to, got ' .. torch.type(package), 2) end
   local made = {} -- a layer that is used twice stays one layer
   model = model:replace(function(layer)
      made[layer] = made[layer] or isExempt and isExempt(layer) and layer or converted(layer, target)
      return made[layer]
   end)
   -- A layer may name another in a field, as unpooling does its pooling layer.
   for _, layer in pairs(made) do
      for field, value in pairs(layer) do layer[field] = made[value] or value end
   end
   return model
end
require('torch.compat').neverCompile(convert)

return convert
