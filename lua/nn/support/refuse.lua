--- Raises an error in the name of a layer or criterion. Tensors among the values are shown by their sizes.
return function(layer, format, ...)
   local values = {...}
   for i, value in pairs(values) do
      if torch.isTensor(value) then
         values[i] = value:dim() > 0 and table.concat(value:size():totable(), 'x') or 'an empty tensor'
      end
   end
   error(torch.type(layer) .. ': ' .. format:format(unpack(values, 1, select('#', ...))), 0)
end
