--- A simple trainer: gradient descent on one example at a time, in an order that is shuffled once.
-- A data set has a method `size`, and `{input, target}` at each index. A `maxIteration` of 0 never ends.
local StochasticGradient = torch.class('nn.StochasticGradient')

function StochasticGradient:__init(model, criterion)
   self.module, self.criterion = model, criterion
   self.learningRate, self.learningRateDecay, self.maxIteration = 0.01, 0, 25
   self.shuffleIndices, self.verbose = true, true
end

-- One pass over the data. Returns the mean loss.
local function sweep(self, dataset, order, rate)
   local model, criterion, total = self.module, self.criterion, 0
   for i = 1, dataset:size() do
      local example = dataset[self.shuffleIndices and order[i] or i]
      local output = model:forward(example[1])
      total = total + criterion:forward(output, example[2])
      model:backwardUpdate(example[1], criterion:updateGradInput(output, example[2]), rate)
      if self.hookExample then self:hookExample(example) end
   end
   return total / dataset:size()
end

function StochasticGradient:train(dataset)
   local order, rate, passes = torch.LongTensor():randperm(dataset:size()), self.learningRate, 0
   print('# StochasticGradient: training')
   repeat
      local loss = sweep(self, dataset, order, rate)
      passes = passes + 1
      if self.hookIteration then self:hookIteration(passes, loss) end
      if self.verbose then print('# current error = ' .. loss) end
      rate = self.learningRate / (1 + (passes + 1) * self.learningRateDecay)
      local isLast = self.maxIteration > 0 and passes >= self.maxIteration
      if isLast then
         print('# StochasticGradient: you have reached the maximum number of iterations')
         print('# training error = ' .. loss)
      end
   until isLast
end
