--- The memory that a whole job takes on a card.
local t = ...

-- waifu2x's upconv_7 at its default tile size. It prints the MiB that it holds after each picture, and their peak.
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
      local stats = cutorch.memoryStats()
      io.write(('held %%.0f\n'):format((stats.allocated + stats.cached) / 2^20))
   end
   io.write(('peak %%.0f\n'):format(cutorch.memoryStats().peak / 2^20))
]]

t.test('without cuDNN, a 1688x2550 picture fits a 1 GiB card, and use is flat across a list of pictures', function()
   local job = JOB:format(t.temporary('model.t7'))
   local output, status = t.shell(('CUTORCH_CUDNN=off %s -e %s'):format(t.interpreter(), t.quote(job)))
   assert(status == 0, output)
   local held = {}
   for size in output:gmatch('held (%d+)') do held[#held + 1] = tonumber(size) end
   assert(tonumber(output:match('peak (%d+)')) < 768 and held[61] <= held[41], output)
end)
