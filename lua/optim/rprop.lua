--- Resilient propagation (Riedmiller and Braun). Each element has a step size, which grows while the sign of its
-- gradient holds. When that flips, the step size shrinks and the element does not move. One call takes `niter` steps.
local firstOrder = require 'optim.firstOrder'

local step = firstOrder{
   defaults = {stepsize = 0.1, etaplus = 1.2, etaminus = 0.5, stepsizemin = 1e-6, stepsizemax = 50},
   buffers = {'sign'},
   update = function(x, gradient, options, state)
      if not state.delta then
         state.delta, state.stepsize = state.sign:clone(), state.sign:clone():fill(options.stepsize)
         -- Torch7 needs these to resume from a saved state.
         for _, mask in ipairs{'psign', 'nsign', 'zsign', 'dminmax'} do
            state[mask] = x:type() == 'torch.CudaTensor' and x.new() or torch.ByteTensor()
         end
      end
      local sizes, scratch = state.stepsize, state.sign
      local agreement = state.delta:cmul(gradient):sign()
      sizes:cmul(scratch:cmax(agreement, 0):mul(options.etaplus - 1):add(1))
      sizes:cmul(scratch:cmin(agreement, 0):mul(1 - options.etaminus):add(1))
      state.delta:cmul(gradient, scratch:cmin(agreement, 0):add(1))
      x:addcmul(-1, scratch:sign(state.delta), sizes:clamp(options.stepsizemin, options.stepsizemax))
   end,
}

return function(evaluate, x, config, state)
   local losses = {}
   config = config or {}
   for i = 1, config.niter or 1 do losses[i] = select(2, step(evaluate, x, config, state))[1] end
   return x, losses
end
