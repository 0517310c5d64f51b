--- The calls of cuDNN's C interface by which scripts such as rnnlib find one matrix or bias in a recurrent layer.
-- Descriptors come in arrays that count from 0. A filter's remembers the layer that made it, so the others are blank.
local hasFfi, ffi = pcall(require, 'ffi')
if hasFfi then ffi.cdef 'typedef int cudnnDataType_t, cudnnTensorFormat_t;' end

local DATA_TYPES = {['torch.CudaTensor'] = 0, ['torch.CudaDoubleTensor'] = 1, ['torch.CudaHalfTensor'] = 2}
local NCHW, BLANK = 0, {[0] = {}}

local members = {rnnDesc = BLANK, xDescs = BLANK, wDesc = BLANK}

function members:createFilterDescriptors(count)
   local filters = {}
   for i = 0, count - 1 do filters[i] = {rnn = self} end
   return filters
end

-- Describes a block of a unit in `filter`, and stores where it lies in a vector of parameters that starts at `start`.
local function locating(method)
   return function(_, _, unit, _, _, start, block, filter, address)
      local rnn = filter.rnn
      local view = (rnn[method](rnn)[unit + 1] or {})[block + 1]
      if not view then error(('CUDNN_STATUS_BAD_PARAM: there is no block %s in layer %s'):format(block, unit), 3) end
      filter.size = view:nElement()
      local offset = (view:storageOffset() - rnn.weight:storageOffset()) * view:elementSize()
      address[0] = filter.size > 0 and ffi.cast('char *', start) + offset or nil
   end
end

local calls = {cudnnGetRNNLinLayerMatrixParams = locating 'weights', cudnnGetRNNLinLayerBiasParams = locating 'biases'}

function calls.cudnnGetFilterNdDescriptor(filter, room, dataType, format, rank, sizes)
   dataType[0], format[0], rank[0] = DATA_TYPES[filter.rnn.weight:type()], NCHW, 3
   for i = 0, math.min(room, 3) - 1 do sizes[i] = i == 0 and filter.size or 1 end
end

local function errcheck(name, ...)
   if not calls[name] then error(("cudnn.errcheck: %s is absent; see docs/cudnn.md"):format(tostring(name)), 2) end
   calls[name](...)
end

return {members = members, errcheck = errcheck}
