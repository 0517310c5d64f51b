--- Stochastic gradient descent and its variants. `learningRates`, where taken, scales the step of each element.
local advance = require 'optim.advance'
local firstOrder = require 'optim.firstOrder'

local descent = {}

-- Options that are tensors may be of any type: each is copied into a buffer of the parameters' type.
local function likeX(state, name, x, values)
   state[name] = state[name] or x.new(x:size())
   return state[name]:copy(values)
end

-- Moves `x` against `direction`. Returns the move as a factor and a tensor.
local function step(x, direction, options, state)
   local factor = -advance(options, state, 'evalCounter')
   if options.learningRates then
      direction = likeX(state, 'deltaParameters', x, options.learningRates):cmul(direction)
   end
   x:add(factor, direction)
   return factor, direction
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

-- With optional momentum, plain or Nesterov's. `weightDecays` stands in for a `weightDecay` of zero.
descent.sgd = firstOrder{
   defaults = {
      learningRate = 1e-3, learningRateDecay = 0, learningRates = false,
      weightDecay = 0, weightDecays = false,
      momentum = 0, dampening = false, nesterov = false,
   },
   update = function(x, gradient, options, state)
      if options.weightDecay == 0 and options.weightDecays then
         gradient:addcmul(likeX(state, 'decayParameters', x, options.weightDecays), x)
      end
      step(x, withMomentum(gradient, options, state), options, state)
   end,
}

-- Nesterov's method as Sutskever and others state it: move along the velocity `dfdx`, then take the gradient.
descent.nag = firstOrder{
   defaults = {learningRate = 1e-3, learningRateDecay = 0, learningRates = false, weightDecay = 0, momentum = 0.9},
   buffers = {'dfdx'},
   prepare = function(x, options, state)
      if options.momentum <= 0 then error('optim.nag: expected a positive momentum', 0) end
      if state.dfdx then x:add(options.momentum, state.dfdx) end
   end,
   update = function(x, gradient, options, state)
      state.dfdx:mul(options.momentum):add(step(x, gradient, options, state))
   end,
}

-- Bottou's averaged descent. Its third result, `ax`, is the mean of the points after step `t0`.
descent.asgd = firstOrder{
   defaults = {eta0 = 1e-4, lambda = 1e-4, alpha = 0.75, t0 = 1e6},
   prepare = function(_, options, _, config) -- Torch7 leaves the defaults there
      for name, value in pairs(config and options or {}) do config[name] = value end
   end,
   update = function(x, gradient, options, state)
      local rate, weight, steps = state.eta_t or options.eta0, state.mu_t or 1, (state.t or 0) + 1
      x:mul(1 - options.lambda * rate):add(-rate, gradient)
      state.ax, state.tmp = state.ax or x.new(x:size()), state.tmp or x.new(x:size())
      if weight == 1 then state.ax:copy(x) else state.ax:add(state.tmp:csub(x, state.ax):mul(weight)) end
      state.t, state.mu_t = steps, 1 / math.max(1, steps - options.t0)
      state.eta_t = options.eta0 / (1 + options.lambda * options.eta0 * steps) ^ options.alpha
      return state.ax
   end,
}

return descent
