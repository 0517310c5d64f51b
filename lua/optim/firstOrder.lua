--- Makes an optimiser out of a rule that needs one gradient per step.
-- `defaults` lists the rule's options, with false for those that have no default.
-- `update(x, gradient, options, state)` moves `x`, and may overwrite `gradient`.
return function(defaults, update)
   return function(evaluate, x, config, state)
      config = config or {}
      local options = {}
      for name, default in pairs(defaults) do options[name] = config[name] or default end
      local loss, gradient = evaluate(x)
      if not torch.isTensor(gradient) then
         error('optim: expected the function to return a loss and a gradient tensor, got ' .. torch.type(gradient), 2)
      end
      update(x, gradient, options, state or config)
      return x, {loss}
   end
end
