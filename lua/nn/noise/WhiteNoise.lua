--- Adds normal noise while training, and its mean in evaluation.
local define = require 'nn.support.define'
local nest = require 'nn.support.nest'

local WhiteNoise = define('nn.WhiteNoise', {
   scratch = {'noise'},
   init = function(self, mean, std) self.mean, self.std, self.noise = mean or 0, std or 0.1, torch.Tensor() end,
   forward = function(self, input, output)
      if self.train == false then return output:add(input, self.mean) end
      return output:add(input, self.noise:resizeAs(input):normal(self.mean, self.std))
   end,
   backward = function(_, _, gradOutput, gradInput) return nest.copy(gradInput, gradOutput) end,
})

function WhiteNoise:__tostring__() return ('%s mean: %f, std: %f'):format(torch.type(self), self.mean, self.std) end
