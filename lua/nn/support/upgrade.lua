--- Brings a layer or criterion that has just been read from an older layout to the present one.
-- Files say little about their age, so each upgrade goes by the fields that it finds, and leaves new layouts alone.
-- Settings that old layers merely lack have defaults in their classes.
local nest = require 'nn.support.nest'

local UPGRADES = {}

local function isFilled(x) return torch.isTensor(x) and x:dim() > 0 end

-- Old versions of some layers kept a neighbour's tensor, or a view of it, where we write.
local function untie(layer, ...)
   for _, field in ipairs{...} do layer[field] = nest.map(layer[field], function(x) return x:clone() end) end
end

-- These only point their tensors at others, but even that must not happen to the neighbour's.
local function ownHandles(layer)
   for _, field in ipairs{'output', 'gradInput'} do
      if torch.isTensor(layer[field]) then layer[field] = layer[field].new(layer[field]) end
   end
end

for _, name in ipairs{'nn.AddConstant', 'nn.Dropout', 'nn.MulConstant'} do
   UPGRADES[name] = function(layer) return layer.inplace and ownHandles(layer) end
end
UPGRADES['nn.L1Penalty'] = ownHandles

UPGRADES['nn.SelectTable'] = function(layer) untie(layer, 'gradInput') end
UPGRADES['nn.Convert'] = function(layer) return layer.converter and untie(layer, 'output', 'gradInput') end

-- The reduction of a vector was a number.
local function upgradeReduction(layer)
   if type(layer.output) == 'number' then layer.output = (layer.gradInput or torch.Tensor()).new() end
end
UPGRADES['nn.Max'], UPGRADES['nn.Min'] = upgradeReduction, upgradeReduction

UPGRADES['nn.Sum'] = function(layer)
   upgradeReduction(layer)
   if layer.squeeze == nil then untie(layer, 'gradInput') end
end

for _, name in ipairs{
   'SpatialConvolution', 'SpatialConvolutionMM', 'SpatialFullConvolution', 'VolumetricConvolution',
   'VolumetricFullConvolution',
} do
   UPGRADES['nn.' .. name] = function(layer) layer:backCompatibility() end
end

-- Torch7's backward pass left the gradients transposed in memory, where `getParameters` would pair them wrongly.
UPGRADES['nn.SpatialDepthWiseConvolution'] = function(layer)
   layer:backCompatibility()
   for _, x in pairs{layer.gradWeight, layer.gradBias} do x:set(x:contiguous()) end
end

-- The weight had a value for each tap of a plane's window, all equal.
UPGRADES['nn.SpatialSubSampling'] = function(layer)
   if not isFilled(layer.weight) or layer.weight:dim() ~= 3 then return end
   layer.weight = layer.weight[{{}, 1, 1}]:clone()
   layer.gradWeight = layer.gradWeight and layer.weight:clone():zero()
end

-- cudnn's layer of this name once called the constant `K`.
UPGRADES['nn.SpatialCrossMapLRN'] = function(layer) layer.k, layer.K = layer.K or layer.k, nil end

-- `running_std` was 1 / sqrt(variance + eps). Before any training, it was empty or zero.
UPGRADES['nn.BatchNormalization'] = function(layer)
   local inverse = layer.running_std
   if layer.running_var or not inverse then return end
   layer.running_std = nil
   if not isFilled(inverse) then
      layer.running_mean = nil
      return
   end
   layer.running_var = torch.pow(inverse, -2):add(-layer.eps)
   layer.running_var[inverse:eq(0)] = 1
end

local function upgradeLikelihood(criterion)
   criterion.total_weight_tensor = criterion.total_weight_tensor or criterion.gradInput.new(1):fill(1)
   criterion.target = criterion.target or torch.LongTensor{0}
   untie(criterion, 'target')
end
UPGRADES['nn.ClassNLLCriterion'], UPGRADES['nn.SpatialClassNLLCriterion'] = upgradeLikelihood, upgradeLikelihood

UPGRADES['nn.MultiLabelMarginCriterion'] = function(criterion)
   criterion.isTarget = criterion.isTarget or criterion.gradInput.new()
end

-- It was a Sigmoid and a BCECriterion, which had the settings.
UPGRADES['nn.MultiLabelSoftMarginCriterion'] = function(criterion)
   local entropy = criterion.nll
   if criterion.sigmoid or not entropy then return end
   criterion.sigmoid, criterion.weights, criterion.sizeAverage = criterion.lsm, entropy.weights, entropy.sizeAverage
   criterion.gradInput, criterion.lsm, criterion.nll = criterion.gradInput.new(), nil, nil
end

return function(layer)
   local class = getmetatable(layer)
   while class do
      local upgrade = UPGRADES[class.__typename]
      if upgrade then upgrade(layer) end
      class = getmetatable(class)
   end
end
