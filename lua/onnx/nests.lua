--- What layers take and give: a tensor, or tables of those to any depth.
local graph = require 'onnx.graph'

local nests = {}

local function isBranch(value) return torch.type(value) == 'table' and not graph.isValue(value) end

local function keysOf(branch)
   local keys = {}
   for key in pairs(branch) do keys[#keys + 1] = key end
   table.sort(keys, function(a, b)
      if type(a) == 'number' and type(b) == 'number' then return a < b end
      return type(a) .. tostring(a) < type(b) .. tostring(b)
   end)
   return keys
end

--- The leaves in order, and with a `name` what each is called: `name` itself, or `name.2.1`.
function nests.leaves(nest, name)
   local leaves, names = {}, {}
   local function visit(value, path)
      if not isBranch(value) then
         leaves[#leaves + 1], names[#leaves + 1] = value, path
         return
      end
      for _, key in ipairs(keysOf(value)) do visit(value[key], path and path .. '.' .. tostring(key)) end
   end
   visit(nest, name)
   return leaves, names
end

--- New tables with `change(leaf, its number)` for each leaf.
function nests.map(nest, change)
   local count = 0
   local function visit(value)
      if not isBranch(value) then
         count = count + 1
         return change(value, count)
      end
      local changed = {}
      for _, key in ipairs(keysOf(value)) do changed[key] = visit(value[key]) end
      return changed
   end
   return visit(nest)
end

return nests
