--- The methods of nn.Module that walk a model. Any layer with a `modules` list has children. Call it with the class.
local NONE = {}

-- Appends `layer` and all below it to `layers`, parents first, and the container of each to `containers`.
local function collect(layer, container, layers, containers)
   layers[#layers + 1], containers[#layers + 1] = layer, container
   for _, child in ipairs(layer.modules or NONE) do collect(child, layer, layers, containers) end
   return layers, containers
end

return function(class)
   function class:listModules() return (collect(self, self, {}, {})) end

   --- The layers of exactly the named class, and the container of each. The top layer counts as its own container.
   function class:findModules(className, container)
      local layers, containers = collect(self, container or self, {}, {})
      local found, parents = {}, {}
      for i, layer in ipairs(layers) do
         if torch.type(layer) == className then found[#found + 1], parents[#found + 1] = layer, containers[i] end
      end
      return found, parents
   end

   -- These two recurse by method, since containers of several GPUs and graphs have their own.

   --- Calls `visit` on this layer and then on all below it.
   function class:apply(visit)
      visit(self)
      for _, child in ipairs(self.modules or NONE) do child:apply(visit) end
   end

   --- Puts `substitute(layer)` in the place of each layer. It does not descend into substitutes, which may be wrappers.
   function class:replace(substitute)
      local replacement = substitute(self)
      for i, child in ipairs(self.modules or NONE) do self.modules[i] = child:replace(substitute) end
      return replacement
   end
end
