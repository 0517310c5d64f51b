--- Linear colour spaces. They are made of tensor operations, and so work on any device.
local LUMA = {0.299, 0.587, 0.114}

-- For each plane of the result, its share of each plane of the source.
local MATRICES = {
   rgb2y = {LUMA},
   rgb2yuv = {LUMA, {-0.14713, -0.28886, 0.436}, {0.615, -0.51499, -0.10001}},
   yuv2rgb = {{1, 0, 1.13983}, {1, -0.39465, -0.58060}, {1, 2.03211, 0}},
}

local IS_FLOATING = {
   ['torch.FloatTensor'] = true, ['torch.DoubleTensor'] = true,
   ['torch.CudaTensor'] = true, ['torch.CudaDoubleTensor'] = true,
}

local function mix(matrix, source)
   if not IS_FLOATING[source:type()] then
      local mixed = mix(matrix, source:float())
      if source:type():find('Byte') then mixed:add(0.5):clamp(0, 255) end
      return mixed:typeAs(source)
   end
   local result = source.new():resize(#matrix, source:size(2), source:size(3)):zero()
   for plane, shares in ipairs(matrix) do
      for channel, share in ipairs(shares) do
         if share ~= 0 then result[plane]:add(share, source[channel]) end
      end
   end
   return result
end

local color = {}

-- Each is image.NAME([result,] source), and the result may be the source.
for name, matrix in pairs(MATRICES) do
   color[name] = function(result, source)
      if source == nil then result, source = nil, result end
      if not (torch.isTensor(source) and source:dim() == 3 and source:size(1) >= 3) then
         error(('image.%s: expected a tensor of 3 x height x width'):format(name), 2)
      end
      local mixed = mix(matrix, source)
      return result and result:resize(mixed:size()):copy(mixed) or mixed
   end
end

return color
