--- Settings that a layer has for each dimension, in fields such as `kW` and `kH`.
local refuse = require 'nn.support.refuse'

local axes = {}

--- The letters of each rank's dimensions, in the order of a constructor's arguments.
axes.LETTERS = {{'W'}, {'W', 'H'}, {'T', 'W', 'H'}}

--- The names of the fields for each of the prefixes in turn.
function axes.fields(rank, ...)
   local fields = {}
   for _, prefix in ipairs{...} do
      for _, letter in ipairs(axes.LETTERS[rank]) do fields[#fields + 1] = prefix .. letter end
   end
   return fields
end

local function valuesFrom(i, layer, fields, defaults)
   local field = fields[i]
   if not field then return end
   local value = layer[field]
   if value == nil then value = defaults and defaults[field] end
   if value == nil then refuse(layer, 'it has no %s', field) end
   return value, valuesFrom(i + 1, layer, fields, defaults)
end

--- The values of the named fields. One that a layer lacks has its entry in `defaults`.
function axes.values(layer, fields, defaults) return valuesFrom(1, layer, fields, defaults) end

--- The values as whole numbers, with `separator` between them.
function axes.show(layer, fields, separator)
   local texts = {axes.values(layer, fields)}
   for i, value in ipairs(texts) do texts[i] = ('%d'):format(math.floor(value)) end
   return table.concat(texts, separator)
end

return axes
