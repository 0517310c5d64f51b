--- A machine with no GPU: how `require 'cutorch'` seeks a driver, what a script can do then, and how it fares when
-- memory runs short. The drivers are fakes.
local t = ...
local fake = require 'lib.fake_cuda'(t)

local PROBE = [[
   local clock = require('torch7rs.system').clock
   local began = clock()
   for _, package in ipairs{'cudnn', 'nccl', 'cutorch', 'cunn', 'cutorch', 'cunn', 'cudnn'} do
      print(pcall(require, package))
   end
   print('in time:', clock() - began < 2)
   print('left behind:', cutorch, cunn or cudnn or nccl, torch.CudaTensor)
   print('nn works:', require('nn').Tanh():forward(torch.zeros(1))[1])]]

local function refused(settings, ...)
   local output, status = fake.run(settings, PROBE)
   t.equal(status, 0)
   for _, part in ipairs{...} do
      t.contains(output, part)
      t.equal(select(2, output:gsub(part:gsub('%p', '%%%0'), '')), 7)
   end
   t.contains(output, 'in time:\ttrue\nleft behind:\tnil\tnil\tnil\nnn works:\t0')
end

local function naming(file) return 'CUTORCH_DRIVER=' .. t.quote(file) end

t.test('a missing driver is named, with the way to the stand-in', function()
   refused(naming('/absent.so'), "cannot use NVIDIA's driver", '/absent.so', 'CUTORCH_DEVICE=cpu')
end)

for _, row in ipairs{
   {'FAKE_VERSION=10020', 'is for CUDA 10.2, and 11.0 or later is needed'},
   {'FAKE_STATUS=100', 'the words of the driver', 'whether nvidia-smi lists a card'},
   {'FAKE_STATUS=100 CUDA_VISIBLE_DEVICES=7', "CUDA_VISIBLE_DEVICES='7' may hide the cards"},
   {'FAKE_STATUS=803', 'CUDA error 803', 'restart the machine'},
   {'FAKE_CARDS=0', 'the driver shows no GPU'},
   {'FAKE_CARD=35', 'has compute capability 3.5, and 5.0 is needed'},
   {'FAKE_MODE=2', "compute mode 'prohibited'"},
   {'CUTORCH_TEST_CARD=8.6:much', "CUTORCH_TEST_CARD is '8.6:much', expected one of 6.1, "},
   {'FAKE_DELAY=600 CUDA_VISIBLE_DEVICES=', "CUDA_VISIBLE_DEVICES='' hides every card"},
   {'FAKE_DELAY=600 CUDA_VISIBLE_DEVICES=-1', "CUDA_VISIBLE_DEVICES='-1' hides every card"},
   {'FAKE_DELAY=600 CUTORCH_TIMEOUT=0.2', 'did not start within 200ms', 'CUTORCH_TIMEOUT'},
   {'CUTORCH_TIMEOUT=soon', "CUTORCH_TIMEOUT is 'soon'"},
} do
   t.test('the error says: ' .. row[2], function()
      refused(naming(fake.driver('driver')) .. ' ' .. row[1], 'CUTORCH_DEVICE=cpu', unpack(row, 2))
   end)
end

local NAME = "print(require('cutorch').getDeviceProperties(1).name)"

t.test('a driver that is slow to start is waited for', function()
   t.equal(fake.run('FAKE_DELAY=3 ' .. naming(fake.driver('driver')), NAME), 'Fake card\n')
end)

for _, row in ipairs{{'libcuda.so'}, {'libcuda.so.1'}, {'libcuda.so.1', late = true}} do
   local title = ('a stub called %s%s'):format(row[1], row.late and ' that gives a version' or '')

   t.test(title .. ' is passed over, and other libraries get the real driver', function()
      if not pcall(require, 'ffi') then t.skip('this Lua has no FFI') end
      fake.stub('stubs/' .. row[1], row.late)
      fake.driver('driver')
      local output = fake.run('LD_LIBRARY_PATH=$PWD/stubs:$PWD/driver', NAME .. [[
         local ffi = require 'ffi'
         ffi.cdef 'int cuInit(unsigned)'
         print(ffi.load('libcuda.so.1').cuInit(0))]])
      t.equal(output, 'Fake card\n0\n')
   end)

   t.test(title .. ' is said to be one', function()
      refused(naming(fake.stub(row[1], row.late)), "is the toolkit's stub")
   end)
end

t.test('a misspelt setting is refused', function()
   refused('CUTORCH_DEVICE=cpu:0', "CUTORCH_DEVICE is 'cpu:0'")
   refused('CUTORCH_DEVICE=cpu CUTORCH_PRECISION=fast', "CUTORCH_PRECISION: unknown precision 'fast'")
end)

t.test('the stand-in says once that it is one', function()
   local output = fake.run('CUTORCH_DEVICE=cpu:3', "require 'cutorch' require 'cunn' print(cutorch.getDeviceCount())")
   t.equal(output, 'cutorch: the CPU stands in for the GPU (CUTORCH_DEVICE is set)\n3\n')
end)

-- What a script can do then -------------------------------------------------------------------------------------------

local NO_DRIVER = naming('/absent.so')

t.test('after cunn has failed to load, a checkpoint of cudnn layers loads and gives the same results', function()
   require 'cudnn'
   local net = nn.Sequential():add(cudnn.SpatialConvolution(1, 2, 3, 3)):add(cudnn.Tanh()):cuda()
   local input, path = torch.randn(1, 4, 4):cuda(), t.temporary('model.t7')
   torch.save(path, {net, input, net:forward(input)})
   local output = fake.run(NO_DRIVER, ([[
      require 'nn'
      assert(not pcall(require, 'cunn') and not pcall(require, 'cudnn'))
      local net, input, expected = unpack(torch.load(%q))
      expected = expected:clone()
      net:clearState():float()
      print(torch.type(net:get(1)), net:forward(input):dist(expected) < 1e-5)]]):format(path))
   t.contains(output, 'nn.SpatialConvolution\ttrue')
end)

local function classify(lines)
   local path = t.writeFile(t.temporary('texts'), lines)
   return t.shell(('CUTORCH_DEVICE= %s %s %s -batch 8 -data %s'):format(
      NO_DRIVER, t.interpreter(), t.quote(t.root .. '/examples/classify.lua'), t.quote(path)))
end

t.test('the example classifier probes for cunn, trains on the CPU, and warns of a header', function()
   local lines = ('good\tfine\nbad\tdull\n'):rep(20)
   local output = classify(lines)
   assert(output:find('^Running on the CPU %(cutorch: no usable GPU.*accuracy 100.0%%\n$'), output)
   assert(classify('\nlabel\ttext\n' .. lines):find("^warning: line 2 of .*no other line has the label 'label'\n"))
end)

-- When memory runs short ----------------------------------------------------------------------------------------------

-- The process gets 1.5 GB of addresses, and one thread, since each takes some.
local function confined(code)
   return t.shell(('ulimit -v 1500000; OMP_NUM_THREADS=1 CUTORCH_DEVICE=cpu %s -l cunn -e %s'):format(
      t.interpreter(), t.quote(code)))
end

for class, place in pairs{ByteTensor = 'the host', CudaByteTensor = 'GPU 1'} do
   t.test(('dead %ss give way to new ones of ten times the memory, with the collector off'):format(class), function()
      t.contains(confined(([[
         torch.setheaptracking(false)
         collectgarbage('stop')
         local total = 0
         for i = 1, 60 do total = total + torch.%s(2^28):narrow(1, i, 1):fill(i):sum() end
         print('total', total)]]):format(class)), 'total\t1830')
   end)

   t.test(('a %s that cannot fit gives the bytes wanted and free, and a smaller one fits'):format(class), function()
      local output = confined(([[
         local new = torch.%s
         print(pcall(new, 2^31))
         print('sum', new(2^20):fill(1):sum())]]):format(class))
      assert(output:find('false\t[^\n]*out of memory on ' .. place .. ': 2147483648 bytes wanted, %d+ free\n'), output)
      t.contains(output, 'sum\t1048576')
   end)
end

t.test('a convolution whose columns would not fit takes bounded scratch space', function()
   t.contains(confined([[
      local layer = nn.SpatialConvolution(8, 8, 9, 9):noBias():float()
      layer.weight:fill(1)
      local output = layer:forward(torch.FloatTensor(8, 908, 908):fill(1)) -- its columns would take 2.1 GB
      print(('from %d to %d'):format(output:min(), output:max()))]]), 'from 648 to 648')
end)
