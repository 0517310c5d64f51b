--- Makes an optimiser out of a rule that needs one gradient per step.
-- `defaults` lists the rule's options, and `buffers` the tensors in its state, which start as zeros like the gradient.
-- `prepare(x, options, state, config)`, if given, runs before the gradient is taken, to which `weightDecay` is added.
-- `update(x, gradient, options, state)` moves `x`, and may overwrite `gradient`. What it returns is a third result.
local optionsOf = require 'optim.options'

return function(rule)
   local buffers = rule.buffers or {}
   local spare = setmetatable({}, {__mode = 'v'}) -- the last step's options, unless a step is using them
   return function(evaluate, x, config, state)
      local options = optionsOf(rule.defaults, config, spare[1])
      state, spare[1] = state or config or {}, nil
      if rule.prepare then rule.prepare(x, options, state, config) end
      local loss, gradient = evaluate(x)
      if not torch.isTensor(gradient) then
         error('optim: expected the function to return a loss and a gradient tensor, got ' .. torch.type(gradient), 2)
      end
      for _, name in ipairs(buffers) do state[name] = state[name] or x.new(gradient:size()):zero() end
      if (options.weightDecay or 0) ~= 0 then gradient:add(options.weightDecay, x) end
      local extra = rule.update(x, gradient, options, state)
      spare[1] = options
      if extra then return x, {loss}, extra end
      return x, {loss}
   end
end
