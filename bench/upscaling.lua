--- Times th-upscale with upconv_7 against upscaling.py, from process start to the last file: a 1080p PNG, and a folder.
-- usage: th bench/upscaling.lua [-model FILE.t7] [-count 64] [-rounds 3] [-ours]
local here = arg[0]:match('^(.*)/') or '.'
package.path = here .. '/?.lua;' .. package.path

require 'image'
require 'nn'
local networks = require 'networks'
local quote = require 'torch.quote'
local shell = require 'shell'

local cmd = torch.CmdLine()
cmd:option('-model', '', "waifu2x's upconv_7; without it, one of the same shape that interpolates")
cmd:option('-count', 64, 'pictures in the folder')
cmd:option('-height', 1080, 'of each picture, whose sides are as 9 to 16')
cmd:option('-rounds', 3, 'runs of each, of which the median counts')
cmd:option('-ours', false, 'leave PyTorch out')
local options = cmd:parse(arg)

local GRAIN = 2 / 255
local TOLERANCE = 2 -- of 255, since PyTorch's default rounds a convolution's factors to TF32

local scratch = paths.tmpname() .. '.upscale'

local function run(command)
   local said = sys.execute(('%s 2>&1 && echo succeeded'):format(command))
   return said:match('^(.-)%s*succeeded$') or error(('%s failed: %s'):format(command, said), 0)
end

-- The picture passes through three planes of each layer, so that the result costs the encoder what a real one does.
local function makeModel(path)
   local net, tent = networks.upconv_7(), torch.Tensor{1, 3, 3, 1} / 4
   for _, layer in ipairs(net:findModules('nn.SpatialConvolutionMM')) do
      layer.weight:mul(0.1)
      layer.bias:zero()
      for plane = 1, 3 do layer.weight[plane][9 * plane - 4] = 1 end
   end
   local last = net:findModules('nn.SpatialFullConvolution')[1]
   last.weight:mul(0.01)
   for plane = 1, 3 do last.weight[plane][plane]:addr(tent, tent) end
   torch.save(path, net:float(), 'ascii')
   return path
end

-- Mirrored copies of a photograph. Grain keeps the encoder from finding them again.
local function makePictures(folder)
   local height, width = options.height, math.floor(options.height * 16 / 9)
   local photo = image.load(here .. '/../examples/pictures/demo.png', 3, 'float')
   photo = torch.cat(photo, image.hflip(photo), 3)
   photo = torch.cat(photo, image.vflip(photo), 2)
   local copies = math.ceil((width + options.count) / math.min(photo:size(2), photo:size(3)))
   local wall = photo:repeatTensor(1, copies, copies)
   local grain = torch.FloatTensor(3, height, width):normal(0.5 / 255, GRAIN)
   paths.mkdir(folder)
   for i = 1, options.count do
      local planes = (wall:narrow(2, i, height):narrow(3, i, width) + grain):clamp(0, 1):mul(255)
      image.save(('%s/%03d.png'):format(folder, i), planes:byte())
   end
end

-- `command` ends where the output goes.
local function seconds(command, output, rounds)
   local times = {}
   for round = 1, rounds do
      run('rm -rf ' .. quote(output))
      local timer = torch.Timer()
      run(command .. ' ' .. quote(output))
      times[round] = timer:time().real
   end
   table.sort(times)
   return times[math.ceil(rounds / 2)]
end

local function megabytes(path) return run('du -sb ' .. quote(path)):match('%d+') / 1e6 end

local function checkAgreement(ours, theirs)
   if paths.dirp(ours) then
      local last = ('/%03d.png'):format(options.count)
      ours, theirs = ours .. last, theirs .. last
   end
   local distance = (image.load(ours, 3, 'byte'):short() - image.load(theirs, 3, 'byte'):short()):abs():max()
   assert(distance <= TOLERANCE, ('the results differ by %d of 255'):format(distance))
end

local function main()
   torch.manualSeed(1)
   makePictures(scratch .. '/in')
   local model = options.model ~= '' and options.model or makeModel(scratch .. '/model.t7')
   local weights, level = scratch .. '/model.safetensors', nil
   run(('%s/th --export %s %s'):format(quote(paths.execdir()), quote(model), quote(weights)))

   print('| Workload | Here | Pictures a second | PyTorch and Pillow | Ratio | MB here | MB there |')
   print('|---|---|---|---|---|---|---|')
   for _, row in ipairs{{'one picture', 1, '/001.png', '.png'}, {'a folder', options.count, '', ''}} do
      local name, count, part, suffix = unpack(row)
      local input, ours, theirs = scratch .. '/in' .. part, scratch .. '/ours' .. suffix, scratch .. '/theirs' .. suffix
      local command = ('%s/th-upscale -m %s -i %s -o'):format(quote(paths.execdir()), quote(model), quote(input))
      if count == 1 then seconds(command, ours, 1) end -- fills the cache of kernels
      local time, cells = seconds(command, ours, options.rounds), {'', '', ''}
      if not options.ours then
         level = level or run(shell.python('upscaling.py', 'level', ours)):match('%d$')
         local peer = seconds(shell.python('upscaling.py', 'run', weights, level, input), theirs, options.rounds)
         checkAgreement(ours, theirs)
         cells = {('%.2f s'):format(peer), ('%.2f'):format(time / peer), ('%.1f'):format(megabytes(theirs))}
      end
      print(('| %s | %.2f s | %.1f | %s | %s | %.1f | %s |'):format(
         name, time, count / time, cells[1], cells[2], megabytes(ours), cells[3]))
   end
end

local finished, problem = pcall(main)
paths.rmall(scratch, 'yes')
os.remove((scratch:gsub('%.upscale$', '')))
assert(finished, problem)
