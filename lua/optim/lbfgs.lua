--- Limited-memory BFGS. Returns `x`, the losses on the way and the number of evaluations.
-- The state carries over between calls: the last direction `d`, step `t` and gradient `g_old`, and the history of
-- moves (`old_dirs`) with the changes of gradient that they caused (`old_stps`).
local optionsOf = require 'optim.options'

local DEFAULTS = {
   maxIter = 20, maxEval = false, tolFun = 1e-5, tolX = 1e-9, nCorrection = 100, learningRate = 1,
   lineSearch = false, lineSearchOptions = false, verbose = false,
}

-- Adds the last move to the history, unless it shows no positive curvature.
local function updateHistory(state, gradient, capacity)
   local move, change = state.d * (state.t or 0), gradient - state.g_old
   local curvature = move:dot(change)
   if curvature > 1e-10 then
      for history, newest in pairs{[state.old_dirs] = move, [state.old_stps] = change} do
         history[#history + 1] = newest
         while #history > capacity do table.remove(history, 1) end
      end
      state.Hdiag = curvature / change:dot(change)
   end
end

-- Multiplies `vector`, in place, by the estimate of the inverse Hessian: Nocedal's two loops.
local function precondition(state, vector)
   local moves, changes, curvatures, alphas = state.old_dirs, state.old_stps, {}, {}
   for i = #moves, 1, -1 do
      curvatures[i] = moves[i]:dot(changes[i])
      alphas[i] = moves[i]:dot(vector) / curvatures[i]
      vector:add(-alphas[i], changes[i])
   end
   vector:mul(state.Hdiag)
   for i, move in ipairs(moves) do vector:add(alphas[i] - changes[i]:dot(vector) / curvatures[i], move) end
   return vector
end

-- Sets the direction `d`, and returns the step to try.
local function chooseDirection(state, gradient, options)
   state.nIter = state.nIter + 1
   if state.nIter == 1 then
      state.old_dirs, state.old_stps, state.Hdiag, state.d, state.g_old = {}, {}, 1, gradient.new(), gradient.new()
   else
      updateHistory(state, gradient, options.nCorrection)
   end
   state.g_old:resizeAs(gradient):copy(gradient)
   precondition(state, state.d:neg(gradient))
   return options.learningRate * (state.nIter == 1 and math.min(1, 1 / gradient:norm(1)) or 1)
end

return function(evaluate, x, config, state)
   local options = optionsOf(DEFAULTS, config)
   local maxIter, tolX = tonumber(options.maxIter), options.tolX
   local maxEval = tonumber(options.maxEval) or 1.25 * maxIter
   local loss, gradient = evaluate(x)
   local losses, evaluations = {loss}, 1
   state = state or config or {}
   state.nIter = state.nIter or 0

   local function isOptimal() return gradient:norm(1) <= options.tolFun and 'optimality condition below tolFun' end

   -- Takes a step. Returns the reason to stop, if there is one.
   local function iterate(isLast)
      local step = chooseDirection(state, gradient, options)
      local slope, used = gradient:dot(state.d), 1
      state.f_old = loss
      if slope > -tolX then return 'no descent along the direction' end
      state.t = step
      if type(options.lineSearch) == 'function' then
         loss, gradient, x, state.t, used =
            options.lineSearch(evaluate, x, state.t, state.d, loss, gradient, slope, options.lineSearchOptions or nil)
      else
         x:add(state.t, state.d)
         if isLast then return 'reached max number of iterations' end -- the next call evaluates this point
         loss, gradient = evaluate(x)
      end
      losses[#losses + 1], evaluations = loss, evaluations + used
      return isLast and 'reached max number of iterations'
         or evaluations >= maxEval and 'max nb of function evals'
         or isOptimal()
         or math.abs(state.t) * state.d:norm(1) <= tolX and 'step size below tolX'
         or math.abs(loss - state.f_old) < tolX and 'function value changing less than tolX'
   end

   local reason = isOptimal()
   for i = 1, maxIter do
      if reason then break end
      reason = iterate(i == maxIter)
   end
   if options.verbose and reason then print('<optim.lbfgs> ', reason) end
   state.funcEval = (state.funcEval or 0) + evaluations
   return x, losses, evaluations
end
