--- nn.Swish: `y = x * sigmoid(beta * x)`, for a tensor of any shape. Its kernels are in swish.c and swish.cu.
require 'nn'
require 'libswish' -- gives FloatTensor and DoubleTensor the field `swish`

local Swish, Module = torch.class('nn.Swish', 'nn.Module')

function Swish:__init(beta)
   Module.__init(self)
   self.beta = beta or 1
end

local function kernels(input)
   if input:type() == 'torch.CudaTensor' then require 'libcuswish' end
   return input.swish or error('nn.Swish has no kernels for a ' .. input:type(), 3)
end

function Swish:updateOutput(input)
   kernels(input).forward(self.output, input, self.beta)
   return self.output
end

function Swish:updateGradInput(input, gradOutput)
   kernels(input).backward(self.gradInput, input, gradOutput, self.beta)
   return self.gradInput
end

return nn.Swish
