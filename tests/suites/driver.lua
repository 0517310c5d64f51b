--- What we ask of the driver, against a mock of it: memory, two cards, managed memory, and posing as another card.
local t = ...
local fake = require 'lib.fake_cuda'(t)

local PRELUDE = [[
   require 'cunn'
   local MiB = 2 ^ 20
   local function held() return cutorch.memoryStats().allocated + cutorch.memoryStats().cached end
   local function address(x) return torch.data(x, true) end
   local function fillCard()
      local ballast = {}
      for power = 30, 9, -1 do
         repeat
            local fits, block = pcall(torch.CudaByteStorage, 2 ^ power)
            ballast[block] = true
         until not fits
      end
      return ballast
   end
]]

-- Runs code that must succeed, and returns what it and the mock printed.
local function run(settings, code)
   fake.cuda('at', 12, 4)
   local driver = t.quote(fake.driver('driver'))
   local output, status = fake.run(('CUTORCH_DRIVER=%s CUTORCH_CUDA=at FAKE_QUIET=1 %s'):format(driver, settings),
                                   PRELUDE .. code)
   assert(status == 0, output)
   return output
end

local function count(text, part) return (select(2, text:gsub(part, ''))) end

local function mostHeld(trace)
   local most = 0
   for size in trace:gmatch('holds (%d+) MiB') do most = math.max(most, tonumber(size)) end
   return most
end

-- Memory --------------------------------------------------------------------------------------------------------------

-- The layers' outputs for pictures of mixed sizes, of which two are alive at a time. Prints their peak in MiB.
local PICTURES = [[
   torch.manualSeed(1)
   for _ = 1, 200 do
      local plane, input = torch.random(100, 800) * torch.random(100, 800), nil
      for _, channels in ipairs{16, 64, 128, 256, 3} do
         input = {torch.CudaStorage(channels * plane), input and input[1]}
         input[2] = nil
         collectgarbage()
      end
      input[1] = nil
   end
   print('peak', math.ceil(cutorch.memoryStats().peak / MiB))]]

t.test('pictures of mixed sizes hold at most half their peak again', function()
   local output = run('FAKE_MIB=16384 FAKE_TRACE=1', PICTURES)
   local peak = tonumber(output:match('peak\t(%d+)'))
   assert(peak > 700 and mostHeld(output) <= 1.5 * peak, output)
end)

t.test('a card that pages rather than refuse is not taken past its size by the cache', function()
   local output = run('FAKE_MIB=1100 FAKE_PAGES=1 FAKE_TRACE=1', PICTURES)
   assert(mostHeld(output) <= 1100, output)
end)

t.test('nor by garbage', function()
   local output = run('FAKE_MIB=512 FAKE_PAGES=1 FAKE_TRACE=1', [[
      collectgarbage('stop')
      for _ = 1, 100 do torch.CudaByteStorage(48 * MiB) end]])
   assert(mostHeld(output) <= 512, output)
end)

for _, size in ipairs{4000, 16384} do
   t.test(('a step that frees what it has made forces no collection, on a card of %d MiB'):format(size), function()
      local output = run('FAKE_MIB=' .. size, [[
         collectgarbage('stop')
         local outputs = {}
         for i = 1, 30 do outputs[i] = torch.CudaByteStorage() end
         local function step()
            for _, output in ipairs(outputs) do address(torch.CudaByteTensor(output:resize(100 * MiB))) end
            for _, output in ipairs(outputs) do output:resize(0) end
         end
         for _ = 1, 5 do step() end
         local garbage = setmetatable({{}}, {__mode = 'v'})
         step()
         print(#garbage, cutorch.memoryStats().peak >= 3000 * MiB)]])
      t.equal(output, '1\ttrue\n')
   end)
end

t.test('mixed sizes fit a card that is a quarter larger than their peak', function()
   t.contains(run('FAKE_MIB=1100', PICTURES), 'peak\t875')
end)

t.test('a tensor does not settle in the idle segment of a much larger one, which may be wanted again', function()
   for _, large in ipairs{3500, 4400} do
      t.contains(run('FAKE_MIB=8192', ([[
         local large = torch.CudaByteTensor(%d * MiB):fill(1) -- it has no buffer while the op waits
         local small = torch.CudaByteTensor(600 * MiB)
         cutorch.synchronize()
         local rest = torch.CudaByteTensor(7500 * MiB - large:size(1) - small:size(1))
         print(rest:dim(), 'fits')]]):format(large)), '1\tfits')
   end
end)

t.test('a step that repeats gets the same addresses, with no call to the driver', function()
   local output = run('FAKE_TRACE=1', [[
      local function step()
         local alive, addresses = {}, {}
         for i = 1, 40 do
            alive[i % 7] = torch.CudaByteStorage(2 ^ (i * 5 % 26) + i)
            addresses[i] = ('%.0f'):format(address(alive[i % 7]))
            collectgarbage()
         end
         alive = nil
         collectgarbage()
         return table.concat(addresses, ' ')
      end
      for _ = 1, 4 do step() end
      print('warm')
      print(step() == step())]])
   t.equal(output:match('warm\n(.*)'), 'true\n')
end)

t.test('a block that another stream may be using waits for it, and others do not', function()
   t.equal(run('', [[
      cutorch.reserveStreams(1)
      local function isReused(stream, wait)
         local x = torch.CudaTensor(1000)
         local old = address(x)
         cutorch.setStream(stream)
         x:fill(1)
         cutorch.setDefaultStream()
         x = nil
         collectgarbage()
         if wait then cutorch.synchronize() end
         local is = address(torch.CudaTensor(1000)) == old
         cutorch.synchronize()
         collectgarbage()
         return is
      end
      print(isReused(0), isReused(1), isReused(1, true))]]), 'true\tfalse\ttrue\n')
end)

t.test('the cache and garbage give way to a request that needs the whole card', function()
   t.contains(run('', [[
      fillCard()
      print(torch.CudaByteStorage(1024 * MiB):size() == 1024 * MiB, pcall(torch.CudaByteStorage, 1025 * MiB))
      cutorch.emptyCache()
      print(held() == 0)]]), '1074790400 bytes wanted, 1073741824 free\ntrue\n')
end)

for name, call in pairs{kernel = 'x:exp()', library = 'x:addmm(y, y)'} do
   t.test(('a %s that finds the card full collects garbage, and else says that memory ran out'):format(name), function()
      local output = run('', ([[
         local x, y = torch.CudaDoubleTensor(2, 2), torch.CudaDoubleTensor(2, 2)
         local function work() return %s[1][1] end
         address(x)
         address(y)
         local ballast = fillCard()
         print(pcall(work))
         collectgarbage('stop')
         ballast = nil
         print((pcall(work)))]]):format(call))
      t.contains(output, 'out of memory on GPU 1: no room for a kernel or a library, 0 free\ntrue\n')
   end)
end

-- Managed memory ------------------------------------------------------------------------------------------------------

local MANAGED = [[
   local x = cutorch.createFloatUVATensor(1000):fill(1)
   cutorch.toCudaUVATensor(x):add(1)
   print(cutorch.isManaged(x), cutorch.isManaged(torch.FloatTensor(1)))]]

t.test('without concurrent access on every card, pinned memory serves as managed', function()
   for _, settings in ipairs{'FAKE_CONCURRENT=0', 'FAKE_CARDS=2 FAKE_CONCURRENT=1,0'} do
      t.equal(run('FAKE_TRACE=1 ' .. settings, MANAGED), 'true\tfalse\n')
   end
end)

t.test('with it, managed memory is real, and no more than the card has free', function()
   local output = run('FAKE_TRACE=1 FAKE_PAGES=1', [[
      cutorch.createFloatUVATensor(1000)
      print(pcall(cutorch.createFloatUVATensor, 300 * MiB))]])
   t.equal(count(output, 'managed\n'), 1)
   t.contains(output, 'out of memory')
end)

-- Two cards -----------------------------------------------------------------------------------------------------------

local ROUND_TRIP = [[
   local x = torch.CudaTensor(3):copy(torch.FloatTensor{1, 2, 3})
   local y = cutorch.withDevice(2, function() return torch.CudaTensor(3) end)
   %s
   local back = torch.CudaTensor(3):copy(y:copy(x)):float()
   print('copied', back:sum() == 6, cutorch.getPeerToPeerAccess(1, 2))]]

t.test('a copy between cards opens a path once, and each card waits for the other', function()
   local output = run('FAKE_CARDS=2 FAKE_TRACE=1', ROUND_TRIP:format('y:copy(x)'))
   t.contains(output, 'copied\ttrue\ttrue')
   t.equal(count(output, 'card 1 reaches card 2'), 1)
   t.equal(count(output, 'card 1 waits for card 2'), 3)
   t.equal(count(output, 'card 2 waits for card 1'), 3)
end)

t.test('copies work after NCCL has opened the paths itself', function()
   t.contains(run('FAKE_CARDS=2', ROUND_TRIP:format("require('nccl').allReduce{x, y}")), 'copied\ttrue\ttrue')
end)

t.test('and where there is no path, or the driver refuses one', function()
   for _, settings in ipairs{'FAKE_PEERS=0', 'FAKE_PEER_STATUS=711'} do
      t.contains(run('FAKE_CARDS=2 ' .. settings, ROUND_TRIP:format('')), 'copied\ttrue\tfalse')
   end
end)

t.test('DataParallelTable takes two steps with NCCL, each kernel on its own card', function()
   t.equal(run('FAKE_CARDS=2', [[
      local net = nn.DataParallelTable(1, true, true):add(nn.Linear(4, 4):cuda(), {1, 2})
      net:getParameters()
      for _ = 1, 2 do
         local x = torch.CudaTensor(6, 4)
         net:backward(x, net:forward(x))
         net:updateParameters(0.1)
      end]]), 'NCCL has card 1\nNCCL has card 2\n')
end)

t.test('a card that is too old is left out, and NCCL is told the right ones', function()
   t.equal(run('FAKE_CARDS=3 FAKE_CARD=80,35,80', [[
      print(cutorch.getDeviceCount())
      require('nccl').allReduce{torch.CudaTensor(3), cutorch.withDevice(2, function() return torch.CudaTensor(3) end)}
   ]]), '2\nNCCL has card 1\nNCCL has card 3\n')
end)

-- Posing as another card ----------------------------------------------------------------------------------------------

for _, row in ipairs{
   {'6.1', 'GTX 1080\t6\t1\t20\t8192', 'compute_60'},
   {'8.6:4096', 'RTX 3060\t8\t6\t28\t4096', 'compute_86'},
   {'12.0', 'RTX 5090\t12\t0\t170\t32768', 'compute_90'},
} do
   t.test(('as %s, a card of 9.0 gets PTX for %s'):format(row[1], row[3]), function()
      local output = run('FAKE_CARD=90 FAKE_MIB=80000 FAKE_QUIET=0 CUTORCH_TEST_CARD=' .. row[1], [[
         local card = cutorch.getDeviceProperties(1)
         print(card.name, card.major, card.minor, card.multiProcessorCount, math.floor(card.totalGlobalMem / MiB))
         address(torch.CudaByteTensor(card.freeGlobalMem / 2):fill(1))
         print(pcall(torch.CudaByteStorage, card.totalGlobalMem))]])
      for _, part in ipairs{row[2], 'loaded PTX for ' .. row[3], 'out of memory'} do t.contains(output, part) end
   end)
end

-- The op queue's memory -----------------------------------------------------------------------------------------------

t.test('shorter batches take no more memory than the longest', function()
   run('FAKE_CARD=90', [[
      local net, x, most = nn.Sequential(), torch.CudaTensor(), nil
      for _ = 1, 8 do net:add(nn.SpatialConvolution(64, 64, 3, 3, 1, 1, 1, 1)):add(nn.ReLU(true)) end
      net:cuda():getParameters()
      for step, batch in ipairs{32, 32, 32, 32, 31, 30, 20, 32} do
         net:backward(x, net:forward(x:resize(batch, 64, 32, 32):fill(1)))
         net:updateParameters(1e-3)
         collectgarbage()
         local now = cutorch.memoryStats().allocated
         most = step <= 4 and math.max(most or 0, now) or most
         assert(now <= 1.1 * most, ('%d bytes at a batch of %d, after %d'):format(now, batch, most))
      end]])
end)

t.test('a late read of a long chain needs the memory of a few of its links', function()
   run('FAKE_CARD=90', [[
      local x, total = torch.CudaTensor(2 ^ 18):fill(1), torch.CudaTensor(2 ^ 18):zero()
      for i = 1, 300 do
         total = total + torch.sin(x * i)
         collectgarbage()
      end
      torch.cmul(total / 2, x):sum()
      total:max()
      assert(cutorch.memoryStats().peak < 100 * MiB, cutorch.memoryStats().peak)]])
end)

t.test("edits to a result's first sample take the same work at each step after the batch has shrunk", function()
   run('FAKE_CARD=90', [[
      local layer, x = nn.SpatialConvolution(64, 64, 3, 3, 1, 1, 1, 1):cuda(), torch.CudaTensor(8, 64, 32, 32):fill(1)
      layer:forward(x)
      local function seconds(steps)
         local started = os.clock()
         for _ = 1, steps do
            layer:forward(x:narrow(1, 1, 4))[1]:zero()
            layer.output:sum()
         end
         return os.clock() - started
      end
      local first, _, last = seconds(100), seconds(800), seconds(100)
      assert(last < 5 * first + 0.05, last / first)]])
end)

-- A cuDNN that fails --------------------------------------------------------------------------------------------------

local CONVOLVE = [[
   local layer, x = nn.SpatialConvolution(32, 32, 3, 3):cuda(), torch.CudaTensor(8, 32, 34, 34)
   for _ = 1, 3 do layer:forward(x) cutorch.synchronize() end]]

-- A plan's first run is on a probe.
for failing, tries in pairs{nothing = 4, cudnnCreate = 0, cudnnBackendFinalize = 0, cudnnBackendExecute = 1} do
   t.test(('a deterministic convolution goes on when %s fails'):format(failing), function()
      local output = run('FAKE_CARD=86 CUTORCH_DETERMINISTIC=1 FAKE_FAILING=' .. failing, CONVOLVE)
      t.equal(count(output, 'cuDNN convolves'), tries)
   end)
end

t.test('without it, a card for graphics times our kernel against im2col', function()
   for _, setting in ipairs{'CUTORCH_CUDNN=off', 'FAKE_FAILING=cudnnBackendExecute'} do
      local times = run('FAKE_CARD=86 CUTORCH_LOG=1 ' .. setting, CONVOLVE):match('ms:[^\n]*')
      t.equal((times:gsub(' [%d.]+', ',')), 'ms: implicit GEMM, im2col,')
   end
end)

t.test('a recurrent layer goes on without a cuDNN that does not start', function()
   local output = run('CUTORCH_LOG=1 FAKE_FAILING=cudnnCreate', [[
      require 'cudnn'
      local stack, x = cudnn.LSTM(4, 4, 2):cuda(), torch.CudaTensor(3, 2, 4)
      for _ = 1, 2 do stack:backward(x, stack:forward(x)) end]])
   t.equal(count(output, 'cuDNN failed: '), 1)
end)

-- Tensor ops take cuDNN's place here, so that there are numbers to compare.
for _, stage in ipairs{'forward', 'backward', 'accumulate'} do
   t.test(('and has the same results if cuDNN fails in the middle of its %s pass'):format(stage), function()
      t.equal(fake.run('CUTORCH_DEVICE=cpu', ([[
         require 'cudnn'
         local function step()
            torch.manualSeed(1)
            cutorch.manualSeed(1)
            local stack, x = cudnn.LSTM(4, 4, 3, false, 0.5):cuda(), torch.randn(3, 2, 4):cuda()
            stack:zeroGradParameters()
            stack:backward(x, stack:forward(x):clone())
            return torch.cat({stack.output:view(-1), stack.gradInput:view(-1), stack.gradWeight}, 1)
         end
         local want, accelerated, failures = step(), require 'cudnn.recurrent.accelerated', 0
         function accelerated.serves() return true end
         for name, pass in pairs(require 'cudnn.recurrent.composed') do
            accelerated[name] = function(rnn, span, ...)
               if name ~= %q or span.first ~= 2 then return pass(rnn, span, ...) end
               failures = failures + 1
               error('CUDNN_STATUS_EXECUTION_FAILED')
            end
         end
         print(step():equal(want), failures)]]):format(stage)):match('[^\n]*\n$'), 'true\t1\n')
   end)
end
