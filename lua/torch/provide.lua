--- Torch7's packages had a module for each class, which scripts require by name, as in `require 'nn.Linear'`.
-- This marks those of a loaded package as loaded, and also the modules in the string `others`.
return function(packageName, members, others)
   local function mark(name)
      local module = packageName .. '.' .. name
      package.loaded[module] = package.loaded[module] or true
   end
   for name in pairs(members) do
      if name:find('^%u') then mark(name) end
   end
   for name in (others or ''):gmatch('%S+') do mark(name) end
end
