--- Layers that pass their input on, and act on the gradient or merely look on.
local define = require 'nn.support.define'
local nest = require 'nn.support.nest'

local function pass(_, input, output) return nest.view(output, input) end

-- Old files have no `lambda`.
local GradientReversal = define('nn.GradientReversal', {
   init = function(self, lambda) self.lambda = lambda or 1 end,
   forward = pass,
   backward = function(self, _, gradOutput, gradInput) return gradInput:mul(gradOutput, -(self.lambda or 1)) end,
})

GradientReversal.__version = 2 -- or Torch7 resets a saved `lambda` to 1

function GradientReversal:setLambda(lambda) self.lambda = lambda end

define('nn.ZeroGrad', {
   ignoresGradOutput = true,
   forward = pass,
   backward = function(_, input, _, gradInput) return nest.zeros(gradInput, input) end,
})

local function penaltyWeight(self, input) return self.l1weight / (self.sizeAverage and input:nElement() or 1) end

-- Adds the gradient of `loss`, a multiple of the input's L1 norm. Without `provideOutput`, that is all the gradient.
define('nn.L1Penalty', {
   ignoresGradOutput = true, -- unless it provides its output
   init = function(self, l1weight, sizeAverage, provideOutput)
      self.l1weight, self.sizeAverage, self.provideOutput = l1weight, sizeAverage or false, provideOutput ~= false
   end,
   forward = function(self, input, output)
      self.loss = penaltyWeight(self, input) * input:norm(1)
      return pass(self, input, output)
   end,
   backward = function(self, input, gradOutput, gradInput)
      gradInput:sign(input):mul(penaltyWeight(self, input))
      return self.provideOutput == false and gradInput or gradInput:add(gradOutput)
   end,
})

local PrintSize, Identity = torch.class('nn.PrintSize', 'nn.Identity')

function PrintSize:__init(prefix)
   Identity.__init(self)
   self.prefix = prefix or 'PrintSize'
end

local function report(self, what, value)
   print(('%s:%s\n'):format(self.prefix, what), torch.isTensor(value) and value:size() or value or 'missing size')
   return value
end

function PrintSize:updateOutput(input) return Identity.updateOutput(self, report(self, 'input', input)) end

function PrintSize:updateGradInput(input, gradOutput)
   return Identity.updateGradInput(self, input, report(self, 'gradOutput', gradOutput))
end
