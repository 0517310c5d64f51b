--- hdf5.DataSetOptions: how a new dataset is to be stored. Its setters can be chained.
local Options = torch.class('hdf5.DataSetOptions')

--- The size of a chunk, along each dimension of the data. Only a dataset in chunks can be compressed or appended to.
function Options:setChunked(...)
   local sizes = {...}
   for i = 1, math.max(select('#', ...), 1) do
      local isValid = type(sizes[i]) == 'number' and sizes[i] >= 1
      if not isValid then error('setChunked: expected sizes of at least 1, got ' .. tostring(sizes[i]), 2) end
   end
   self._chunking = sizes
   return self
end

--- Compresses with gzip's method. torch-hdf5's manual has levels up to 10, so that stands for the highest.
function Options:setDeflate(level)
   level = level or 6
   local isValid = type(level) == 'number' and level >= 0 and level <= 10
   if not isValid then error('setDeflate: expected a level from 0 to 9, got ' .. tostring(level), 2) end
   self._level = math.min(level, 9)
   return self
end

-- Options hold nothing that has to be freed.
function Options:close() end

function Options:__tostring()
   return ('[DataSetOptions: chunking=%s]'):format(self._chunking and table.concat(self._chunking, 'x') or 'none')
end
