--- Makes an optimiser out of a rule that needs one gradient per step.
-- `defaults` lists the rule's options, and `buffers` the tensors in its state, which start as zeros like the gradient.
-- `prepare(x, options, state)`, if given, runs before the gradient is taken. Then any `weightDecay` is added to that.
-- `update(x, gradient, options, state)` moves `x`, and may overwrite `gradient`. What it returns is a third result.
local optionsOf = require 'optim.options'

return function(rule)
   return function(evaluate, x, config, state)
      local options = optionsOf(rule.defaults, config)
      state = state or config or {}
      if rule.prepare then rule.prepare(x, options, state) end
      local loss, gradient = evaluate(x)
      if not torch.isTensor(gradient) then
         error('optim: expected the function to return a loss and a gradient tensor, got ' .. torch.type(gradient), 2)
      end
      for _, name in ipairs(rule.buffers or {}) do state[name] = state[name] or x.new(gradient:size()):zero() end
      if (options.weightDecay or 0) ~= 0 then gradient:add(options.weightDecay, x) end
      return x, {loss}, rule.update(x, gradient, options, state)
   end
end
