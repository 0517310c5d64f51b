--- nn.DataParallelTable and nn.GPU, against the same model on one device.
-- Four shares go round the devices that there are, so on a single card they all use that one.
local t = ...
require 'cunn'

local DEVICES = {}
for i = 1, 4 do DEVICES[i] = (i - 1) % cutorch.getDeviceCount() + 1 end
local DISTINCT = torch.range(1, math.min(cutorch.getDeviceCount(), 4)):totable()

local models = require 'lib.models'
local closeAll = models.closeAll

local function random(...) return models.random(...):cuda() end

local function pass(net, input, gradOutput) return {net:forward(input), net:backward(input, gradOutput)} end

-- Takes `{a, {b}}` and gives a pair. Two of its layers are tied, and its last works in place.
local function model()
   local layer = nn.Linear(3, 3)
   local branches = nn.ParallelTable():add(layer):add(layer:clone('weight', 'bias', 'gradWeight', 'gradBias'))
   local heads = nn.ConcatTable():add(nn.Tanh()):add(nn.Sequential():add(nn.Linear(3, 2)):add(nn.LeakyReLU(0.5, true)))
   return nn.Sequential():add(nn.FlattenTable()):add(branches):add(nn.CMulTable()):add(heads):cuda()
end

local function batch(size) return {random(size, 3), {random(size, 3)}}, {random(size, 3), random(size, 2)} end

local function copied(nest) return (nn.utils.recursiveCopy(nil, nest)) end

-- Trains both, with the flat parameters of an enclosing model, and compares everything.
local function trainAlike(parallel, single)
   local nets, flat = {}, {}
   for i, inner in ipairs{parallel, single} do
      nets[i] = nn.Sequential():add(nn.ParallelTable():add(nn.Mul()):add(nn.Identity()):cuda()):add(inner)
      flat[i] = {nets[i]:getParameters()}
      flat[i][1][1] = 0.7
   end
   for step, size in ipairs{8, 7, 2, 5} do
      local input, gradOutput = batch(size)
      for i, net in ipairs(nets) do
         if step ~= 3 then flat[i][2]:zero() end
         net:forward(input)
         if step % 2 == 0 then
            net:backward(input, copied(gradOutput), 0.5)
         else
            local own = copied(gradOutput)
            net:updateGradInput(input, own)
            net:accGradParameters(input, own)
         end
         flat[i][1]:add(-0.1, flat[i][2])
      end
      closeAll({nets[1].output, nets[1].gradInput, flat[1]}, {nets[2].output, nets[2].gradInput, flat[2]}, 1e-5)
      t.equal(cutorch.getDevice(), 1)
   end
end

for _, row in ipairs{
   {'plain'}, {'flattened', flatten = true}, {'by NCCL', flatten = true, nccl = true},
   {'threaded', threads = true}, {'threaded, flattened, on a stream', threads = true, flatten = true, stream = 1},
} do
   local function build(single)
      local parallel = nn.DataParallelTable(1, row.flatten, row.nccl)
      parallel:add(single:clone(), row.nccl and DISTINCT or DEVICES)
      if row.nccl and not parallel.usenccl then t.skip('there is no NCCL') end
      return row.threads and parallel:threads() or parallel
   end

   t.test(row[1] .. ', it trains as one device does, on uneven and short batches', function()
      local single = model()
      cutorch.reserveStreams(1)
      cutorch.setStream(row.stream or 0)
      local finished, problem = pcall(function() trainAlike(build(single), single) end)
      cutorch.setStream(0)
      assert(finished, problem)
   end)

   t.test(row[1] .. ', it survives saving, apply and a cast', function()
      local single = model()
      local parallel, input, gradOutput = build(single), batch(6)
      local nets = {parallel, single}
      for _, net in ipairs(nets) do
         net:forward(input)
         net:backward(input, copied(gradOutput))
      end
      nets[1] = torch.deserialize(torch.serialize(parallel:clearState()))
      for _, net in ipairs(nets) do
         net:forward(input)
         net:apply(function(layer) layer.negval = layer.negval and 0.25 end)
         net:cudaDouble():cuda():forward(input)
         net:backward(input, copied(gradOutput))
         net:updateParameters(0.1)
      end
      closeAll(nets[1]:forward(input), single:forward(input), 1e-5)
   end)
end

t.test('each device has a share and a copy, which follows the mode', function()
   local parallel = nn.DataParallelTable(2):add(nn.Sequential():add(nn.Dropout()):cuda(), DEVICES)
   parallel:evaluate()
   local input = torch.rand(2, 6):float()
   t.close(parallel:forward(input), input)
   local seen = parallel.impl:exec(function(copy) return {copy.output:getDevice(), copy.output:size(2)} end)
   for i, size in ipairs{2, 2, 1, 1} do t.close(seen[i], {DEVICES[i], size}) end
end)

t.test('gradOutput is cut as the output was joined, and integers stay integers', function()
   local single = nn.Sequential():add(nn.View(-1, 1)):add(nn.Linear(1, 2)):cuda()
   local parallel, input, gradOutput = nn.DataParallelTable(1):add(single:clone(), DEVICES), random(5, 3), random(15, 2)
   closeAll(pass(parallel, input, gradOutput), pass(single, input, gradOutput), 1e-6)
   local labels = torch.LongTensor{2 ^ 24 + 1, 2, 3}
   t.close(nn.DataParallelTable(1):add(nn.Identity():cuda(), DEVICES):forward(labels), labels)
end)

t.test('what was saved across more devices loads on these, or on none', function()
   local path = t.temporary('model.t7')
   local function run(devices, code)
      local command = ('CUTORCH_DEVICE=cpu:%d %s -e %s'):format(devices, t.interpreter(), t.quote(code:format(path)))
      local output, status = t.shell(command)
      return status == 0 and output or error(output)
   end
   run(4, [[require 'cunn'
      cutorch.setDevice(4)
      local layer = nn.Linear(2, 1):cuda()
      layer:getParameters():fill(1)
      local parallel = nn.DataParallelTable(1, true, true):add(layer, {4, 3, 2, 1})
      parallel:forward(torch.ones(4, 2))
      torch.save(%q, parallel)]])
   t.close(torch.load(path):forward(torch.ones(3, 2)), {{3}, {3}, {3}})
   t.contains(run(3, [[require 'cunn'
      nn.DataParallelTable.deserializeNGPUs = 2
      print(torch.load(%q))]]), 'DataParallelTable: 2 x nn.Linear')
   t.contains(run(1, "require 'nn' print('sum', torch.load(%q):double():forward(torch.ones(3, 2)):sum())"), 'sum\t9')
end)

t.test('nn.GPU spreads the layers of one model over the devices', function()
   local single, spread = nn.Sequential(), nn.Sequential()
   for _, device in ipairs(DEVICES) do
      single:add(nn.Linear(3, 3))
      spread:add(nn.GPU(single:get(single:size()):clone(), device, 1))
   end
   local input, gradOutput = random(2, 3), random(2, 3)
   for _, net in ipairs{single:cuda(), spread:cuda()} do
      pass(net, input, gradOutput)
      net:updateParameters(0.1)
   end
   spread = spread:clone()
   closeAll(pass(spread, input, gradOutput), pass(single, input, gradOutput), 1e-6)
   for i, device in ipairs(DEVICES) do t.equal(spread:get(i):get(1).weight:getDevice(), device) end
end)

t.test("nn.GPU loads whole from a file that has its container's buffers first", function()
   local inner = nn.Sequential():add(nn.Linear(3, 3)):add(nn.Tanh())
   local net = nn.Sequential():add(nn.GPU(inner, DEVICES[#DEVICES])):cuda()
   local input, gradOutput = random(2, 3), random(2, 3)
   local expected = net:forward(input):float()
   net:backward(input, gradOutput)
   local loaded = torch.deserialize(torch.serialize{net.output, inner.gradInput, net})[3]
   t.close(loaded:forward(input):float(), expected)
   t.close(loaded:backward(input, gradOutput):float(), net.gradInput:float())
end)

for says, body in pairs{
   ['the dimension to split'] = function() nn.DataParallelTable() end,
   ['NCCL needs flattenParams'] = function() nn.DataParallelTable(1, false, true) end,
   ['invalid device 65'] = function() nn.DataParallelTable(1):add(nn.Tanh(), {1, 65}) end,
   ['only once'] = function(parallel) parallel:add(nn.Tanh(), {1}) end,
   ['no model has been added'] = function() nn.DataParallelTable(1):forward(random(2)) end,
   ['a 1D tensor along dimension 2'] = function(parallel) parallel:forward(random(2)) end,
   ['a forward pass before'] = function(parallel) parallel:backward(random(2, 2), random(2, 2)) end,
   ['cannot be cast to torch.FloatTensor'] = function(parallel) parallel:float() end,
   ['sharing is not supported'] = function(parallel) parallel:clone('weight') end,
   ['nn.Linear'] = function(parallel) parallel:threads():forward(random(2, 4)) end,
} do
   t.test('nn.DataParallelTable says: ' .. says, function()
      local parallel = nn.DataParallelTable(2):add(nn.Sequential():add(nn.Linear(9, 2)):cuda(), DEVICES)
      t.raises(function() body(parallel) end, says)
      t.equal(cutorch.getDevice(), 1)
   end)
end
