--- Optimisation algorithms. Defines the global `optim`.
-- `optim.name(evaluate, x, [config, [state]])` takes one step: `evaluate(x)` returns the loss and its gradient, `x` is
-- moved in place, and the results are `x` and `{loss}`. Without `state`, the algorithm keeps its state in `config`.
-- Those that run to an end say what they return.
require 'torch'

optim = {}

for _, family in ipairs{'adaptive', 'descent'} do
   for name, algorithm in pairs(require('optim.' .. family)) do optim[name] = algorithm end
end

for _, name in ipairs{'FistaLS', 'cg', 'checkgrad', 'cmaes', 'de', 'lbfgs', 'lswolfe', 'polyinterp', 'rprop'} do
   optim[name] = require('optim.' .. name)
end

require 'optim.ConfusionMatrix'
require 'optim.Logger'

require 'torch.provide'('optim', optim, 'adadelta adagrad adam adamax asgd fista nag rmsprop sgd')

return optim
