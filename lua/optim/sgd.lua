--- Stochastic gradient descent, with optional momentum (plain or Nesterov's) and weight decay.
-- `learningRates` scales the step of each element, and `weightDecays` stands in for a `weightDecay` of zero.
local firstOrder = require 'optim.firstOrder'

local DEFAULTS = {
   learningRate = 1e-3, learningRateDecay = 0, learningRates = false,
   weightDecay = 0, weightDecays = false,
   momentum = 0, dampening = false, nesterov = false,
}

-- Options that are tensors may be of any type: each is copied into a buffer of the parameters' type.
local function likeX(state, name, x, values)
   state[name] = state[name] or x.new(x:size())
   return state[name]:copy(values)
end

-- The velocity, `state.dfdx`, starts as the first gradient.
local function withMomentum(gradient, options, state)
   local momentum = options.momentum
   local dampening = options.dampening or momentum
   if options.nesterov and (momentum <= 0 or dampening ~= 0) then
      error('optim.sgd: Nesterov momentum needs a positive momentum and a dampening of 0', 0)
   end
   if momentum == 0 then return gradient end
   state.dfdx = state.dfdx and state.dfdx:mul(momentum):add(1 - dampening, gradient) or gradient:clone()
   return options.nesterov and gradient:add(momentum, state.dfdx) or state.dfdx
end

return firstOrder(DEFAULTS, function(x, gradient, options, state)
   if options.weightDecay ~= 0 then
      gradient:add(options.weightDecay, x)
   elseif options.weightDecays then
      gradient:addcmul(likeX(state, 'decayParameters', x, options.weightDecays), x)
   end
   local direction, steps = withMomentum(gradient, options, state), state.evalCounter or 0
   if options.learningRates then
      direction = likeX(state, 'deltaParameters', x, options.learningRates):cmul(direction)
   end
   x:add(-options.learningRate / (1 + steps * options.learningRateDecay), direction)
   state.evalCounter = steps + 1
end)
