--- The memory that a whole job takes on a card.
local t = ...

-- waifu2x's upconv_7 at its default tile size. It prints the MiB in use after each picture, and then their peak
-- and what it holds, with its cache.
local JOB = [[
   require 'cunn'
   local net, planes, path = nn.Sequential(), {3, 16, 32, 64, 128, 128, 256}, %q
   for i = 2, #planes do
      net:add(nn.SpatialConvolutionMM(planes[i - 1], planes[i], 3, 3)):add(nn.LeakyReLU(0.1, true))
   end
   torch.save(path, net:add(nn.SpatialFullConvolution(256, 3, 4, 4, 2, 2, 3, 3):noBias()))
   local model = require('upscale').new{model = path, tile = 256}
   for picture = 0, 60 do
      local height, width = picture == 0 and 2550 or 100 + picture %% 20 * 17, picture == 0 and 1688 or 300
      model:tensor(torch.FloatTensor(3, height, width):fill(0.5))
      collectgarbage()
      io.write(('used %%.0f\n'):format(cutorch.memoryStats().allocated / 2^20))
   end
   local stats = cutorch.memoryStats()
   io.write(('peak %%.0f held %%.0f\n'):format(stats.peak / 2^20, (stats.allocated + stats.cached) / 2^20))
]]

t.test('without cuDNN, a 1688x2550 picture fits a 1 GiB card, and use is flat across a list of pictures', function()
   local job = JOB:format(t.temporary('model.t7'))
   local output, status = t.shell(('CUTORCH_CUDNN=off %s -e %s'):format(t.interpreter(), t.quote(job)))
   assert(status == 0, output)
   local used, peak, held = {}, tonumber(output:match('peak (%d+)')), tonumber(output:match('held (%d+)'))
   for size in output:gmatch('used (%d+)') do used[#used + 1] = tonumber(size) end
   assert(held < 768 and held <= 1.5 * peak, output)
   assert(math.max(unpack(used, 42, 61)) <= math.max(unpack(used, 22, 41)), output)
end)

-- Runs code as a card of 4 GB, and returns the bytes that the allocator then holds, and the peak of its tensors.
local function onSmallCard(code)
   local script = t.writeFile(t.temporary('job.lua'), "require 'cunn'\n" .. code .. [[
      cutorch.synchronize()
      local stats = cutorch.memoryStats()
      io.write(('held %.0f peak %.0f'):format(stats.allocated + stats.cached, stats.peak))]])
   local output, status = t.shell(('CUTORCH_TEST_CARD=8.6:4096 %s %s'):format(t.interpreter(), t.quote(script)))
   assert(status == 0, output)
   return tonumber(output:match('held (%d+)')), tonumber(output:match('peak (%d+)'))
end

t.test("as a 4 GB card, waifu2x's network holds at most half its peak again after 200 pictures of any size", function()
   local held, peak = onSmallCard[[
      cutorch.setDeterministic(true) -- or each new size would be timed
      local net, planes = nn.Sequential(), {3, 16, 32, 64, 128, 128, 256}
      for i = 2, #planes do
         net:add(nn.SpatialConvolutionMM(planes[i - 1], planes[i], 3, 3)):add(nn.LeakyReLU(0.1, true))
      end
      net:add(nn.SpatialFullConvolution(256, 3, 4, 4, 2, 2, 3, 3)):cuda():evaluate()
      torch.manualSeed(1)
      for _ = 1, 200 do
         local picture = torch.CudaTensor(1, 3, torch.random(64, 640), torch.random(64, 640)):fill(0.5)
         net:forward(picture):sum()
         net:clearState()
      end]]
   assert(held <= 1.5 * peak, ('%.0f bytes held for a peak of %.0f'):format(held, peak))
end)

t.test('as a 4 GB card, a network that takes half of it trains, and never collects its own garbage', function()
   local _, peak = onSmallCard[[
      local net, loss = nn.Sequential(), nn.MSECriterion():cuda()
      for _ = 1, 6 do
         net:add(nn.SpatialConvolution(32, 32, 3, 3, 1, 1, 1, 1)):add(nn.SpatialBatchNormalization(32)):add(nn.Tanh())
      end
      net:cuda()
      local losses = {}
      for step = 1, 30 do
         local x = torch.CudaTensor(30 + step % 3, 32, 128, 128):uniform()
         net:zeroGradParameters()
         losses[step] = loss:forward(net:forward(x), x)
         net:backward(x, loss:backward(net.output, x))
         net:updateParameters(0.5)
      end
      assert(losses[30] < losses[1], 'the loss did not fall')]]
   assert(peak > 2 ^ 30, peak)
end)

t.test("Adam's steps hold no second copy of the weights, their gradients or their moments", function()
   local _, peak = onSmallCard[[
      require 'optim'
      local net = nn.Sequential()
      for _ = 1, 16 do net:add(nn.Linear(2048, 2048)):add(nn.ReLU(true)) end
      local weights, gradients = net:cuda():getParameters()
      local x, loss, state = torch.CudaTensor(64, 2048):normal(), nn.MSECriterion():cuda(), {}
      local function evaluate()
         gradients:zero()
         local value = loss:forward(net:forward(x), x)
         net:backward(x, loss:backward(net.output, x))
         return value, gradients
      end
      for step = 1, 24 do
         optim.adam(evaluate, weights, state)
         if step % 4 == 0 and step <= 12 then
            cutorch.synchronize() -- for the fused kernels
            cutorch.resetPeakMemory()
         end
      end]]
   local vectors = peak / (16 * 2048 * 2049 * 4)
   assert(vectors < 4.5, ('the peak is %.1f times the weights'):format(vectors))
end)
