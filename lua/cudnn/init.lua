--- cudnn: the layers of cudnn.torch, on nn's kernels. Loading it sets the global `cudnn`.
-- Without a usable GPU it raises an error and leaves no trace, since scripts probe for it with pcall.
package.loaded.cudnn = nil -- as cutorch does, so that every attempt is told why
require 'cunn'

cudnn = require 'cudnn.env'
require 'cudnn.layers.derived'
require 'cudnn.layers.standalone'
cudnn.convert, cudnn.functional = require 'cudnn.convert', require 'cudnn.functional'

--- The newest cuDNN that cudnn.torch took. Scripts ask in order to learn what the layers can do.
cudnn.version = 7605

-- Scripts set these. Each convolution is timed, and its scratch space bounded, whatever they say.
cudnn.benchmark, cudnn.fastest, cudnn.verbose, cudnn.useFindEx, cudnn.find = false, false, false, false, {}
cudnn.initialWorkspaceBytes, cudnn.reservedGPUBytes, cudnn.maxWorkspaceGPUMemPercent = 1024, 1024 * 1024, 95

cudnn.typemap = {
   ['torch.CudaHalfTensor'] = 'CUDNN_DATA_HALF',
   ['torch.CudaTensor'] = 'CUDNN_DATA_FLOAT',
   ['torch.CudaDoubleTensor'] = 'CUDNN_DATA_DOUBLE',
}

--- The type in which tensors of the named class are summed. `configureMath` cannot change it.
function cudnn.configmap(typeName) return cudnn.typemap[typeName:gsub('Half', '')] end
function cudnn.configureMath() end

--- What the functional forms take first, and ignore.
cudnn.getHandle = cutorch.getState

cudnn.errcheck = require('cudnn.recurrent.descriptors').errcheck

--- Gives back the memory that is no longer in use.
function cudnn.reset()
   collectgarbage()
   cutorch.emptyCache()
end

require 'torch.provide'('cudnn', cudnn)

return cudnn
