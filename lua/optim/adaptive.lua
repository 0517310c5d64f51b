--- Rules that scale the step of each element by the history of its gradient.
local advance = require 'optim.advance'
local firstOrder = require 'optim.firstOrder'

local adaptive = {}

-- Exponential moving averages.
local function average(mean, decay, values) return mean:mul(decay):add(1 - decay, values) end
local function averageSquares(mean, decay, values) return mean:mul(decay):addcmul(1 - decay, values, values) end

-- Duchi, Hazan and Singer: divides by the root of the sum of all squared gradients.
adaptive.adagrad = firstOrder{
   defaults = {learningRate = 1e-3, learningRateDecay = 0, weightDecay = 0},
   buffers = {'paramVariance', 'paramStd'},
   update = function(x, gradient, options, state)
      local root = state.paramStd:sqrt(state.paramVariance:addcmul(gradient, gradient)):add(1e-10)
      x:addcdiv(-advance(options, state, 'evalCounter'), gradient, root)
   end,
}

-- Tieleman and Hinton: divides by the root of the running square `m`.
adaptive.rmsprop = firstOrder{
   defaults = {learningRate = 1e-2, alpha = 0.99, epsilon = 1e-8, weightDecay = 0, initialMean = 0},
   buffers = {'tmp'},
   update = function(x, gradient, options, state)
      state.m = state.m or state.tmp:clone():fill(options.initialMean)
      local root = state.tmp:sqrt(averageSquares(state.m, options.alpha, gradient)):add(options.epsilon)
      x:addcdiv(-options.learningRate, gradient, root)
   end,
}

-- Zeiler: like rmsprop, with the running size of past steps in the place of a learning rate.
adaptive.adadelta = firstOrder{
   defaults = {rho = 0.9, eps = 1e-6, weightDecay = 0},
   buffers = {'paramVariance', 'paramStd', 'delta', 'accDelta'},
   update = function(x, gradient, options, state)
      local root = state.paramStd:add(averageSquares(state.paramVariance, options.rho, gradient), options.eps):sqrt()
      local step = state.delta:add(state.accDelta, options.eps):sqrt():cdiv(root):cmul(gradient)
      averageSquares(state.accDelta, options.rho, step)
      x:add(-advance(options, state, 'evalCounter'), step)
   end,
}

-- Kingma and Ba: steps along the gradient's running mean `m`, divided by the root of its running square `v`.
-- As in Torch7, `epsilon` is added before the correction for the averages' start at zero.
adaptive.adam = firstOrder{
   defaults = {learningRate = 1e-3, learningRateDecay = 0, weightDecay = 0, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8},
   buffers = {'m', 'v', 'denom'},
   update = function(x, gradient, options, state)
      local rate = advance(options, state, 't')
      rate = rate * math.sqrt(1 - options.beta2 ^ state.t) / (1 - options.beta1 ^ state.t)
      local root = state.denom:sqrt(averageSquares(state.v, options.beta2, gradient)):add(options.epsilon)
      x:addcdiv(-rate, average(state.m, options.beta1, gradient), root)
   end,
}

-- Like adam, with a fading maximum `u` of the gradient's size as the divisor.
adaptive.adamax = firstOrder{
   defaults = {learningRate = 2e-3, weightDecay = 0, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-38},
   buffers = {'m', 'u'},
   update = function(x, gradient, options, state)
      local rate = advance(options, state, 't') / (1 - options.beta1 ^ state.t)
      -- Torch7 resumes only if this scratch space has two rows. States of file format 1 have one.
      if not state.max or state.max:nElement() ~= 2 * gradient:nElement() then
         state.max = x.new(2, unpack(gradient:size():totable())):zero()
      end
      local size = torch.abs(state.max:narrow(1, 1, 1):viewAs(gradient), gradient):add(options.epsilon)
      local peak = state.u:mul(options.beta2):cmax(size)
      x:addcdiv(-rate, average(state.m, options.beta1, gradient), peak)
   end,
}

return adaptive
