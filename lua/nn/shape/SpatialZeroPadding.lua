--- Adds borders of zeros to `[batch x] planes x height x width`. A negative border crops.
local define = require 'nn.support.define'
local pad = require('nn.THNN').kernels.SpatialZeroPadding_updateOutput

local SpatialZeroPadding = define('nn.SpatialZeroPadding', {
   init = function(self, left, right, top, bottom)
      self.pad_l, self.pad_r, self.pad_t, self.pad_b = left, right or left, top or left, bottom or left
   end,
   forward = function(self, input, output)
      return pad(input, output, self.pad_l, self.pad_r, self.pad_t, self.pad_b)
   end,
   -- The gradient of padding is cropping, and the reverse.
   backward = function(self, _, gradOutput, gradInput)
      return pad(gradOutput, gradInput, -self.pad_l, -self.pad_r, -self.pad_t, -self.pad_b)
   end,
})

function SpatialZeroPadding:__tostring__()
   return ('%s(l=%d, r=%d, t=%d, b=%d)'):format(torch.type(self), self.pad_l, self.pad_r, self.pad_t, self.pad_b)
end
