--- The queue replays a call and its launches once they repeat. Each test repeats one, and then changes something.
local t = ...
require 'cunn'

local TURNS = 8

local function integers(...) return torch.FloatTensor(...):random(-3, 3) end

-- Runs `program(on, observe)` on the host and on the card, which must observe the same.
local function agree(program)
   local function observed(class)
      local list = {}
      torch.manualSeed(1)
      program(function(x) return x:type(class) end, function(x) list[#list + 1] = x:double() end)
      return list
   end
   local want, got = observed('torch.FloatTensor'), observed('torch.CudaTensor')
   assert(#want > 0)
   for i, each in ipairs(want) do assert(got[i]:equal(each), 'observation ' .. i) end
end

t.test('a call takes the storages and the numbers that it is given', function()
   agree(function(on, observe)
      for turn = 1, 4 * TURNS do
         local out, x = on(integers(5, 6)), on(integers(5, 6))
         observe(out:add(turn % 3, x))
      end
   end)
end)

t.test('operands that were apart may come to share a storage, and to overlap', function()
   agree(function(on, observe)
      local x, y = on(integers(12)), on(integers(12))
      for _, source in ipairs{y, x, y} do
         for _ = 1, TURNS do observe(x:sub(3, 10):add(source:sub(1, 8))) end
      end
   end)
end)

t.test('each result is a new tensor', function()
   local x, sums = torch.CudaTensor(300):zero(), {}
   for turn = 1, TURNS do sums[turn] = x:add(1) + x end
   for turn, sum in ipairs(sums) do t.equal(sum:mean(), 2 * turn) end
end)

t.test('a layer in place follows each new input', function()
   local layer = nn.ReLU(true):cuda()
   for _ = 1, TURNS do
      local x = integers(40):cuda()
      for _ = 1, TURNS do assert(layer:forward(x):isSetTo(x)) end
      assert(x:min() >= 0)
   end
end)

t.test('random samples go on', function()
   local x, dropout, seen = torch.CudaTensor(64), nn.Dropout(0.5):cuda(), {}
   for _ = 1, TURNS do
      for _, sample in ipairs{x:uniform():float(), x:normal():float(), dropout:forward(x:fill(1)):float()} do
         for _, earlier in ipairs(seen) do assert(not sample:equal(earlier)) end
         seen[#seen + 1] = sample
      end
   end
end)

t.test('a storage that has shrunk under a tensor is still found out', function()
   local x, y = torch.CudaTensor(20):zero(), torch.CudaTensor(20):fill(1)
   for _ = 1, 2 * TURNS do x:add(y) end
   y:storage():resize(10)
   t.raises(function() x:add(y) end, 'storage')
   t.equal(x:mean(), 2 * TURNS)
end)

t.test('a bad label is reported with its criterion', function()
   local criterion, scores = nn.ClassNLLCriterion():cuda(), torch.CudaTensor(2, 3):fill(-1)
   local labels = torch.CudaLongTensor{1, 3}
   for _ = 1, TURNS do t.equal(criterion:forward(scores, labels), 1) end
   labels:add(1)
   t.raises(function() criterion:forward(scores, labels) end, 'index 4 out of range', 'nn.ClassNLLCriterion')
   t.equal(criterion:forward(scores, labels:add(-1)), 1)
end)

t.test('the precision may change', function()
   local layer, x = nn.SpatialConvolution(16, 16, 1, 1):noBias():cuda(), torch.CudaTensor(1, 16, 8, 8):fill(1 + 2 ^ -14)
   layer.weight:fill(1)
   t.withPrecision('fp16', function() for _ = 1, TURNS do t.close(layer:forward(x):max(), 16, 1e-3) end end)
   for _ = 1, TURNS do t.equal(layer:forward(x):max(), 16 + 2 ^ -10) end
end)

-- Its first layer has packed weights, and a sum long enough to be split, which takes scratch space.
local function network()
   local net = nn.Sequential():add(nn.SpatialConvolution(256, 16, 3, 3)):add(nn.ReLU(true))
   net:add(nn.SpatialConvolution(16, 8, 1, 1)):float()
   for _, weight in ipairs(net:parameters()) do weight:random(-1, 1) end
   return net
end

t.test('weights may change after any number of passes', function()
   agree(function(on, observe)
      local net, x = on(network()), on(integers(1, 256, 12, 12))
      for _, passes in ipairs{TURNS, TURNS, 1, 1, 1, 1, 1, 2, 2, 2, 2, TURNS} do
         for _ = 1, passes do observe(net:forward(x)) end
         net:get(1).weight:select(2, torch.random(256)):neg()
      end
   end)
end)

t.test('a tensor may take the place of what was scratch space', function()
   agree(function(on, observe)
      local net, x, kept = on(network()), on(integers(1, 256, 12, 12)), {}
      for power = 8, 17 do
         for _ = 1, TURNS do observe(net:forward(x)) end
         for _ = 1, 4 do kept[#kept + 1] = on(integers(2 ^ power)) end
      end
      observe(net:forward(x))
      for _, each in ipairs(kept) do observe(each) end
   end)
end)

t.test('the peak of memory still has the scratch space', function()
   if cutorch.isStandIn() then t.skip('the stand-in replays no launches') end
   local x, total, scratch = torch.CudaTensor(2 ^ 22):zero(), torch.CudaTensor(1), {}
   for turn = 1, TURNS do
      collectgarbage()
      cutorch.resetPeakMemory()
      total:sum(x, 1)
      cutorch.synchronize()
      local memory = cutorch.memoryStats()
      scratch[turn] = memory.peak - memory.allocated
   end
   assert(scratch[2] > 0 and scratch[TURNS] == scratch[2], table.concat(scratch, ' '))
end)

t.test('a result of another size leaves the rest of a small storage, under a fused layer', function()
   agree(function(on, observe)
      local net = nn.Sequential():add(nn.Linear(8, 16)):add(nn.ReLU(true)):float()
      for _, weight in ipairs(net:parameters()) do weight:random(-2, 2) end
      on(net):forward(on(integers(20, 8)))
      for turn = 1, 4 * TURNS do
         local output = net:forward(on(integers(3 + turn % 3 * 5, 8)))
         observe(output.new(output:storage()))
      end
   end)
end)
