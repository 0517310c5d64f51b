--- Convolutions and linear layers keep to each precision, whatever makes them fast.
local t = ...
require 'cunn'

local function distance(got, want) return got:double():dist(want:double()) / want:double():norm() end

-- The output and both gradients of a layer, in a tensor class.
local function passes(layer, class, input, gradOutput)
   layer, input = layer:clone():type(class), input:type(class)
   layer:zeroGradParameters()
   local output = layer:forward(input)
   return {output = output, gradInput = layer:backward(input, gradOutput:type(class)), gradWeight = layer.gradWeight}
end

-- Fills a layer's weight, an input and a gradOutput with floats from `fill`.
local function operands(layer, sizes, fill)
   local function filled(size) return fill(torch.FloatTensor(size)):double() end
   layer:noBias().weight:copy(filled(layer.weight:size()))
   local input = filled(torch.LongStorage(sizes))
   return layer, input, filled(layer:forward(input):size())
end

local function withinBound(bound, layer, input, gradOutput, class)
   local got = passes(layer, class or 'torch.CudaTensor', input, gradOutput)
   for name, want in pairs(passes(layer, 'torch.DoubleTensor', input, gradOutput)) do
      local off = distance(got[name], want)
      assert(off <= bound, ('%s is off by %g'):format(name, off))
   end
end

local function signed(x) return x:normal() end
local function positive(x) return x:uniform(0.5, 1) end
local function wide() return nn.SpatialConvolution(64, 32, 3, 3, 1, 1, 1, 1), {2, 64, 19, 23} end

for _, size in ipairs{1e-15, 1, 1e15} do
   t.test(('fp32 keeps its bound for operands of %g'):format(size), function()
      local layer, sizes = wide()
      withinBound(1e-5, operands(layer, sizes, function(x) return signed(x):mul(size) end))
   end)
end

t.test('fp32 keeps its bound for each sample of a batch whose sizes are far apart', function()
   local layer, sizes = wide()
   local _, input, gradOutput = operands(layer, sizes, signed)
   input[1]:mul(2 ^ 50)
   input[2]:mul(2 ^ -50)
   local got = passes(layer, 'torch.CudaTensor', input, gradOutput).output
   for sample = 1, 2 do t.close(distance(got[sample], layer:forward(input)[sample]), 0, 1e-5) end
end)

t.test('fp32 keeps its bound for long sums of positive terms', function()
   withinBound(1e-5, operands(nn.SpatialConvolution(1024, 16, 3, 3), {2, 1024, 12, 12}, positive))
end)

t.test('fp32 keeps its bound for a weight gradient of a million terms', function()
   for _, fill in ipairs{positive, signed} do
      withinBound(1e-5, operands(nn.SpatialConvolution(8, 8, 1, 1), {4, 8, 512, 512}, fill))
   end
end)

for _, mode in ipairs{'fp32', 'tf32'} do
   t.test(mode .. ' has NaNs and infinities where doubles have them', function()
      for spoilt = 1, 3 do
         -- With less padding, a GPU's dgrad has an infinite weight meet the zeros beyond the border.
         local layer = nn.SpatialConvolution(32, 32, 3, 3, 1, 1, spoilt == 3 and 2 or 0)
         local _, input, gradOutput = operands(layer, {2, 32, 40, 40}, signed)
         local x = ({input, gradOutput, layer.weight})[spoilt]
         x[{1, 2, 2, 2}], x[{2, 5, 3, 3}], x[{2, 9, 1, 1}] = math.huge, -math.huge, 0 / 0
         t.withPrecision(mode, function()
            local got = passes(layer, 'torch.CudaTensor', input, gradOutput)
            for name, want in pairs(passes(layer, 'torch.DoubleTensor', input, gradOutput)) do
               local function kinds(y) return y:ne(y):add(2, y:eq(math.huge)):add(3, y:eq(-math.huge)) end
               assert(kinds(got[name]:double()):equal(kinds(want)), ('%s, with operand %d spoilt'):format(name, spoilt))
            end
         end)
      end
   end)
end

for _, mode in ipairs{'fp32', 'tf32', 'fp16'} do
   t.test('a stack of layers keeps to ' .. mode, function()
      local net = nn.Sequential()
      for _, planes in ipairs{{3, 16}, {16, 32}, {32, 64}} do
         net:add(nn.SpatialConvolution(planes[1], planes[2], 3, 3)):add(nn.LeakyReLU(0.1, true))
      end
      net:add(nn.SpatialConvolution(64, 64, 3, 3, 2, 2, 1, 1)):add(nn.ReLU(true))
      net:add(nn.SpatialFullConvolution(64, 3, 4, 4, 2, 2, 3, 3))
      for _, side in ipairs{20, 90} do
         local input = torch.rand(2, 3, side, side)
         local want, twin = net:forward(input), net:clone():cuda()
         t.withPrecision(mode, function()
            for _ = 1, 2 do t.close(distance(twin:forward(input:cuda()), want), 0, mode == 'fp32' and 1e-5 or 3e-3) end
            t.equal(twin:get(3).output:type(), 'torch.CudaTensor')
            t.close(distance(twin:get(3).output, net:get(3).output), 0, mode == 'fp32' and 1e-5 or 3e-3)
            input[{1, 1, 9, 9}] = 0 / 0
            local got, spoilt = twin:forward(input:cuda()):double(), net:forward(input)
            assert(got:ne(got):equal(spoilt:ne(spoilt)), 'a NaN was lost')
         end)
      end
   end)
end

-- A layer this small is not timed, so it is always our own kernel that runs.
for mode, class in pairs{tf32 = 'torch.CudaTensor', fp32 = 'torch.CudaHalfTensor'} do
   t.test(('all passes keep to three digits at %s in a %s'):format(mode, class), function()
      local layer, input, gradOutput = operands(nn.SpatialConvolution(80, 48, 3, 2, 1, 1, 1, 0), {3, 80, 9, 12}, signed)
      t.withPrecision(mode, function() withinBound(1e-3, layer, input, gradOutput, class) end)
   end)
end

-- Such a layer's weights are read where they lie, and its gradient is added by the kernel that makes it.
for mode, bound in pairs{fp32 = 1e-5, tf32 = 1e-3, fp16 = 2e-3, bf16 = 1e-2} do
   t.test('layers with far more weights than pixels keep to ' .. mode .. ' at any place in a flat vector', function()
      local net = nn.Sequential():add(nn.SpatialConvolution(3, 137, 1, 1))
      net:add(nn.SpatialConvolution(137, 128, 4, 4, 2, 2, 1, 1)):add(nn.Tanh())
      net:add(nn.SpatialFullConvolution(128, 136, 4, 4, 2, 2, 1, 1))
      local twin, input, gradOutput = net:clone():cuda(), torch.randn(2, 3, 4, 6), torch.randn(2, 136, 4, 6)
      local want, got = select(2, net:getParameters()), select(2, twin:getParameters())
      t.withPrecision(mode, function()
         for step = 1, 4 do
            t.close(distance(twin:forward(input:cuda()), net:forward(input)), 0, bound)
            local gradInput = twin:backward(input:cuda(), gradOutput:cuda(), step)
            t.close(distance(gradInput, net:backward(input, gradOutput, step)), 0, bound)
            t.close(distance(got, want), 0, bound)
            cutorch.synchronize()
         end
      end)
   end)
end

t.test('products of a middling size keep to tf32 in any layout', function()
   local function matrix(rows, columns, isTransposed)
      if isTransposed then return torch.randn(columns, rows + 1):narrow(2, 2, rows):t() end
      return torch.randn(rows, columns)
   end
   for _, sizes in ipairs{{128, 784, 256}, {70, 1027, 131}, {1, 2048, 1000}, {300, 40, 520}} do
      local rows, depth, columns = unpack(sizes)
      for layout = 0, 3 do
         local host = {matrix(rows, columns, layout == 1), matrix(rows, depth, layout % 2 == 1),
                       matrix(depth, columns, layout > 1)}
         local out, a, b = unpack(nn.utils.recursiveType({unpack(host)}, 'torch.CudaTensor'))
         t.withPrecision('tf32', function()
            t.close(distance(out:addmm(0.5, out, 2, a, b), host[1]:addmm(0.5, host[1], 2, host[2], host[3])), 0, 1e-3)
            t.close(distance(out:fill(0 / 0):mm(a, b), host[2] * host[3]), 0, 1e-3)
         end)
      end
   end
end)

-- The bytes that `work` leaves allocated, and its result.
local function growth(work)
   local function allocated()
      cutorch.synchronize()
      collectgarbage()
      return cutorch.memoryStats().allocated
   end
   local before, result = allocated(), work()
   return allocated() - before, result
end

t.test("a layer's gradient takes no memory until it is used", function()
   local grown, layer = growth(function() return nn.Linear(1024, 1024):cuda() end)
   assert(grown < 1.1 * 2 ^ 22, grown)
   layer.gradWeight[{2, 3}] = 5
   t.close({layer.gradWeight:sum(), layer.gradWeight:min()}, {5, 0})
   t.equal(1 / torch.FloatTensor(2 ^ 15):zero():mul(-1):cuda()[7], -math.huge)
end)

t.test("a pooling's indices take no memory in inference, and are still there to be read", function()
   local layer, input = nn.SpatialMaxPooling(2, 2), torch.randperm(2 ^ 18):view(2, 8, 128, 128)
   local twin, x = layer:clone():cuda(), input:cuda()
   local grown = growth(function()
      for _ = 1, 3 do twin:forward(x) end
   end)
   assert(grown < 1.1 * 2 ^ 18, grown)
   t.close(twin:backward(x, twin.output), layer:backward(input, layer:forward(input)), 0)
end)

-- Cutting digits off would lose 3e-4 of such a sum for each factor.
t.test('tf32 rounds its factors to the nearest', function()
   local layer, input = operands(nn.SpatialConvolution(64, 64, 1, 1), {1, 64, 32, 32}, positive)
   t.withPrecision('tf32', function()
      t.close(distance(layer:clone():cuda():forward(input:cuda()), layer:forward(input)), 0, 1e-4)
   end)
end)

-- The larger one is done by our own kernel on a card with fast tensor cores.
for _, sizes in ipairs{{5, 12, 7}, {4099, 260, 515}} do
   local rows, inputs, outputs = unpack(sizes)
   t.test(('a Linear layer of %d rows keeps the bound, alone and with an activation'):format(rows), function()
      local input = torch.randn(rows, inputs)
      for _, activation in ipairs{nn.Identity(), nn.ReLU(true), nn.LeakyReLU(0.1, true)} do
         for _, hasBias in ipairs{true, false} do
            local net = nn.Sequential():add(nn.Linear(inputs, outputs, hasBias)):add(activation)
            t.close(distance(net:clone():cuda():forward(input:cuda()), net:forward(input)), 0, 1e-5)
         end
      end
   end)
end

t.test('a backward pass launches the forward pass that still waits', function()
   local layer, input, gradOutput = operands(nn.SpatialConvolution(32, 32, 3, 3, 1, 1, 1, 1), {2, 32, 24, 24}, signed)
   local want = passes(layer, 'torch.DoubleTensor', input, gradOutput)
   layer, input, gradOutput = layer:type('torch.CudaDoubleTensor'), input:cudaDouble(), gradOutput:cudaDouble()
   for _ = 1, 2 do
      layer:forward(input)
      layer:backward(input, gradOutput)
   end
   t.close(distance(layer.output, want.output) + distance(layer.gradInput, want.gradInput), 0, 1e-12)
end)

t.test('fp32 keeps its bound on what a layer made at fp16', function()
   local trunk, head = nn.SpatialConvolution(16, 64, 3, 3):cuda(), nn.SpatialConvolution(64, 3, 3, 3)
   t.withPrecision('fp16', function() trunk:forward(torch.randn(2, 16, 66, 66):cuda()) end)
   local got = head:clone():cuda():forward(trunk.output)
   t.close(distance(got, head:forward(trunk.output:double())), 0, 1e-5)
end)
