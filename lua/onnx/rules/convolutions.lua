--- Rules for THNN's convolutions.
local lists = require 'onnx.lists'
local ops = require 'onnx.ops'
local rules = require 'onnx.rules'

local kernel, op = rules.kernel, ops.op

-- `weight` has the elements of ONNX's, with `planes` as its first size. `window` is from `ops.settings`, and has
-- `extra` if the convolution is transposed.
local function convolve(x, weight, planes, bias, window, groups)
   weight = ops.value(weight)
   local others = math.floor(lists.product(weight.shape) / planes / lists.product(window.taps))
   weight = ops.reshape(weight, lists.join({planes, others}, window.taps))
   return op(window.extra and 'ConvTranspose' or 'Conv', {x, weight, bias}, {
      kernel_shape = window.taps, strides = window.stride, dilations = window.dilation, output_padding = window.extra,
      pads = window.pad and lists.join(window.pad, window.pad), group = groups,
   })
end

local function overPlanes(a, weight, planes, bias, window, groups)
   return ops.batched(a.input, #window.taps + 2, function(x)
      return convolve(x, weight, planes, bias, window, groups)
   end)
end

local function tapsOf(weight, rank) return {unpack(weight:size():totable(), weight:dim() - rank + 1)} end

for name, settings in pairs{
   Convolution = 'taps stride pad dilation',
   FullConvolution = 'taps stride pad dilation extra',
   SpatialConvolutionMM = 'taps stride pad',
   SpatialDilatedConvolution = 'taps stride pad dilation',
   SpatialFullConvolution = 'taps stride pad extra',
   SpatialFullDilatedConvolution = 'taps stride pad dilation extra',
   VolumetricConvolution = 'stride pad',
   VolumetricConvolutionMM = 'taps stride pad',
   VolumetricDilatedConvolution = 'taps stride pad dilation',
   VolumetricFullConvolution = 'stride pad extra',
   VolumetricFullDilatedConvolution = 'stride pad dilation extra',
} do
   kernel(name, function(a)
      local rank = (a.is_volumetric or name:find('^Volumetric')) and 3 or 2
      local window = ops.settings(a.settings, rank, settings)
      window.taps = window.taps or tapsOf(a.weight, rank)
      return overPlanes(a, a.weight, a.weight:size(1), a.bias, window, a.groups)
   end)
end

-- The parameters have the multiplier before the planes.
kernel('SpatialDepthWiseConvolution', function(a)
   local window, multiplier = ops.settings(a.settings, 2, 'taps stride pad'), a.weight:size(1)
   local planes = a.input:size(a.input:dim() - 2)
   local weight = ops.transpose(ops.reshape(a.weight, multiplier, planes, lists.product(window.taps)), {2, 1, 3})
   local bias = a.bias and ops.reshape(a.bias:dim() == 2 and a.bias:t() or a.bias, planes * multiplier)
   return overPlanes(a, weight, planes * multiplier, bias, window, planes)
end)

-- A row of the weight has the frames before the features.
kernel('TemporalConvolution', function(a)
   local window, outputs = ops.settings(a.settings, 1, 'taps stride'), a.weight:size(1)
   local weight = ops.transpose(ops.reshape(a.weight, outputs, window.taps[1], a.input:size(a.input:dim())), {1, 3, 2})
   return ops.overFrames(a.input, function(x) return convolve(x, weight, outputs, a.bias, window) end)
end)

kernel('TemporalRowConvolution', function(a)
   local window, features = {taps = {a.taps}, stride = {a.stride}, pad = {a.pad}}, a.weight:size(1)
   if a.features_first then return overPlanes(a, a.weight, features, a.bias, window, features) end
   return ops.overFrames(a.input, function(x) return convolve(x, a.weight, features, a.bias, window, features) end)
end)

-- A dense convolution, with zeros for the planes that the table does not join.
for name, isTransposed in pairs{SpatialConvolutionMap = false, SpatialFullConvolutionMap = true} do
   kernel(name, function(a)
      if ops.value(a.weight).varies then ops.refuse('the weight of a connection table depends on the input') end
      local window = ops.settings(a.settings, 2, 'stride')
      window.taps, window.extra = tapsOf(a.weight, 2), isTransposed and {0, 0} or nil
      local dense = a.weight.new(a.outputs, a.inputs, unpack(window.taps)):zero()
      for link, planes in ipairs(a.table:double():totable()) do dense[planes[2]][planes[1]]:add(a.weight[link]) end
      dense = isTransposed and dense:transpose(1, 2) or dense
      return overPlanes(a, dense, dense:size(1), a.bias, window)
   end)
end

-- im2col, as a convolution that picks each tap of each plane, and then a matrix product for each position.
kernel('SpatialConvolutionLocal', function(a)
   local window = ops.settings(a.settings, 2, 'taps stride pad input output')
   local planes = a.input:size(a.input:dim() - 2)
   local taps, positions = lists.product(window.taps), lists.product(window.output)
   local outputs = math.floor(a.weight:nElement() / (positions * planes * taps))
   local picks = torch.eye(torch.FloatTensor(), taps):repeatTensor(planes, 1)
   return ops.batched(a.input, 4, function(x)
      local columns = op('Reshape', {convolve(x, picks, planes * taps, nil, window, planes), {0, 0, positions}})
      local products = op('MatMul', {ops.reshape(a.weight, positions, outputs, planes * taps),
         ops.transpose(columns, {3, 2, 1})})
      local sample = lists.join({outputs}, window.output)
      local y = op('Reshape', {ops.transpose(products, {3, 2, 1}), lists.join({0}, sample)})
      return a.bias and op('Add', {y, ops.reshape(a.bias, sample)}) or y
   end)
end)
