--- The workload with a sparse input. sparse.py has the same one.
require 'nn'

local function sparse_linear(size, class)
   local inputs, rows, length = size(1000000, 1000), size(1024, 16), 100
   local layer = nn.SparseLinear(1, 1):type(class)
   local weight, bias = layer.weight:resize(256, inputs):uniform(-1, 1), layer.bias:resize(256):uniform(-1, 1)
   local all, samples = torch.Tensor(rows, length, 2):uniform(), {}
   all:select(3, 1):random(inputs)
   for i = 1, rows do samples[i] = all[i]:type(class) end
   return {inputs = {all, weight, bias}, step = function() return layer:forward(samples) end}
end

return {sparse_linear = sparse_linear}
