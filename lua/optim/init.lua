--- Optimisation algorithms. Defines the global `optim`.
-- `optim.name(evaluate, x, [config, [state]])` takes one step: `evaluate(x)` returns the loss and its gradient, `x` is
-- moved in place, and the results are `x` and `{loss}`. Without `state`, the algorithm keeps its state in `config`.
require 'torch'

optim = {
   adam = require 'optim.adam',
   sgd = require 'optim.sgd',
}

return optim
