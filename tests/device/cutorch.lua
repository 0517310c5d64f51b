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
