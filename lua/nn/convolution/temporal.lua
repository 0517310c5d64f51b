--- Convolutions along the frames of `[batch x] frames x inputFrameSize`.
local defineConvolution = require 'nn.convolution.define'
local weighted = require 'nn.support.weighted'

local function store(self, features, kW, dW)
   weighted.checkSizes(self, features, kW)
   self.inputFrameSize, self.kW, self.dW = features, kW, dW or 1
end

local function fanIn(self) return self.inputFrameSize * self.kW end

-- (inputFrameSize, outputFrameSize, kW [, dW]): a linear function of each kW frames.
local Temporal = defineConvolution('nn.TemporalConvolution', {
   kernel = 'TemporalConvolution',
   init = function(self, features, outputs, kW, dW)
      store(self, features, kW, dW)
      weighted.checkSizes(self, outputs)
      self.outputFrameSize = outputs
      weighted.allocate(self, outputs, outputs, fanIn(self))
   end,
   settings = function(self, _, scale) return self.kW, self.dW, scale end,
   fanIn = fanIn,
})

Temporal.sharedAccUpdateGradParameters = weighted.updateDirectly

-- (inputFrameSize, kW [, dW, featFirst]): a kernel for each feature. With `featFirst`, frames are the last dimension.
defineConvolution('nn.TemporalRowConvolution', {
   kernel = 'TemporalRowConvolution',
   init = function(self, features, kW, dW, featFirst)
      store(self, features, kW, dW)
      self.featFirst = not not featFirst
      weighted.allocate(self, features, features, 1, kW)
   end,
   settings = function(self, _, scale) return self.kW, self.dW, 0, self.featFirst or false, scale end,
   fanIn = fanIn,
   describe = function(self)
      local shown = {self.inputFrameSize, self.kW, self.dW ~= 1 and self.dW or nil}
      return weighted.describe(self, table.concat(shown, ', '))
   end,
})
