--- Gives a class what layers and criteria have in common: deep copies, and the shorthands for `type`.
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
      local file = torch.MemoryFile('rw'):binary()
      file:writeObject(self)
      file:seek(1)
      local twin = file:readObject()
      file:close()
      if ... and twin.share then twin:share(self, ...) end
      return twin
   end
end
