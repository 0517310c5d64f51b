--- nn on the GPU. Layers are the same on every device, so this loads cutorch and nn and introduces them.
package.loaded.cunn = nil -- as cutorch does, so that every attempt without a GPU is told why
require 'cutorch'
local nn = require 'nn'
local THNN = require 'nn.THNN'

THNN.attach('torch.CudaTensor')
THNN.attach('torch.CudaDoubleTensor')
THNN.attach('torch.CudaHalfTensor')

return nn
