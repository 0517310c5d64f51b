--- Returns `list` if it holds nodes, at least one and nothing else. If not, raises an error about the list `name`.
return function(list, name)
   if torch.type(list) ~= 'table' then
      error(('nngraph: expected a list of nodes as %s, got %s'):format(name, torch.type(list)), 0)
   end
   if table.maxn(list) == 0 then error(('nngraph: cannot pass an empty table of %s'):format(name), 0) end
   for i = 1, table.maxn(list) do
      local item, kind = list[i], torch.type(list[i])
      if not torch.isTypeOf(item, 'nngraph.Node') then
         local problem = not item and 'is nil (typo / bad index?)'
            or torch.isTypeOf(item, 'nn.Module') and ('is an nn.Module (%s): call it to make a node'):format(kind)
            or ('is a %s, and not an nngraph.Node'):format(kind)
         error(('nngraph: %s[%d] %s'):format(name, i, problem), 0)
      end
   end
   return list
end
