--- Nothing that the op queue does may show from Lua: fusion, dropped buffers, memory formats and graphs.
local t = ...
require 'cunn'

-- A card defers no store of less than 64 KiB, so it takes large pictures to test that there.
local SMALL = {name = 'small', seeds = 24, side = 4, memory = 8 * 2 ^ 20}
local LARGE = {name = 'large', seeds = 12, side = 48, memory = 256 * 2 ^ 20}

-- What the random programs observe in a tensor class, under some settings of the environment.
local function observe(pictures, class, settings)
   local path = t.temporary('observed.t7')
   local output, status = t.shell(('CUTORCH_DETERMINISTIC=1 CUTORCH_TEST_MEMORY=%d %s %s %s 1 %d %s %s %d'):format(
      pictures.memory, settings, t.interpreter(), t.quote(t.root .. '/tests/lib/programs.lua'), pictures.seeds, class,
      t.quote(path), pictures.side))
   assert(status == 0, output)
   return torch.load(path)
end

local function compare(got, want, isAlike)
   for seed = 1, #want do
      t.equal(#got[seed], #want[seed])
      for i, each in ipairs(want[seed]) do
         local other = got[seed][i]
         assert(isAlike(other, each), ('seed %d, observation %d: off by %g'):format(seed, i, other:dist(each)))
      end
   end
end

for _, mode in ipairs{'fp32', 'bf16'} do
   for _, pictures in ipairs{SMALL, LARGE} do
      local title = 'random programs on %s pictures observe the same bits with each op launched as it comes, at %s'
      t.test(title:format(pictures.name, mode), function()
         t.withPrecision(mode, function() end)
         local precision = 'CUTORCH_PRECISION=' .. mode
         local eager = observe(pictures, 'torch.CudaTensor', precision .. ' CUTORCH_PLAIN=1')
         -- A card has its fused kernels from the start only the second time.
         for _ = 1, cutorch.isStandIn() and 1 or 2 do
            compare(observe(pictures, 'torch.CudaTensor', precision), eager, torch.equal)
         end
      end)
   end
end

t.test('random programs observe what they do on the host', function()
   compare(observe(SMALL, 'torch.CudaTensor', ''), observe(SMALL, 'torch.FloatTensor', ''), function(got, want)
      return got:dist(want) <= 1e-4 * math.max(want:norm(), 1)
   end)
end)

t.test('late reads of every gradient cost a few passes, also where layers share gradInput', function()
   if not cutorch.isStandIn() then t.skip("it counts the processor's time") end
   local net, shared = nn.Sequential(), {torch.CudaStorage(1), torch.CudaStorage(1)}
   for _ = 1, 100 do net:add(nn.SpatialConvolution(16, 16, 3, 3, 1, 1, 1, 1)):add(nn.Tanh()) end
   for i, layer in ipairs(net:cuda().modules) do layer.gradInput = torch.CudaTensor(shared[i % 2 + 1], 1, 0) end
   local x, times = torch.randn(4, 16, 24, 24):cuda(), {}
   for step = 1, 4 do
      local started = os.clock()
      net:zeroGradParameters()
      net:backward(x, net:forward(x):clone())
      net:updateParameters(1e-9)
      for _, gradient in ipairs(step == 4 and select(2, net:parameters()) or {}) do gradient:norm() end
      cutorch.synchronize()
      times[step] = os.clock() - started
   end
   assert(times[4] < 7 * times[3], table.concat(times, ' '))
end)

t.test('a storage keeps all its elements as results of many sizes overwrite its start', function()
   local layer = nn.SpatialConvolution(8, 16, 1, 1):noBias():float()
   layer.weight:random(-2, 2)
   local onCard = layer:clone():cuda()
   for _, precision in ipairs{'fp32', 'bf16'} do
      t.withPrecision(precision, function()
         for _ = 1, 12 do
            for _, each in ipairs{layer, onCard} do each.output = each.output.new(4, 16, 32, 32):zero() end
            for _ = 1, torch.random(20) do
               local x = torch.FloatTensor(torch.random(4), 8, torch.random(20, 32), 32):random(-3, 3)
               local isCopy = torch.random(3) == 1
               for _, each in ipairs{layer, onCard} do
                  local own = x:type(each.output:type())
                  if isCopy then each.output:resizeAs(own):copy(own) else each:forward(own):sum() end
               end
            end
            t.close(torch.CudaTensor(onCard.output:storage()), torch.FloatTensor(layer.output:storage()), 0)
         end
      end)
   end
end)

t.test('a loop that never synchronises goes on in little memory', function()
   local output = t.shell(('CUTORCH_TEST_MEMORY=%d %s -l cutorch -e %s'):format(2 ^ 24, t.interpreter(), t.quote [[
      local x, total = torch.CudaTensor(2 ^ 18):fill(1), torch.CudaTensor(2 ^ 18):zero()
      for _ = 1, 1500 do total:add(torch.cmul(x + 1, x * 2)) end
      print(total:mean())]]))
   t.contains(output, '6000')
end)

t.test('outputs that nobody reads stay unstored while a small input is filled row by row', function()
   local net, x = nn.Sequential(), torch.randn(4, 6, 32, 32):cuda() -- too few channels to be copied to NHWC
   for _ = 1, 30 do net:add(nn.SpatialConvolution(6, 6, 3, 3, 1, 1, 1, 1)):add(nn.Tanh()) end
   -- The last op needs the input too, so that storing all that came before it would be the only other way to write it.
   net = nn.Sequential():add(nn.ConcatTable():add(net):add(nn.Identity())):add(nn.CAddTable()):cuda()
   collectgarbage()
   local before = cutorch.memoryStats().allocated
   for step = 1, 4 do
      net:forward(x):sum()
      for row = 1, 4 do x[row]:fill(step) end
      local stored = (cutorch.memoryStats().allocated - before) / (4 * x:nElement())
      assert(stored < 30, ('%g of 60 outputs at step %d'):format(stored, step))
   end
end)
