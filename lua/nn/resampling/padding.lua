--- Borders around each plane, which mirror it or repeat its edge. A negative width crops.
-- Constructors take the widths left, right, top, bottom, front and back; each defaults to the first.
local axes = require 'nn.support.axes'
local define = require 'nn.support.define'
local kernels = require('nn.THNN').kernels

local SPATIAL = {'pad_l', 'pad_r', 'pad_t', 'pad_b'}
local VOLUMETRIC = {'pleft', 'pright', 'ptop', 'pbottom', 'pfront', 'pback'}

for name, fields in pairs{
   SpatialReflectionPadding = SPATIAL, SpatialReplicationPadding = SPATIAL, VolumetricReplicationPadding = VOLUMETRIC,
} do
   local forward, backward = name .. '_updateOutput', name .. '_updateGradInput'
   local class = define('nn.' .. name, {
      init = function(self, ...)
         for i, field in ipairs(fields) do self[field] = select(i, ...) or ... end
      end,
      forward = function(self, input, output) return kernels[forward](input, output, axes.values(self, fields)) end,
      backward = function(self, input, gradOutput, gradInput)
         return kernels[backward](input, gradOutput, gradInput, axes.values(self, fields))
      end,
   })

   function class:__tostring__()
      local sides = {}
      for i, field in ipairs(fields) do
         sides[i] = ('%s=%d'):format(field:match('^pad_(.*)') or field:sub(2), self[field])
      end
      return ('%s(%s)'):format(torch.type(self), table.concat(sides, ', '))
   end
end
