--- Activations, dropout, softmax, and the layer that combines blobs element by element.
local layers = {}

for kind, name in pairs{sigmoid = 'Sigmoid', tanh = 'Tanh', absval = 'Abs', bnll = 'SoftPlus'} do
   layers[kind] = {convert = function(step) return step:class(name)() end}
end

layers.relu = {settings = 'relu_param', convert = function(step, p)
   local slope = p:get('negative_slope', 'number', 0)
   if slope == 0 then return step:class('ReLU')(step.mayOverwrite) end
   return nn.LeakyReLU(slope, step.mayOverwrite and slope > 0)
end}

layers.elu = {settings = 'elu_param', convert = function(_, p) return nn.ELU(p:get('alpha', 'number', 1)) end}

layers.clip = {settings = 'clip_param', convert = function(_, p)
   return nn.HardTanh(p:require('min', 'number'), p:require('max', 'number'))
end}

local function times(factor) return factor ~= 1 and nn.MulConstant(factor) end

-- `function(shift + scale * x)`, where `finish` gives the modules of the function.
local function ofAffine(settings, finish)
   return {settings = settings, convert = function(step, p)
      local shift = p:get('shift', 'number', 0)
      return step.chain(times(p:get('scale', 'number', 1)), shift ~= 0 and nn.AddConstant(shift), finish(step, p))
   end}
end

local function logOfBase(step, p)
   local base = p:get('base', 'number', -1)
   if base <= 0 and base ~= -1 then step.fail("expected a positive 'base', or -1 for e, got %s", base) end
   return base == -1 and 1 or math.log(base)
end

layers.power = ofAffine('power_param', function(_, p)
   local power = p:get('power', 'number', 1)
   if power == 0 then return nn.MulConstant(0), nn.AddConstant(1) end
   return power == 2 and nn.Square() or power ~= 1 and nn.Power(power)
end)
layers.exp = ofAffine('exp_param', function(step, p) return times(logOfBase(step, p)), nn.Exp() end)
layers.log = ofAffine('log_param', function(step, p) return nn.Log(), times(1 / logOfBase(step, p)) end)

-- `scale_train` is Faster R-CNN's.
layers.dropout = {settings = 'dropout_param', convert = function(_, p)
   return nn.Dropout(p:get('dropout_ratio', 'number', 0.5), not p:get('scale_train', 'boolean', true))
end}

local function softmax(step)
   local axis, last = step:axis('axis', 1), step.rank - 1
   if axis == 1 and step.rank == 2 then return step:class('SoftMax')() end
   -- cudnn's SoftMax would span the whole picture.
   if axis == 1 and step.rank == 4 then return (step.backend == nn and nn.SoftMax or step.backend.SpatialSoftMax)() end
   local function swap() return axis < last and nn.Transpose{axis + 1, last + 1} end
   return step.chain(swap(), last > 0 and nn.Bottle(nn.SoftMax()) or nn.SoftMax(), swap())
end

layers.softmax = {settings = 'softmax_param', convert = softmax}

-- Its probabilities, without the labels and the loss.
layers.softmaxwithloss = {settings = 'softmax_param', bottoms = {1, 2}, isLoss = true, convert = softmax}

layers.eltwise = {settings = 'eltwise_param', bottoms = {2, math.huge}, convert = function(step, p)
   local operation, coefficients = p:enum('operation', {'PROD', 'SUM', 'MAX'}, 'SUM'), p:all('coeff', 'number')
   if coefficients[1] and (operation ~= 'SUM' or #coefficients ~= #step.ranks) then
      step.fail("'coeff' needs the operation SUM, and a value for each of the %d bottoms", #step.ranks)
   end
   if operation ~= 'SUM' then return operation == 'PROD' and nn.CMulTable() or nn.CMaxTable() end
   step.isFresh = true
   local scaling = coefficients[1] and nn.ParallelTable()
   for _, coefficient in ipairs(coefficients) do scaling:add(times(coefficient) or nn.Identity()) end
   return step.chain(scaling, nn.CAddTable())
end}

return layers
