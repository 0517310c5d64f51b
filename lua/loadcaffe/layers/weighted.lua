--- Layers with weights, other than convolutions.
local modules = require 'loadcaffe.modules'

local layers = {}

layers.innerproduct = {settings = 'inner_product_param', isFresh = true, convert = function(step, p)
   local outputs, axis = p:require('num_output', 'size'), step:axis('axis', 1)
   local weight, bias = step:blobs(p:get('bias_term', 'boolean', true) and 2 or 1)
   weight = p:get('transpose', 'boolean') and step:shaped(weight, -1, outputs):t():contiguous()
      or step:shaped(weight, outputs, -1)
   local module = step:install(nn.Linear(1, 1, bias ~= nil), 'weight', weight, 1)
   if bias then step:install(module, 'bias', step:shaped(bias, outputs), 2) end
   if axis ~= 1 then
      local flatten = modules.Reshape({-1}, axis, step.rank - axis)
      return step.chain(flatten, axis > 1 and nn.Bottle(module) or module), axis + 1
   end
   -- The original's scripts count on this module, when they take layers by their positions.
   step.flattener = step.rank > 2 and nn.View(-1):setNumInputDims(step.rank - 1)
   return module, 2
end}

local FAMILIES = {[2] = '', [4] = 'Spatial', [5] = 'Volumetric'}

layers.batchnorm = {settings = 'batch_norm_param', isFresh = true, convert = function(step, p)
   local family = FAMILIES[step.rank] or step.fail('expected a blob of 2, 4 or 5 axes, got %d', step.rank)
   local means, variances, total = step:blobs(3)
   local features, momentum = means:nElement(), 1 - p:get('moving_average_fraction', 'number', 0.999)
   local module = step:class(family .. 'BatchNormalization')(features, p:get('eps', 'number', 1e-5), momentum, false)
   -- Caffe stores weighted sums of the statistics, and the total of the weights.
   total = step:shaped(total, 1)[1]
   module.running_mean = step:shaped(means, features):mul(total == 0 and 0 or 1 / total)
   module.running_var = step:shaped(variances, features):mul(total == 0 and 0 or 1 / total)
   module:evaluate()
   if p:get('use_global_stats', 'boolean') == false then -- the batch's statistics, even for testing
      module.train, module.evaluate = true, module.training
   end
   return module
end}

layers.prelu = {settings = 'prelu_param', isFresh = true, convert = function(step, p)
   local isShared = p:get('channel_shared', 'boolean')
   local slopes = step:shaped(step:blobs(1), isShared and 1 or -1)
   return step:install(nn.PReLU(not isShared and slopes:size(1) or nil), 'weight', slopes, 1)
end}

-- The module that multiplies by a blob or adds it. The blob covers `count` of the input's axes, from `axis`.
local function elementwise(step, field, position, axis, count)
   local blob, sizes = step.taken[position], {}
   for dim = 1, step.rank do
      local own = dim - axis - count + blob:dim() -- old files pad the shape in front
      sizes[dim] = dim > axis and dim <= axis + count and own >= 1 and blob:size(own) or 1
   end
   if count == 1 then sizes[axis + 1] = blob:nElement() end
   step:shaped(blob, torch.DoubleTensor(sizes):prod())
   local module = nn[field == 'weight' and 'CMul' or 'CAdd'](unpack(sizes))
   return step:install(module, field, blob:view(unpack(sizes)), position)
end

-- With a second input, that takes the place of the first blob.
local function scaleOrBias(settings, field, combination)
   return {settings = settings, bottoms = {1, 2}, isFresh = true, convert = function(step, p)
      local axis, count = step:axis('axis', 1), p:get('num_axes', 'integer', 1)
      local hasBias = field == 'weight' and p:get('bias_term', 'boolean', false)
      count = step.ranks[2] or count == -1 and step.rank - axis or count
      if count < 0 or axis + count > step.rank then
         step.fail('a blob of %d axes has no %d axes from axis %d', step.rank, count, axis)
      end
      local blobs = (step.ranks[2] and 0 or 1) + (hasBias and 1 or 0)
      if blobs > 0 then step:blobs(blobs) end
      local bias = hasBias and elementwise(step, 'bias', blobs, axis, count)
      if step.ranks[2] then return step.chain(modules.Broadcast(axis), nn[combination](), bias) end
      return step.chain(elementwise(step, field, 1, axis, count), bias)
   end}
end

layers.scale = scaleOrBias('scale_param', 'weight', 'CMulTable')
layers.bias = scaleOrBias('bias_param', 'bias', 'CAddTable')

return layers
