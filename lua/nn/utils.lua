--- `nn.utils`: helpers for people who write layers.
local nest = require 'nn.support.nest'

local utils = {}

-- Storages are converted whole, so tensors that overlapped still do. `cache` maps each old tensor, and the address
-- of each old storage, to the new one; holding the old tensors keeps those addresses from being reused.
-- A tensor that has the type already is kept, unless `cache.mustMove(tensor)` sends it to the current device.
local function castTensor(tensor, typeName, cache)
   if tensor:type() == typeName and not (cache.mustMove and cache.mustMove(tensor)) then return tensor end
   if not cache[tensor] then
      local cast = tensor.new():type(typeName)
      if tensor:dim() > 0 then
         local storage = tensor:storage()
         local address = torch.pointer(storage)
         cache[address] = cache[address] or cast.new(storage:size()):copy(tensor.new(storage)):storage()
         cast:set(cache[address], tensor:storageOffset(), tensor:size(), tensor:stride())
      end
      cache[tensor] = cast
   end
   return cache[tensor]
end

--- Casts the fields of a table or layer in place, and returns it. `cache` marks it meanwhile, to end a cycle.
function utils.castFields(object, typeName, cache)
   cache[object] = true
   for key, value in pairs(object) do object[key] = utils.recursiveType(value, typeName, cache) end
   cache[object] = nil
   return object
end

--- Casts every tensor within `value`, through tables, layers and criteria. The tensors are new ones, and share
-- memory as the old ones did, also across calls that are given one `cache`.
function utils.recursiveType(value, typeName, cache)
   cache = cache or {}
   if torch.isTensor(value) then return castTensor(value, typeName, cache) end
   if type(value) ~= 'table' or cache[value] then return value end
   if torch.type(value) == 'table' then
      utils.castFields(value, typeName, cache)
   elseif torch.isTypeOf(value, 'nn.Module') or torch.isTypeOf(value, 'nn.Criterion') then
      value:type(typeName, cache)
   end
   return value
end

function utils.recursiveResizeAs(buffer, source) return nest.like(buffer, source), source end

function utils.recursiveCopy(buffer, source) return nest.copy(buffer, source), source end

function utils.recursiveFill(target, value)
   nest.each(target, function(tensor) tensor:fill(value) end)
   return target
end

--- `recursiveAdd(total, [scale,] source)`
function utils.recursiveAdd(total, scale, source)
   if source == nil then scale, source = 1, scale end
   return nest.add(total, scale, source), source
end

--- `addSingletonDimension([view,] tensor [, dim])`: a view of `tensor` with a dimension of size 1 at `dim`.
function utils.addSingletonDimension(...)
   local view, tensor, dim = ...
   if select('#', ...) < 3 then view, tensor, dim = nil, ... end
   dim = dim or 1
   if not torch.isTensor(tensor) then
      error('addSingletonDimension: expected a tensor, got ' .. torch.type(tensor), 2)
   elseif dim < 1 or dim > tensor:dim() + 1 then
      error(('addSingletonDimension: expected a dimension from 1 to %d, got %d'):format(tensor:dim() + 1, dim), 2)
   end
   local sizes, strides = tensor:size():totable(), tensor:stride():totable()
   table.insert(sizes, dim, 1)
   table.insert(strides, dim, 1)
   view = view or tensor.new()
   return view:set(tensor:storage(), tensor:storageOffset(), torch.LongStorage(sizes), torch.LongStorage(strides))
end

--- Makes `view` show `tensor` with the given sizes; a tensor that is not contiguous is copied first.
function utils.contiguousView(view, tensor, ...)
   return (view or tensor.new()):view(tensor:contiguous(), ...)
end

--- Empties the named fields, given as a list or as arguments. A tensor stays the same object.
function utils.clear(layer, ...)
   local fields = type((...)) == 'table' and ... or {...}
   for _, field in ipairs(fields) do
      local value = layer[field]
      if torch.isTensor(value) then
         value:set()
      elseif value then
         layer[field] = torch.type(value) == 'table' and {} or nil
      end
   end
   return layer
end

return utils
