--- The methods that layers and criteria both have: casting, copying and reading. Call it with the class.
local objects = require 'torch.objects'
local upgrade = require 'nn.support.upgrade'

local CASTS = {
   float = 'torch.FloatTensor',
   double = 'torch.DoubleTensor',
   cuda = 'torch.CudaTensor',
   cudaDouble = 'torch.CudaDoubleTensor',
   cudaHalf = 'torch.CudaHalfTensor',
}

return function(class)
   for method, typeName in pairs(CASTS) do
      class[method] = function(self, cache) return self:type(typeName, cache) end
   end

   --- A deep copy. Any arguments name fields, such as 'weight', that it shares with the original.
   function class:clone(...)
      local copy = objects.copy(self)
      if ... and copy.share then copy:share(self, ...) end
      return copy
   end

   function class:read(file)
      for field, value in pairs(file:readObject()) do self[field] = value end
      upgrade(self)
   end
end
