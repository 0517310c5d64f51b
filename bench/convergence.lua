--- Trains a residual network on handwritten digits at each precision, from several seeds, and prints where it ends.
-- usage: th bench/convergence.lua -data FILE.csv [-precisions fp32,bf16] [-seeds N] [-epochs N]
-- Each line of the file has the 784 pixels of a digit, from 0 to 255, and then its label. Every fifth is held out.
require 'cunn'
require 'optim'

local BATCH, SIDE = 100, 28

local cmd = torch.CmdLine()
cmd:option('-data', '', 'the digits')
cmd:option('-precisions', 'fp32,bf16', 'those to compare')
cmd:option('-seeds', 8, 'runs for each')
cmd:option('-epochs', 10, 'passes over the training digits')
local options = cmd:parse(arg)

local function read(path)
   local training, heldOut = {}, {}
   for line in io.lines(path) do
      local row = {}
      for number in line:gmatch('[%d.]+') do row[#row + 1] = tonumber(number) end
      table.insert((#training + #heldOut) % 5 == 4 and heldOut or training, row)
   end
   local function set(rows)
      rows = torch.FloatTensor(rows):cuda()
      local pictures = rows:narrow(2, 1, SIDE ^ 2) / 255
      return {pictures = pictures:view(-1, 1, SIDE, SIDE), labels = rows[{{}, -1}] + 1}
   end
   return set(training), set(heldOut)
end

local function normalised(inputs, outputs, stride)
   return nn.Sequential():add(nn.SpatialConvolution(inputs, outputs, 3, 3, stride, stride, 1, 1):noBias())
      :add(nn.SpatialBatchNormalization(outputs))
end

local function network()
   local net, planes = nn.Sequential(), {1, 32, 64, 128}
   for stage = 1, #planes - 1 do
      local width = planes[stage + 1]
      local branch = normalised(width, width, 1):add(nn.ReLU(true)):add(normalised(width, width, 1))
      net:add(normalised(planes[stage], width, math.min(stage, 2))):add(nn.ReLU(true))
      net:add(nn.ConcatTable():add(branch):add(nn.Identity())):add(nn.CAddTable(true)):add(nn.ReLU(true))
   end
   return net:add(nn.SpatialAveragePooling(7, 7)):add(nn.View(-1, 128)):add(nn.Linear(128, 10)):cuda()
end

-- The last epoch's mean loss, the held-out loss, and the percentage of held-out digits that are right.
local function train(training, heldOut)
   local net, criterion = network(), nn.CrossEntropyCriterion():cuda()
   local steps = math.floor(training.labels:size(1) / BATCH)
   local weights, gradients = net:getParameters()
   local settings, total = {momentum = 0.9, dampening = 0, weightDecay = 5e-4}, nil
   for epoch = 1, options.epochs do
      settings.learningRate, total = 0.05 * (1 + math.cos(math.pi * (epoch - 1) / options.epochs)), 0
      local order = torch.randperm(training.labels:size(1)):long()
      for step = 1, steps do
         local chosen = order:narrow(1, (step - 1) * BATCH + 1, BATCH)
         local pictures, labels = training.pictures:index(1, chosen), training.labels:index(1, chosen)
         gradients:zero()
         local loss = criterion:forward(net:forward(pictures), labels)
         net:backward(pictures, criterion:backward(net.output, labels))
         optim.sgd(function() return loss, gradients end, weights, settings)
         total = total + loss
      end
   end
   net:evaluate()
   local scores = net:forward(heldOut.pictures)
   local guesses = select(2, scores:max(2)):cuda()
   return {total / steps, criterion:forward(scores, heldOut.labels), 100 * guesses:eq(heldOut.labels):float():mean()}
end

local training, heldOut = read(options.data)
print('| Precision | Training loss | Held-out loss | Held-out accuracy, % |\n|---|---|---|---|')
for precision in options.precisions:gmatch('%w+') do
   cutorch.setPrecision(precision)
   local runs = {}
   for seed = 1, options.seeds do
      torch.manualSeed(seed)
      runs[seed] = train(training, heldOut)
   end
   local means, deviations = torch.DoubleTensor(runs):mean(1)[1], torch.DoubleTensor(runs):std(1)[1]
   print(('| %s | %.4f ± %.4f | %.4f ± %.4f | %.2f ± %.2f |'):format(
      precision, means[1], deviations[1], means[2], deviations[2], means[3], deviations[3]))
end
