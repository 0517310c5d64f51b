--- Dimensions and sizes, as layers take them.
local Tensor = require 'nn.support.Tensor'
local refuse = require 'nn.support.refuse'

local dims = {}

--- The dimension of `input` that `given` means. A negative one counts from the end. A positive one moves up by one
-- when the input is a batch, that is, has one dimension more than `sampleDims`.
function dims.resolve(layer, input, given, sampleDims)
   local rank, dim = Tensor.dim(input), given
   if dim < 0 then
      dim = rank + 1 + dim
   elseif sampleDims == rank - 1 then
      dim = dim + 1
   end
   if dim < 1 or dim > rank then refuse(layer, 'dimension %d is out of range for a %dD input', given, rank) end
   return dim
end

--- The rank of `input`, which must be a sample of `sampleDims` dimensions or a batch of those.
function dims.expectSamples(layer, input, sampleDims)
   local rank = Tensor.dim(input)
   if rank ~= sampleDims and rank ~= sampleDims + 1 then
      refuse(layer, 'expected a %dD or %dD input, got %s', sampleDims, sampleDims + 1, input)
   end
   return rank
end

--- A new LongStorage, from numbers or from another.
function dims.storage(...)
   return torch.LongStorage(torch.isStorage((...)) and (...):totable() or {...})
end

function dims.product(sizes)
   local product = 1
   for i = 1, #sizes do product = product * sizes[i] end
   return product
end

--- `x` with other sizes, given as for `view`. It is a copy only if `x` is not contiguous.
function dims.reshaped(x, ...) return x:contiguous():view(...) end

--- Undoes a reduction's squeeze: `x` with the sizes of `full`, except for a 1 at `dim`.
function dims.unreduced(x, full, dim)
   local size = full:size()
   size[dim] = 1
   return dims.reshaped(x, size)
end

--- Drops the dimension that a reduction left at size 1, unless it is the only one.
function dims.drop(x, dim) return torch.squeeze(x, x, dim) end

return dims
