--- Devices, precision modes and the rules for mixing tensors.
local t = ...
require 'cutorch'

t.test('a device outside the range is refused with the range', function()
   local count = cutorch.getDeviceCount()
   for _, device in ipairs{0, count + 1} do
      t.raises(function() cutorch.setDevice(device) end, 'invalid device ' .. device, '1 to ' .. count)
   end
   t.equal(cutorch.getDevice(), 1)
end)

t.test('a tensor has a device once it has a storage', function()
   t.equal(torch.CudaTensor():getDevice(), 0)
   t.equal(torch.CudaTensor(2):getDevice(), 1)
end)

t.test('a conversion to the host is a copy, and one to the same class is not', function()
   local x = torch.CudaTensor{1, 2}
   x:float():zero()
   t.close(x, {1, 2})
   t.equal(rawequal(x:cuda(), x), true)
end)

t.test('a storage that grows keeps its elements under all its views', function()
   local x = torch.CudaTensor{1, 2, 3}
   local tail = x:sub(2, 3)
   x:resize(100000)[3] = 7
   t.close(tail, {2, 7})
end)

t.test('host and Cuda tensors do not mix', function()
   t.raises(function() return torch.CudaTensor(2):add(torch.FloatTensor(2)) end, 'torch.CudaTensor, torch.FloatTensor')
end)

t.test('tensors of two devices copy, but do not mix', function()
   if cutorch.getDeviceCount() < 2 then t.skip('there is one device') end
   local first = torch.CudaTensor{1, 2}
   local second = cutorch.withDevice(2, function() return torch.CudaTensor(2) end)
   t.equal(cutorch.getDevice(), 1)
   t.close(second:copy(first), {1, 2})
   t.raises(function() first:add(second) end, 'GPU 1 and GPU 2')
end)

t.test('the precision is fp32 until it is set', function()
   t.equal(cutorch.getPrecision(), 'fp32')
   t.raises(function() cutorch.setPrecision('exact') end, "unknown precision 'exact'")
   local command = 'CUTORCH_PRECISION=tf32 %s -l cutorch -e "print(cutorch.getPrecision())"'
   t.contains(t.shell(command:format(t.interpreter())), 'tf32')
end)

t.test('memory that cannot be had is an error, and work goes on', function()
   t.raises(function() return torch.CudaTensor(2 ^ 46) end, 'out of memory on GPU 1', '281474976710656 bytes wanted')
   t.close(torch.CudaTensor(3):fill(2):sum(), 6)
end)

t.test('properties describe the device', function()
   local properties, free, total = cutorch.getDeviceProperties(1), cutorch.getMemoryUsage(1)
   t.equal(#properties.name > 0 and free > 0 and free <= total, true)
   t.equal(properties.totalGlobalMem, total)
end)

t.test('a clone is made on the current device, and peers mix only where that is allowed', function()
   if cutorch.getDeviceCount() < 2 or not cutorch.getPeerToPeerAccess(1, 2) then t.skip('there are no peers') end
   local first = torch.CudaTensor{1, 2}
   local second = cutorch.withDevice(2, function() return first:clone() end)
   t.equal(second:getDevice(), 2)
   cutorch.setKernelPeerToPeerAccess(true)
   local mixed = pcall(first.add, first, second)
   cutorch.setPeerToPeerAccess(1, 2, false)
   local mixedApart = pcall(first.add, first, second)
   cutorch.setPeerToPeerAccess(1, 2, true)
   cutorch.setKernelPeerToPeerAccess(false)
   t.equal(mixed and not mixedApart, true)
   t.close(first, {2, 4})
end)

t.test('barriers and events order the work of streams', function()
   cutorch.reserveStreams(3, true)
   t.raises(function() cutorch.setStream(cutorch.getNumStreams() + 1) end, 'invalid stream')
   for _, join in ipairs{
      function() cutorch.streamWaitFor(2, {1}) end,
      function() cutorch.streamBarrier{1, 2} end,
      function() cutorch.streamWaitForMultiDevice(1, 2, {{1}}) end,
      function() cutorch.streamBarrierMultiDevice{{1, 2}} end,
      function()
         local event = cutorch.Event()
         cutorch.setStream(2)
         event:waitOn()
      end,
   } do
      local x = torch.CudaTensor(4, 4):fill(1)
      local y = x * x
      cutorch.synchronize()
      cutorch.setStream(1)
      cutorch._sleep(2e7)
      x:fill(2)
      join()
      cutorch.setStream(2)
      local result = y:mm(x, x)[1][1]
      cutorch.setDefaultStream()
      t.equal(result, 16)
   end
end)

t.test('pinned tensors copy both ways without waiting', function()
   local sent, received = cutorch.createCudaHostTensor(3, 4):uniform(), cutorch.createCudaHostTensor{3, 4}
   received:copyAsync(torch.CudaTensor(3, 4):copyAsync(sent))
   cutorch.streamSynchronize(0)
   t.close(received, sent)
   t.equal(cutorch.createCudaHostLongTensor():storage():size(), 0)
end)

t.test('only managed memory is called managed', function()
   local managed = cutorch.createFloatUVATensor(256, 1024)
   for _, x in ipairs{managed, managed[200], managed:storage(), cutorch.createCudaUVATensor(5)} do
      t.equal(cutorch.isManaged(x), true)
   end
   for _, x in ipairs{torch.CudaTensor(5), cutorch.createCudaHostTensor(5), torch.FloatTensor(5), torch.CudaTensor()} do
      t.equal(cutorch.isManaged(x), false)
   end
   t.equal(cutorch.isManagedPtr(0), false)
   t.raises(function() cutorch.toCudaUVATensor(torch.FloatTensor(5)) end, 'managed memory')
   t.equal(torch.CudaTensor(2):fill(1):sum(), 2)
end)

t.test('both sides of a managed tensor are the same elements, and either keeps them alive', function()
   local device = cutorch.toCudaUVATensor(cutorch.createFloatUVATensor(2, 3):fill(1):t())
   collectgarbage()
   device[2]:mul(5)
   cutorch.synchronize()
   t.close(cutorch.toFloatUVATensor(device), {{1, 1}, {5, 5}, {1, 1}})
end)

t.test('statistics count what is allocated and what crosses to the host', function()
   collectgarbage()
   local before = cutorch.memoryStats()
   local x = torch.FloatTensor(2 ^ 18):fill(1):cuda()
   local after = cutorch.memoryStats()
   t.equal(after.allocated - before.allocated, 4 * x:nElement())
   t.equal(after.transferred - before.transferred, 4 * x:nElement())
end)
