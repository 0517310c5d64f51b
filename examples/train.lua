--- Trains the upscaler's default model, and scores it on pictures that it never saw.
-- usage: th examples/train.lua FOLDER [-output FILE.t7] [-seconds N] ...     FOLDER holds train/ and test/
-- The network learns only what bicubic interpolation misses, so a short run is enough.
local here = arg[0]:match('^(.*)/') or '.'
package.path = package.path .. ';' .. here .. '/?.lua' -- last, or `upscale` would find the example

require 'nn'
require 'optim'
require 'paths'
local cutPatches = require 'upscaler.patches'
local picture = require 'upscaler.picture'
local resample = require 'upscaler.resample'
local script = require 'upscaler.script'
local upscale = require 'upscale'

local PLANES, DEPTH = 64, 6
local MARGIN = DEPTH + 1 -- input pixels that the network uses up on each side
local PATCH_SIDE = 40
local MID_GREY = 0.5     -- taken off the inputs, since centred ones train faster
local WARM_UP = 0.03     -- the share of the time over which the learning rate rises
local REPORTS = 10

local cmd = torch.CmdLine()
cmd:text('Trains a small 2x model.')
cmd:argument('folder', 'holds the pictures, in train/ and test/')
cmd:option('-output', here .. '/models/photo2x.t7', 'the model to write')
cmd:option('-seconds', 30, 'how long to train')
cmd:option('-patches', 24576, 'the size of the training set')
cmd:option('-batch', 32, 'patches per step')
cmd:option('-rate', 1e-3, 'the highest learning rate')
cmd:option('-seed', 1, 'for the patches and the first weights')
local options = cmd:parse(arg)

local function loadPictures(folder)
   local names, pictures = {}, {}
   if not paths.dirp(folder) then error('there is no folder ' .. folder, 0) end
   for name in paths.iterfiles(folder) do names[#names + 1] = name end
   if #names == 0 then error('there are no pictures in ' .. folder, 0) end
   table.sort(names)
   for i, name in ipairs(names) do pictures[i] = picture.load(folder .. '/' .. name) end
   return pictures, names
end

-- The last layer starts at zero, so that the model starts out as good as bicubic interpolation.
local function buildDetailNetwork()
   local net = nn.Sequential()
   for i = 1, DEPTH do
      local layer = nn.SpatialConvolution(i == 1 and 3 or PLANES, PLANES, 3, 3)
      layer:reset(math.sqrt(1 / (9 * layer.nInputPlane))).bias:zero()
      net:add(layer):add(nn.LeakyReLU(0.1, true))
   end
   local enlarge = nn.SpatialFullConvolution(PLANES, 3, 4, 4, 2, 2, 3, 3):noBias()
   enlarge.weight:zero()
   net:get(1).gradInput = nil
   return net:add(enlarge)
end

-- resample.bicubic as a layer. A padding of 3 would give exactly twice the size; more crops the margins.
local function buildBicubicLayer()
   local padding, taps = 3 + 2 * MARGIN, torch.Tensor(resample.TAPS)
   local layer = nn.SpatialFullConvolution(3, 3, 8, 8, 2, 2, padding, padding):noBias()
   layer.weight:zero()
   for channel = 1, 3 do layer.weight[channel][channel]:addr(taps, taps) end
   return layer
end

local function learningRate(progress)
   return options.rate * math.min(progress / WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2
end

-- A step never waits for the device: the gradient needs no value of the loss, which only the reports compute.
local function train(net, inputs, targets)
   local criterion, adam = nn.AbsCriterion():type(inputs:type()), {learningRate = 0, beta2 = 0.99}
   local parameters, gradient = net:getParameters()

   local function batchAt(first)
      return inputs:narrow(1, first, options.batch), targets:narrow(1, first, options.batch)
   end

   local function backpropagate()
      local input, target = batchAt(torch.random(inputs:size(1) - options.batch + 1))
      gradient:zero()
      net:backward(input, criterion:backward(net:forward(input), target))
      return nil, gradient
   end

   local function report()
      local input, target = batchAt(1)
      local loss = criterion:forward(net:forward(input), target)
      print(('step %6d: mean error %.3f of 255'):format(adam.t, 255 * loss))
      if loss ~= loss then error('training diverged; try a lower -rate', 0) end
   end

   optim.adam(backpropagate, parameters, adam) -- at a rate of 0, so that compiling kernels is not on the clock
   report()
   local timer = torch.Timer()
   for part = 1, REPORTS do
      repeat
         local progress = math.min(timer:time().real / options.seconds, 1)
         adam.learningRate = learningRate(progress)
         optim.adam(backpropagate, parameters, adam)
      until progress >= part / REPORTS
      report()
   end
end

-- The whole model, as waifu2x would describe it, with nothing that only training needs.
local function assemble(detail)
   local net = nn.Sequential():add(nn.ConcatTable():add(detail):add(buildBicubicLayer())):add(nn.CAddTable())
   net:apply(function(layer) layer.gradWeight, layer.gradBias = nil, nil end)
   net:clearState():float():evaluate()
   local first = detail:get(1)
   first.bias:add(-MID_GREY, first.weight:view(PLANES, -1):sum(2))
   net.w2nn_arch_name, net.w2nn_channels, net.w2nn_resize = 'photo2x', 3, true
   net.w2nn_scale_factor, net.w2nn_offset = 2, 2 * MARGIN
   return net
end

local function printScores(model, pictures, names)
   print(('%-24s %8s %8s'):format('PSNR, dB', 'model', 'bicubic'))
   for i, planes in ipairs(pictures) do print(('%-24s %8.2f %8.2f'):format(names[i], picture.score(model, planes))) end
end

script.run('train', function()
   if options.seconds <= 0 then error('-seconds must be positive', 0) end
   if options.batch < 1 or options.batch > options.patches then error('-batch must be from 1 to -patches', 0) end
   if not paths.dirp(paths.dirname(options.output)) then error('there is no folder for ' .. options.output, 0) end
   local pictures = loadPictures(options.folder .. '/train')
   local heldOut, names = loadPictures(options.folder .. '/test')
   local tensorType = script.chooseDevice()
   if cutorch then cutorch.setPrecision('tf32') end

   torch.manualSeed(options.seed)
   local detail = buildDetailNetwork():type(tensorType)
   local inputs, targets = cutPatches(pictures, options.patches, PATCH_SIDE, 2 * MARGIN, tensorType)
   train(detail, inputs:add(-MID_GREY), targets)
   torch.save(options.output, assemble(detail))
   print('Wrote ' .. options.output)

   if cutorch then cutorch.setPrecision('fp32') end
   printScores(upscale.new{model = options.output}, heldOut, names)
end)
