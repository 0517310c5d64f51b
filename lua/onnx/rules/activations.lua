--- Rules for THNN's activations, its linear layer and its batch normalisation.
local lists = require 'onnx.lists'
local ops = require 'onnx.ops'
local rules = require 'onnx.rules'

local kernel, op = rules.kernel, ops.op

for _, name in ipairs{'Abs', 'Sigmoid', 'Tanh'} do kernel(name, function(a) return op(name, {a.input}) end) end

kernel('Square', function(a) return op('Mul', {a.input, a.input}) end)
kernel('Sqrt', function(a) return op('Sqrt', {op('Add', {a.input, a.eps or 0})}) end)
kernel('HardTanh', function(a) return op('Clip', {a.input, a.a, a.b}) end)
kernel('LeakyReLU', function(a) return op('LeakyRelu', {a.input}, {alpha = a.slope}) end)
kernel('ELU', function(a) return op('Elu', {a.input}, {alpha = a.alpha}) end)
kernel('HardShrink', function(a) return op('Shrink', {a.input}, {lambd = a.lambda}) end)
kernel('SoftShrink', function(a) return op('Shrink', {a.input}, {lambd = a.lambda, bias = a.lambda}) end)
kernel('LogSigmoid', function(a) return op('Neg', {op('Softplus', {op('Neg', {a.input})})}) end)

kernel('Threshold', function(a)
   if a.a == 0 and a.b == 0 then return op('Relu', {a.input}) end
   return op('Where', {op('LessOrEqual', {a.input, a.a}), a.b, a.input})
end)

-- From the usual threshold of 20 on, a float cannot tell the curve from the line.
kernel('SoftPlus', function(a)
   local scaled = op('Mul', {a.input, a.beta})
   local curve = op('Div', {op('Softplus', {scaled}), a.beta})
   return a.threshold >= 20 and curve or op('Where', {op('Greater', {scaled, a.threshold}), a.input, curve})
end)

kernel('PReLU', function(a)
   local x, planes = a.input, a.planes
   local isSample = x:dim() == 1 or x:dim() == 3 and x:size(1) == planes and x:size(2) ~= planes
   return op('PRelu', {x, ops.column(a.weight, planes == 0 and 0 or x:dim() - (isSample and 1 or 2))})
end)

kernel('RReLU', function(a)
   if not a.training then return op('LeakyRelu', {a.input}, {alpha = (a.low + a.high) / 2}) end
   return op('PRelu', {a.input, op('RandomUniformLike', {a.input}, {low = a.low, high = a.high})})
end)

kernel('GatedLinear', function(a)
   local values, gates = op('Split', {a.input}, {axis = (a.dim or a.input:dim()) - 1}, 2)
   return op('Mul', {values, op('Sigmoid', {gates})})
end)

-- One or three dimensions are a sample.
for name, operator in pairs{SoftMax = 'Softmax', LogSoftMax = 'LogSoftmax'} do
   kernel(name, function(a) return op(operator, {a.input}, {axis = 1 - a.input:dim() % 2}) end)
end

kernel('Linear', function(a)
   return ops.batched(a.input, 2, function(x) return op('Gemm', {x, a.weight, a.bias}, {transB = 1}) end)
end)

-- The statistics of the batch are those of one instance that has all of each channel.
kernel('BatchNormalization', function(a)
   local shape, channels = a.input:size():totable(), a.input:size(2)
   local weight, bias = a.weight or a.input.new(channels):fill(1), a.bias or a.input.new(channels):zero()
   if not a.training then
      return op('BatchNormalization', {a.input, weight, bias, a.running_mean, a.running_variance}, {epsilon = a.eps})
   end
   local swap = lists.make(#shape, function(dim) return dim <= 2 and 3 - dim or dim end)
   local swapped = ops.transpose(a.input, swap)
   local instance = ops.reshape(swapped, 1, channels, math.floor(a.input:nElement() / channels))
   local normalised = op('InstanceNormalization', {instance, weight, bias}, {epsilon = a.eps})
   normalised.shape = instance.shape
   return ops.transpose(ops.reshape(normalised, swapped.shape), swap)
end, 'output saved_mean saved_inverse_deviation')
