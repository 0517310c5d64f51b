--- Threads that use the GPU.
local t = ...
local threads = require 'threads'
require 'cunn'

t.test('threads train replicas on shared Cuda tensors, as the main thread would', function()
   threads.serialization('threads.sharedserialize')
   local pool = threads(3, function() require 'cunn' end)
   local model = nn.Sequential():add(nn.SpatialConvolution(3, 8, 3, 3)):add(nn.ReLU(true)):cuda()
   local input = torch.randn(4, 3, 16, 16):cuda()
   local function train(replica)
      replica:zeroGradParameters()
      for _ = 1, 5 do replica:backward(input, replica:forward(input)) end
      return replica.output
   end
   local replicas, outputs = {}, {}
   for i = 1, 6 do
      replicas[i] = model:clone('weight', 'bias')
      pool:addjob(train, function(output) outputs[i] = output end, replicas[i])
   end
   train(model)
   pool:terminate()
   for i, replica in ipairs(replicas) do
      t.close(outputs[i], model.output, 1e-5)
      t.close(replica:get(1).gradWeight, model:get(1).gradWeight, 0.05)
   end
end)

t.test('a thread has its own current device, and a copied Cuda tensor comes back as one', function()
   threads.serialization('threads.serialize')
   local last, x, result = cutorch.getDeviceCount(), torch.CudaTensor{1, 2}, nil
   local pool = threads(1, function() require('cutorch').setDevice(last) end)
   pool:addjob(function() return x:mul(2) end, function(doubled) result = doubled end)
   pool:terminate()
   t.equal(cutorch.getDevice(), 1)
   t.equal(result:type(), 'torch.CudaTensor')
   t.close(result, x * 2)
end)

t.test('the process ends cleanly while threads use the card', function()
   local output, status = t.shell(('timeout 60 %s -e %s'):format(t.interpreter(), t.quote [[
      local pool = require('threads')(3, function() require 'cutorch' torch.CudaTensor(1):zero() end)
      for _ = 1, 3 do
         pool:addjob(function() while true do torch.CudaTensor(100):fill(1):sum() end end)
      end
      require('sys').sleep(0.3)
      os.exit(7)
   ]]))
   assert(status == 7, output)
end)

t.test('a Cuda tensor that is shared while empty can be filled by a worker', function()
   threads.serialization('threads.sharedserialize')
   local pool, batch = threads(1, function() require 'cutorch' end), torch.CudaTensor()
   pool:addjob(function() rawset(_G, 'kept', batch) end)
   for step = 1, 4 do
      pool:addjob(function() rawget(_G, 'kept'):resize(8, 3, 32, 32):fill(step):select(2, 1):add(3) end)
      pool:synchronize()
      t.close(batch:mean(), step + 1)
   end
   pool:terminate()
end)
