--- What only a real card shows: tensor cores, the allocator, the kernel cache and missing libraries.
local t = ...
require 'cunn'

-- Then NVIDIA's libraries still have the real card's tensor cores and memory.
local IMITATES = (os.getenv('CUTORCH_TEST_CARD') or '') ~= ''

t.test('the device is a GPU', function() t.equal(cutorch.isStandIn(), false) end)

local function errorAt(precision, compute, want)
   cutorch.setPrecision(precision)
   local got = compute()
   cutorch.setPrecision('fp32')
   return got:double():dist(want) / want:norm()
end

for name, prepare in pairs{
   products = function()
      local a, b = torch.randn(512, 1024):float(), torch.randn(1024, 512):float()
      return function() return a:cuda() * b:cuda() end, a:double() * b:double()
   end,
   convolutions = function()
      local layer, x = nn.SpatialConvolution(128, 128, 3, 3):float(), torch.randn(2, 128, 64, 64):float()
      local want = layer:clone():double():forward(x:double())
      return function() return layer:cuda():forward(x:cuda()) end, want
   end,
} do
   t.test(name .. ' keep float accuracy at fp32, and use tensor cores at tf32', function()
      local compute, want = prepare()
      local exact, fast = errorAt('fp32', compute, want), errorAt('tf32', compute, want)
      t.close(exact, 0, 1e-5)
      t.close(fast, 0, 1e-3)
      local hasTf32 = cutorch.getDeviceProperties(1).major >= 8
      if hasTf32 or not IMITATES then t.equal(fast > 10 * exact, hasTf32) end
   end)
end

t.test('a loop that drops ten times the memory of the card, and never collects, finishes', function()
   local _, total = cutorch.getMemoryUsage()
   for i = 1, 100 do t.equal(torch.CudaByteTensor(total / 10 + i % 7 * 2 ^ 25):narrow(1, 1, 8):fill(i)[8], i) end
end)

t.test('dead tensors and cached blocks give way to a large request', function()
   collectgarbage()
   cutorch.emptyCache()
   local free = cutorch.getMemoryUsage() - cutorch.memoryStats().cached
   t.equal(torch.CudaByteTensor(free * 0.6):dim(), 1)
   t.equal(torch.CudaByteTensor(free * 0.7):dim(), 1)
   local _, total = cutorch.getMemoryUsage()
   t.raises(function() return torch.CudaByteTensor(2 * total) end, 'out of memory', ' free')
end)

t.test('elements past 2^32 are reached', function()
   if cutorch.getMemoryUsage() < 2 ^ 33 then t.skip('the card has less than 8 GiB free') end
   local x = torch.CudaByteTensor(2 ^ 32 + 5):fill(1)
   x[-1] = 9
   t.equal(x:sum(), 2 ^ 32 + 13)
   t.equal(select(2, x:max(1))[1], 2 ^ 32 + 5)
   t.close(x:index(1, torch.LongTensor{2 ^ 32 + 5, 2 ^ 31}), {9, 1})
   t.equal(x:cumsum(x)[-1], 13)
end)

t.test('a product may have a side past 2^31', function()
   collectgarbage()
   if cutorch.getMemoryUsage() < 2 ^ 35 * 1.25 then t.skip('the card has less than 40 GiB free') end
   local long = torch.CudaTensor(2 ^ 31 + 8):zero()
   long[1], long[-1] = 2, 3
   local wide = torch.ger(torch.CudaTensor{1, 5}, long)
   t.close(wide:index(2, torch.LongTensor{1, 2, 2 ^ 31 + 8}), {{2, 0, 3}, {10, 0, 15}})
   t.close(wide * long, {13, 65})
end)

t.test('emptyCache gives idle blocks back', function()
   collectgarbage()
   cutorch.emptyCache()
   local inUsedSegments = cutorch.memoryStats().cached
   torch.CudaByteStorage(inUsedSegments + 2 ^ 22)
   collectgarbage()
   assert(cutorch.memoryStats().cached >= inUsedSegments + 2 ^ 22)
   cutorch.emptyCache()
   t.equal(cutorch.memoryStats().cached, inUsedSegments)
end)

t.test('the peak starts again from what is allocated', function()
   torch.CudaTensor(2 ^ 22)
   collectgarbage()
   local before = cutorch.memoryStats()
   assert(before.peak >= before.allocated + 2 ^ 24)
   cutorch.resetPeakMemory()
   t.equal(cutorch.memoryStats().peak, before.allocated)
end)

t.test('a block that another stream may still use is not handed out again', function()
   cutorch.reserveStreams(1, true)
   for _, new in ipairs{torch.CudaTensor, cutorch.createCudaHostTensor} do
      local kept, dropped = torch.CudaTensor(5000), {new(5000):fill(1)}
      cutorch._sleep(0)
      cutorch.synchronize()
      cutorch.setStream(1)
      cutorch._sleep(2e8)
      kept:copyAsync(table.remove(dropped))
      cutorch.setDefaultStream()
      collectgarbage()
      new(5000):fill(2)
      cutorch.synchronize()
      t.equal(kept:max(), 1)
   end
end)

local function run(environment, code)
   collectgarbage()
   cutorch.emptyCache()
   return t.shell(('%s %s -l cunn -e %s'):format(environment, t.interpreter(), t.quote(code)))
end

t.test('a kernel is compiled by the first process only', function()
   local environment = 'CUTORCH_LOG=1 CUTORCH_CACHE=' .. t.quote(t.temporary('kernels'))
   local code = 'print(torch.CudaTensor(3):fill(14):sum())'
   local first, second = run(environment, code), run(environment, code)
   t.contains(first, 'compiling Map: fill')
   t.contains(second, '42')
   t.equal(second:find('compiling'), nil)
end)

t.test('without cuDNN, a large convolution takes bounded scratch space', function()
   t.contains(run('CUTORCH_CUDNN=off', [[
      local layer = nn.SpatialConvolution(64, 4, 3, 3):cuda()
      torch.mm(torch.CudaDoubleTensor{{1}}, torch.CudaDoubleTensor{{1}}):sum() -- starts cuBLAS
      local x = torch.CudaTensor(64, 2002, 2002):fill(1) -- its columns would take 9 GB
      layer.output:resize(4, 2000, 2000)
      local size = 2 ^ 20
      local ballast = torch.CudaByteTensor(cutorch.getMemoryUsage() - 512 * size)
      layer.weight:fill(1)
      layer.bias:zero()
      print(layer:forward(x):min(), layer.output:max(), ballast:dim())]]), '576\t576\t1')
end)

t.test('garbage and cached blocks give way to a library that starts', function()
   if IMITATES then t.skip('an imitated card is never full to a library') end
   t.contains(run('', [[
      local x, y, ballast = torch.CudaDoubleTensor{{1, 2}, {3, 4}}, torch.CudaDoubleTensor(2, 2), {}
      for power = 36, 20, -1 do
         repeat
            local fits, block = pcall(torch.CudaByteStorage, 2 ^ power)
            ballast[block] = true
         until not fits
      end
      print(select(2, pcall(y.mm, y, x, x)))
      ballast = nil
      print('sum', y:mm(x, x):sum())]]), ' free\nsum\t54')
end)

for variable, title in pairs{CUTORCH_NVRTC = 'NVRTC', CUTORCH_CUBLAS = 'cuBLAS', CUTORCH_CUSOLVER = 'cuSOLVER'} do
   t.test('without ' .. title .. ', the first call that needs it says so', function()
      local output, status = run(variable .. '=/absent.so', [[
         local x = torch.CudaDoubleTensor{{1, 2}, {3, 4}}
         print(pcall(function() return torch.inverse((x * x):add(1)) end))]])
      t.equal(status, 0)
      t.contains(output, 'cannot use ' .. title)
   end)
end

t.test('a hidden card is a catchable error', function()
   local output = t.shell('CUDA_VISIBLE_DEVICES= ' .. t.interpreter() .. [[ -e "print(pcall(require, 'cutorch'))"]])
   t.contains(output, 'no usable GPU')
end)
