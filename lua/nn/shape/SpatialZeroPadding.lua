--- Adds borders of zeros to `[batch x] planes x height x width`. A negative border crops.
local SpatialZeroPadding, parent = torch.class('nn.SpatialZeroPadding', 'nn.Module')

function SpatialZeroPadding:__init(left, right, top, bottom)
   parent.__init(self)
   self.pad_l, self.pad_r, self.pad_t, self.pad_b = left, right or left, top or left, bottom or left
end

local max = math.max

-- What remains of `dim` once the borders are taken off. Negative borders take nothing.
local function inside(tensor, dim, before, after)
   if before <= 0 and after <= 0 then return tensor end
   return tensor:narrow(dim, max(before, 0) + 1, tensor:size(dim) - max(before, 0) - max(after, 0))
end

local function pad(result, source, left, right, top, bottom)
   local x, size = source:dim(), source:size()
   if x ~= 3 and x ~= 4 then error(('nn.SpatialZeroPadding: expected a 3D or 4D input, got %dD'):format(x), 0) end
   local y = x - 1
   local height, width = size[y], size[x]
   if width <= max(-left, 0) + max(-right, 0) or height <= max(-top, 0) + max(-bottom, 0) then
      error(('nn.SpatialZeroPadding: an input of %dx%d is too small to crop'):format(height, width), 0)
   end
   size[y], size[x] = height + top + bottom, width + left + right
   result:resize(size)
   if max(left, right, top, bottom) > 0 then result:zero() end
   local kept = inside(inside(source, x, -left, -right), y, -top, -bottom)
   inside(inside(result, x, left, right), y, top, bottom):copy(kept)
   return result
end

function SpatialZeroPadding:updateOutput(input)
   return pad(self.output, input, self.pad_l, self.pad_r, self.pad_t, self.pad_b)
end

-- The gradient of padding is cropping, and the reverse.
function SpatialZeroPadding:updateGradInput(_, gradOutput)
   return self.gradInput and pad(self.gradInput, gradOutput, -self.pad_l, -self.pad_r, -self.pad_t, -self.pad_b)
end

function SpatialZeroPadding:__tostring__()
   return ('%s(l=%d, r=%d, t=%d, b=%d)'):format(torch.type(self), self.pad_l, self.pad_r, self.pad_t, self.pad_b)
end
