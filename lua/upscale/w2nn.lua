--- The layer classes that waifu2x's model files name, for inference only. A script that has waifu2x's own keeps them.
require 'nn'

local w2nn = {}

local function define(name, updateOutput)
   if torch.getmetatable('w2nn.' .. name) then return end
   local class = torch.class('w2nn.' .. name, 'nn.Module', w2nn)
   class.updateOutput = updateOutput
   function class:updateGradInput() error(torch.type(self) .. ' has no backward pass here', 0) end
end

define('InplaceClip01', function(self, input) return self.output:set(input:clamp(0, 1)) end)

-- {N x C x H x W, N x C x 1 x 1}: scales each plane by its gate.
define('ScaleTable', function(self, input) return self.output:cmul(input[1], input[2]:expandAs(input[1])) end)

-- Outside training, the plain sum of two branches.
define('ShakeShakeTable', function(self, input) return self.output:add(input[1], input[2]) end)

-- It scales only the gradient.
define('GradWeight', function(self, input) return self.output:set(input) end)

-- Of the pictures that training scores, entry `i` is the result.
define('AuxiliaryLossTable', function(self, input)
   self.output = input[self.i or 1]
   return self.output
end)

-- The oldest models predate nn.LeakyReLU.
define('LeakyReLU', function(self, input)
   input.THNN.LeakyReLU_updateOutput(input:cdata(), self.output:cdata(), self.negative_scale, false)
   return self.output
end)

return w2nn
