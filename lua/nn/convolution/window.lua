--- A kernel's settings along two or three axes, in Torch7's fields: `kW`, `dW`, `padW`, `kH` and so on.
-- Arguments and printed forms go by setting, and within one by time, width and height.
local axes = require 'nn.support.axes'
local weighted = require 'nn.support.weighted'

local DEFAULTS = {d = 1, pad = 0, dilation = 1, adj = 0}

local Window = {}
Window.__index = Window

local function new(rank)
   local window = {rank = rank, fields = {}}
   for _, setting in ipairs{'k', 'd', 'pad', 'dilation', 'adj', 'i'} do
      window.fields[setting] = axes.fields(rank, setting)
   end
   return setmetatable(window, Window)
end

--- The list of a setting's value along each axis.
function Window:get(layer, setting)
   local list = {}
   for axis, field in ipairs(self.fields[setting]) do list[axis] = layer[field] or DEFAULTS[setting] end
   return list
end

--- Stores a constructor's arguments. Unless the layer is transposed, a padding that is left out is the one before.
function Window:store(layer, settings, ...)
   local arguments, transposed = {...}, settings[#settings] == 'adj'
   for run, setting in ipairs(settings) do
      local default = DEFAULTS[setting]
      for axis, field in ipairs(self.fields[setting]) do
         layer[field] = arguments[(run - 1) * self.rank + axis] or default
         if not DEFAULTS[setting] then weighted.checkSizes(layer, layer[field]) end
         if setting == 'pad' and not transposed then default = layer[field] end
      end
   end
end

--- The kernel's sizes in a tensor's order, with the height before the width.
function Window:sizes(layer)
   if self.rank == 2 then return layer.kH, layer.kW end
   return layer.kT, layer.kH, layer.kW
end

function Window:taps(layer) return layer.kW * layer.kH * (self.rank == 3 and layer.kT or 1) end

--- The planes and the settings as they are printed. Those that say nothing are left out.
function Window:describe(layer, settings)
   local function joined(setting, separator)
      local values = self:get(layer, setting)
      for axis, value in ipairs(values) do values[axis] = math.floor(value) end
      return table.concat(values, separator or ',')
   end
   local parts = {('%d -> %d'):format(layer.nInputPlane, layer.nOutputPlane)}
   if settings[1] == 'i' then parts[2] = joined('i', 'x') end
   parts[#parts + 1] = joined('k', 'x')
   local function differs(setting, usual) return joined(setting) ~= usual .. (',' .. usual):rep(self.rank - 1) end
   if differs('d', 1) or differs('pad', 0) then parts[#parts + 1] = joined('d') end
   if differs('pad', 0) then parts[#parts + 1] = joined('pad') end
   local last = settings[#settings]
   if last ~= 'pad' and differs(last, 0) then parts[#parts + 1] = joined(last) end
   return table.concat(parts, ', ')
end

return {spatial = new(2), volumetric = new(3)}
