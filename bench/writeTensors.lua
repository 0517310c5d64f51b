--- Writes tensors to a file that peer.py reads: each is its rank and its sizes as longs, and then its floats.
return function(path, tensors)
   local file = torch.DiskFile(path, 'w'):binary()
   for _, tensor in ipairs(tensors) do
      file:writeLong(tensor:dim())
      file:writeLong(tensor:size())
      file:writeFloat(torch.FloatTensor(tensor:size()):copy(tensor):storage())
   end
   file:close()
end
