--- Classes that nn once had and dropped. They are not defined, since other packages have taken some of their names.
-- A saved one is read as an object of `class`, which `convert(layer)` then completes.
local retired = {}

local function nothing() end

retired['nn.ElementTable'] = {class = 'nn.SelectTable', convert = nothing}
retired['nn.SpatialCrossLRN'] = {class = 'nn.SpatialCrossMapLRN', convert = nothing}
retired['nn.VolumetricDeconvolution'] = {class = 'nn.VolumetricFullConvolution', convert = nothing}
retired['nn.L2Normalize'] = {class = 'nn.Normalize', convert = function(layer) layer.p, layer.eps = 2, 0 end}

retired['nn.SpatialDeconvolution'] = {class = 'nn.SpatialFullConvolution', convert = function(layer)
   for _, field in ipairs{'weight', 'gradWeight'} do
      layer[field] = layer[field]:view(layer.nInputPlane, layer.nOutputPlane, layer.kH, layer.kW)
   end
end}

-- The layers from cuda-convnet took `planes x height x width x batch`. Each becomes a chain around the usual layer.
local function batchLast(build)
   return {class = 'nn.Sequential', convert = function(chain)
      local old = {}
      for field, value in pairs(chain) do old[field], chain[field] = value, nil end
      nn.Sequential.__init(chain)
      chain:add(nn.Transpose({3, 4}, {2, 3}, {1, 2}))
      build(chain, old)
      chain:add(nn.Transpose({1, 2}, {2, 3}, {3, 4})):type(old.output:type())
   end}
end

retired['nn.SpatialMaxPoolingCUDA'] = batchLast(function(chain, old)
   chain:add(nn.SpatialMaxPooling(old.kW, old.kH, old.dW, old.dH))
end)

-- Its weight was `inputs x height x width x outputs`, and `padding` was that of both sides together.
retired['nn.SpatialConvolutionCUDA'] = batchLast(function(chain, old)
   local before, after = math.floor((old.padding or 0) / 2), math.ceil((old.padding or 0) / 2)
   local state = torch.getRNGState()
   local layer = nn.SpatialConvolution(old.nInputPlane, old.nOutputPlane, old.kW, old.kH, old.dW, old.dH)
   torch.setRNGState(state)
   layer.weight, layer.bias = old.weight:permute(4, 1, 2, 3):contiguous(), old.bias
   chain:add(nn.SpatialZeroPadding(before, after, before, after)):add(layer)
end)

return retired
