--- A simple trainer: gradient descent on one example at a time, in an order that is shuffled once.
-- A data set has a method `size`, and `{input, target}` at each index. A `maxIteration` of 0 never ends.
local StochasticGradient = torch.class('nn.StochasticGradient')

local DEFAULTS = {learningRate = 0.01, learningRateDecay = 0, maxIteration = 25, shuffleIndices = true, verbose = true}

function StochasticGradient:__init(model, criterion)
   self.module, self.criterion = model, criterion
   for option, value in pairs(DEFAULTS) do self[option] = value end
end

-- Hooks may change any option, so each is read when it is needed.
local function learningRate(self, epoch)
   return self.learningRate / (epoch == 1 and 1 or 1 + epoch * self.learningRateDecay)
end

local function notify(self, hook, ...)
   if self[hook] then self[hook](self, ...) end
end

-- Returns the loss before the step.
local function step(self, example, rate)
   local input, target = example[1], example[2]
   local output = self.module:forward(input)
   local loss = self.criterion:forward(output, target)
   self.module:backwardUpdate(input, self.criterion:updateGradInput(output, target), rate)
   notify(self, 'hookExample', example)
   return loss
end

function StochasticGradient:train(dataset)
   local order, epoch, loss = torch.LongTensor():randperm(dataset:size()), 0
   print('# StochasticGradient: training')
   while epoch == 0 or self.maxIteration <= 0 or epoch < self.maxIteration do
      epoch, loss = epoch + 1, 0
      local rate, count = learningRate(self, epoch), dataset:size()
      for i = 1, count do loss = loss + step(self, dataset[self.shuffleIndices and order[i] or i], rate) end
      loss = loss / count
      notify(self, 'hookIteration', epoch, loss)
      if self.verbose then print('# current error = ' .. loss) end
   end
   print('# StochasticGradient: you have reached the maximum number of iterations\n# training error = ' .. loss)
end
