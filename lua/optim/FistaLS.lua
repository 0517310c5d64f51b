--- Minimises `smooth(x) + penalty(x)` by proximal steps with backtracking (Beck and Teboulle), starting from zero.
-- `smooth(x, 'dx')` returns the gradient too, and `shrink(x, L)` applies the penalty's proximal map in place.
-- With `doFistaUpdate` the steps are accelerated. `L`, the estimated Lipschitz constant, is kept in `config`.
-- The solution is copied into `x`, and returned with a record of each iteration.
local optionsOf = require 'optim.options'

local DEFAULTS = {
   L = 0.1, Lstep = 1.5, maxiter = 50, maxline = 20, errthres = 1e-4, doFistaUpdate = false, verbose = false,
}

-- Raises `options.L` until the quadratic model at `from` lies above the function at the point that it leads to.
-- Returns that point, or nil, then the model's value and the number of trials.
local function backtrack(smooth, shrink, from, options)
   local loss, gradient = smooth(from, 'dx')
   gradient = gradient:clone()
   for trials = 1, math.huge do
      local point = torch.add(from, -1 / options.L, gradient)
      shrink(point, options.L)
      local move = point - from
      local bound = loss + gradient:dot(move) + options.L / 2 * move:dot(move)
      if smooth(point) <= bound then return point, bound, trials end
      if trials > options.maxline then return nil, bound, trials end
      options.L = options.L * options.Lstep
   end
end

return function(smooth, penalty, shrink, x, config)
   local options, history = optionsOf(DEFAULTS, config), {}
   local y, last, t = x:clone():zero(), x:clone():zero(), 1
   for i = 1, options.maxiter do
      local point, bound, trials = backtrack(smooth, shrink, y, options)
      local nextT = (1 + math.sqrt(1 + 4 * t ^ 2)) / 2
      point = point or last
      y:add(point, options.doFistaUpdate and (t - 1) / nextT or 0, point - last)
      last, t = point, nextT

      local record = {nline = trials, L = options.L, Q = bound, Fply = smooth(y), Gply = penalty(y)}
      history[i], record.F = record, record.Fply + record.Gply
      if options.verbose then
         record.xk, record.y = point, y:clone()
         print(('iteration %d: loss %g, L = %g after %d trials'):format(i, record.F, record.L, trials))
      end
      if i > 1 and math.abs(record.F - history[i - 1].F) <= options.errthres then break end
   end
   if config then config.L = options.L end
   x:copy(y)
   return y, history
end
