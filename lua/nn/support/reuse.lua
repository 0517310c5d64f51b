--- Returns `buffer` if it is a tensor of the named class, or else a new, empty one.
return function(buffer, typeName)
   return torch.typename(buffer) == typeName and buffer or torch.getmetatable(typeName).new()
end
