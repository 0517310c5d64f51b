--- Tensors in memory that the host shares with a GPU: pinned, for copyAsync, and managed, which both sides can use.
local native = require('torch7rs.cutorch').functions

cutorch.CudaHostAllocator, cutorch.CudaUVAAllocator = native.allocators()

-- Sizes are numbers, a table of them or a LongStorage.
local function create(element, allocator, ...)
   local tensor = torch[element .. 'Tensor'](torch[element .. 'Storage'](allocator))
   if ... == nil then return tensor end
   return type(...) == 'table' and tensor:resize(torch.LongStorage(...)) or tensor:resize(...)
end

for _, element in ipairs{'Byte', 'Int', 'Long', 'Half', 'Float', 'Double'} do
   cutorch['createCudaHost' .. element .. 'Tensor'] = function(...)
      return create(element, cutorch.CudaHostAllocator, ...)
   end
end
cutorch.createCudaHostTensor = cutorch.createCudaHostFloatTensor

function cutorch.isManaged(x)
   if not torch.isTensor(x) and not torch.isStorage(x) then
      error('isManaged: expected a tensor or a storage, got a ' .. torch.type(x), 2)
   end
   return cutorch.isManagedPtr(torch.data(x, true))
end

-- The same managed elements as a tensor of the other side, which keeps them alive.
local function onSide(x, class)
   if not torch.isTensor(x) or not cutorch.isManaged(x) then error('expected a tensor in managed memory', 3) end
   return class(native.onSide(x:storage(), class == torch.CudaTensor), x:storageOffset(), x:size(), x:stride())
end

function cutorch.toFloatUVATensor(x) return (onSide(x, torch.FloatTensor)) end

function cutorch.toCudaUVATensor(x) return (onSide(x, torch.CudaTensor)) end

function cutorch.createFloatUVATensor(...) return create('Float', cutorch.CudaUVAAllocator, ...) end

function cutorch.createCudaUVATensor(...) return cutorch.toCudaUVATensor(cutorch.createFloatUVATensor(...)) end
