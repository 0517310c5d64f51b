--- A steady step makes no Lua garbage, and still sees what scripts change between steps.
local t = ...
require 'cudnn'
require 'nngraph'
local models = require 'lib.models'
local chain = models.chain

local function R(...) return models.random(...):cuda() end

local function filled(container, ...)
   for _, layer in ipairs{...} do container:add(layer) end
   return container
end

local function cell()
   local x, state = nn.Identity()(), nn.Identity()()
   local sums = nn.CAddTable(){nn.Linear(3, 6)(nn.LookupTable(5, 3)(x)), nn.Linear(3, 6)(state)}
   local gate, candidate = nn.SplitTable(2)(nn.Reshape(2, 3)(sums)):split(2)
   local mixed = nn.CMulTable(){nn.Sigmoid()(gate), nn.CSubTable(){nn.Tanh()(candidate), state}}
   return nn.gModule({x, state}, {mixed, nn.LogSoftMax()(nn.Dropout()(mixed))})
end

local function convnet()
   local branch = chain(nn.SpatialConvolution(2, 2, 3, 3, 1, 1, 1, 1), nn.SpatialBatchNormalization(2), nn.ReLU(true))
   local wide = filled(nn.Concat(2), nn.SpatialFullConvolution(2, 1, 1, 1), nn.Narrow(2, 1, 1))
   return chain(
      filled(nn.ConcatTable(), branch, nn.Identity()), nn.CAddTable(true), nn.SpatialZeroPadding(1), wide,
      filled(nn.ConcatTable(), nn.SpatialMaxPooling(2, 2), nn.SpatialAveragePooling(2, 2, 2, 2)), nn.JoinTable(2),
      nn.Mean(4), nn.View(12), nn.Linear(12, 3))
end

-- In bytes for each step, with the compiler off, since its traces are garbage too.
local function garbage(step)
   local jit = rawget(_G, 'jit')
   if jit then jit.off() end
   collectgarbage('stop')
   for _ = 1, 3 do step() end
   local before = collectgarbage('count')
   for _ = 1, 5 do step() end
   local bytes = (collectgarbage('count') - before) * 1024 / 5
   collectgarbage('restart')
   if jit then jit.on() end
   return bytes
end

t.test('a graph makes no garbage', function()
   local net, loss, labels = cell():cuda(), nn.ClassNLLCriterion():cuda(), torch.CudaTensor{1, 3}
   local input, gradOutput = {labels, R(2, 3)}, {R(2, 3)}
   t.equal(garbage(function()
      net:zeroGradParameters()
      loss:forward(net:forward(input)[2], labels)
      gradOutput[2] = loss:backward(net.output[2], labels)
      net:backward(input, gradOutput)
   end), 0)
end)

t.test('containers and the common layers make no garbage', function()
   local net, loss, x, labels = convnet():cuda(), nn.CrossEntropyCriterion():cuda(), R(2, 2, 4, 4), R(2):fill(2)
   t.equal(garbage(function()
      loss:forward(net:forward(x), labels)
      net:backward(x, loss:backward(net.output, labels))
      net:updateParameters(1e-3)
   end), 0)
end)

t.test('the NLL returns its total weight, whether or not that lies beside the loss', function()
   local scores, labels = torch.CudaTensor{{-1, -2}, {-3, -4}}, torch.CudaTensor{2, 1}
   local loss = nn.ClassNLLCriterion(torch.Tensor{2, 3}, false):cuda()
   t.equal(torch.pointer(loss.output_tensor:storage()), torch.pointer(loss.total_weight_tensor:storage()))
   t.close(torch.Tensor{loss:forward(scores, labels)}, torch.Tensor{12, 5})
   loss.total_weight_tensor = torch.CudaTensor(1)
   t.close(torch.Tensor{loss:forward(scores, labels)}, torch.Tensor{12, 5})
end)

t.test('a table that a pass has returned keeps its entries', function()
   local a, b = nn.Identity()(), nn.Identity()()
   local first, second = {R(2), R(2)}, {R(2), R(2)}
   for _, layer in ipairs{nn.gModule({a, b}, {a, b}), nn.NarrowTable(1, 2)} do
      local output, gradInput = layer:forward(first), layer:backward(first, first)
      layer:backward(second, layer:forward(second))
      assert(rawequal(output[2], first[2]) and rawequal(gradInput[2], first[2]))
      assert(rawequal(layer.output[2], second[2]))
   end
   local split, x = nn.SplitTable(1), R(2, 2)
   local slices = split:forward(x)
   split:forward(R(2, 2))
   t.close(slices[2], x[2])
end)

t.test('a graph runs the nodes that its list has now', function()
   local x = nn.Identity()()
   local double = nn.MulConstant(2)(x)
   local net, input = nn.gModule({x}, {double}):cuda(), R(2)
   net:forward(input)
   local shift = nn.AddConstant(1):cuda()(x)
   double.data.mapindex[1] = shift.data
   table.insert(net.forwardnodes, 3, shift)
   t.close(net:forward(input), (input + 1) * 2)
   net.forwardnodes[3] = nn.AddConstant(3):cuda()(x)
   double.data.mapindex[1] = net.forwardnodes[3].data
   t.close(net:forward(input), (input + 3) * 2)
end)

t.test("a layer or a method that is replaced in a graph runs in the next pass, and its error says where", function()
   local node = nn.Tanh()()
   local net, x = chain(nn.Identity(), nn.gModule({node}, {node})):cuda(), R(2)
   net:forward(x)
   node.data.module = nn.MulConstant(2):cuda()
   t.close(net:forward(x), x * 2)
   function node.data.module.updateOutput() error('burnt', 0) end
   for _ = 1, 2 do
      t.raises(function() net:forward(x) end, 'layer 2.1 of nn.Sequential (nn.MulConstant): burnt')
   end
end)
