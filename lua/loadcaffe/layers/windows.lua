--- Layers that slide a window over planes: convolution, pooling and local response normalisation.
local layers = {}

local function expectPlanes(step)
   if step.rank ~= 4 then step.fail('expected a batch of planes, with 4 axes, got %d', step.rank) end
end

-- A setting's width and height: from `name`, which has one value or two, or from `stem_h` and `stem_w`.
local function sides(step, name, stem, kind, default)
   local p = step.p
   local both, height, width = p:all(name, kind), p:get(stem .. '_h', kind), p:get(stem .. '_w', kind)
   if #both > 2 then step.fail("'%s' has %d values, and only two axes are supported", name, #both) end
   if both[1] and (height or width) then step.fail("give '%s' or '%s_h' and '%s_w', not both", name, stem, stem) end
   height, width = both[1] or height or default, both[2] or both[1] or width or default
   if not (height and width) then step.fail("'%s' is missing", name) end
   return width, height
end

local function window(step)
   local kW, kH = sides(step, 'kernel_size', 'kernel', 'size')
   local dW, dH = sides(step, 'stride', 'stride', 'size', 1)
   local padW, padH = sides(step, 'pad', 'pad', 'count', 0)
   return kW, kH, dW, dH, padW, padH
end

local function convolution(isTransposed)
   return {settings = 'convolution_param', isFresh = true, convert = function(step, p)
      expectPlanes(step)
      if step:axis('axis', 1) ~= 1 then step.fail('the channels must be on axis 1') end
      local outputs, groups = p:require('num_output', 'size'), p:get('group', 'size', 1)
      local kW, kH, dW, dH, padW, padH = window(step)
      local dilationW, dilationH = sides(step, 'dilation', 'dilation', 'size', 1)
      local weight, bias = step:blobs(p:get('bias_term', 'boolean', true) and 2 or 1)
      weight = isTransposed and step:shaped(weight, -1, math.ceil(outputs / groups), kH, kW)
         or step:shaped(weight, outputs, -1, kH, kW)
      local inputs = isTransposed and weight:size(1) or weight:size(2) * groups
      if outputs % groups ~= 0 or inputs % groups ~= 0 then
         step.fail('cannot divide %d and %d planes into %d groups', inputs, outputs, groups)
      end

      -- Built with one plane each way, so that no weights are drawn only to be replaced.
      local isDilated = dilationW > 1 or dilationH > 1
      local variant = isTransposed and 'Full' or isDilated and 'Dilated' or ''
      local module = step:class('Spatial' .. variant .. 'Convolution')(1, 1, kW, kH, dW, dH, padW, padH)
      module.nInputPlane, module.nOutputPlane = inputs, outputs
      if groups > 1 then module.groups = groups end
      if isDilated then module.dilationW, module.dilationH = dilationW, dilationH end
      step:install(module, 'weight', weight, 1)
      return bias and step:install(module, 'bias', step:shaped(bias, outputs), 2) or module:noBias()
   end}
end

layers.convolution, layers.deconvolution = convolution(false), convolution(true)

local function fork(first, second) return nn.ConcatTable():add(first):add(second) end

layers.pooling = {settings = 'pooling_param', convert = function(step, p)
   expectPlanes(step)
   local method = p:enum('pool', {'MAX', 'AVE', 'STOCHASTIC'}, 'MAX')
   local name = method == 'MAX' and 'MaxPooling' or 'AveragePooling'
   local roundsUp = p:enum('round_mode', {'CEIL', 'FLOOR'}, 'CEIL') == 'CEIL'
   roundsUp = p:get('ceil_mode', 'boolean', true) and roundsUp -- what forks had before `round_mode`
   local function pooling()
      if p:get('global_pooling', 'boolean') then
         local stride = math.max(sides(step, 'stride', 'stride', 'size', 1))
         if stride > 1 or math.max(sides(step, 'pad', 'pad', 'count', 0)) > 0 or p.values.kernel_size then
            step.fail('global pooling takes no kernel, stride or padding')
         end
         return nn['SpatialAdaptive' .. name](1, 1)
      end
      local module = step:class('Spatial' .. name)(window(step))
      if 2 * module.padW > module.kW or 2 * module.padH > module.kH then
         step.fail("nn's pooling takes a padding of at most half the kernel")
      end
      return roundsUp and module:ceil() or module
   end
   if method ~= 'STOCHASTIC' then return pooling() end
   -- As Caffe tests it: the mean of the values, each weighted by itself.
   local total = step.chain(pooling(), nn.AddConstant(1e-30))
   return step.chain(fork(step.chain(nn.Square(), pooling()), total), nn.CDivTable())
end}

layers.lrn = {settings = 'lrn_param', convert = function(step, p)
   expectPlanes(step)
   local size, k = p:get('local_size', 'size', 5), p:get('k', 'number', 1)
   local alpha, beta = p:get('alpha', 'number', 1), p:get('beta', 'number', 0.75)
   if size % 2 == 0 then step.fail("expected an odd 'local_size', got %d", size) end
   if p:enum('norm_region', {'ACROSS_CHANNELS', 'WITHIN_CHANNEL'}) ~= 'WITHIN_CHANNEL' then
      return step:class('SpatialCrossMapLRN')(size, alpha, beta, k)
   end
   -- Within a channel, Caffe takes k to be 1.
   local border = math.floor(size / 2)
   local factor = step.chain(nn.Square(), nn.SpatialAveragePooling(size, size, 1, 1, border, border),
                             nn.MulConstant(alpha), nn.AddConstant(1), nn.Power(-beta))
   return step.chain(fork(nn.Identity(), factor), nn.CMulTable())
end}

return layers
