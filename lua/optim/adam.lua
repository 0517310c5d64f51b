--- Adam (Kingma and Ba): steps along the gradient's running mean `m`, divided by the root of its running square `v`.
-- As in Torch7, `epsilon` is added before the correction for the averages' start at zero.
local firstOrder = require 'optim.firstOrder'

local DEFAULTS = {
   learningRate = 1e-3, learningRateDecay = 0, weightDecay = 0, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8,
}

return firstOrder(DEFAULTS, function(x, gradient, options, state)
   for _, name in ipairs{'m', 'v', 'denom'} do state[name] = state[name] or x.new(gradient:size()):zero() end
   local beta1, beta2, step = options.beta1, options.beta2, (state.t or 0) + 1
   local rate = options.learningRate / (1 + (step - 1) * options.learningRateDecay)
   local correction = math.sqrt(1 - beta2 ^ step) / (1 - beta1 ^ step)

   if options.weightDecay ~= 0 then gradient:add(options.weightDecay, x) end
   local mean = state.m:mul(beta1):add(1 - beta1, gradient)
   local square = state.v:mul(beta2):addcmul(1 - beta2, gradient, gradient)
   x:addcdiv(-rate * correction, mean, state.denom:sqrt(square):add(options.epsilon))
   state.t = step
end)
