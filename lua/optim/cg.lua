--- Conjugate gradients in Polak and Ribiere's form, with Rasmussen's line search. It stops when a search fails.
-- Returns `x`, the losses on the way and the number of evaluations. `maxIter` bounds the evaluations of one search.
local Line = require 'optim.line'
local optionsOf = require 'optim.options'

local DEFAULTS = {rho = 0.01, sig = 0.5, int = 0.1, ext = 3, ratio = 100, maxIter = 20, maxEval = false}
local STEP, LOSS, SLOPE = 1, 2, 3

local function isFinite(x) return math.abs(x) < math.huge end

-- How far from `point` the cubic through it and `other` has its minimum. It may be NaN or infinite.
local function toCubicMinimum(point, other)
   local width, rise = other[STEP] - point[STEP], other[LOSS] - point[LOSS]
   local square = 3 * rise - width * (other[SLOPE] + 2 * point[SLOPE])
   local cube = width * (other[SLOPE] + point[SLOPE]) - 2 * rise
   return -point[SLOPE] * width ^ 2 / (square + math.sqrt(square ^ 2 - 3 * cube * point[SLOPE] * width))
end

-- A step between `point`, which went too far, and `anchor`, but not too near either.
local function interpolate(point, anchor, hasRisen, options)
   local width = anchor[STEP] - point[STEP]
   local fall = anchor[SLOPE] * width
   local share = hasRisen and 1 - fall / 2 / (fall + point[LOSS] - anchor[LOSS]) -- a parabola's minimum
      or toCubicMinimum(point, anchor) / width
   if not isFinite(share) then share = 0.5 end
   return point[STEP] + width * math.max(options.int, math.min(share, 1 - options.int))
end

-- A step beyond `point`, which fell short. `limit` is one that is known to be too long, if any.
local function extrapolate(point, anchor, limit, options)
   local step, move = point[STEP], toCubicMinimum(point, anchor)
   local room = (limit or step * options.ext) - step
   if not isFinite(move) or move < 0 or move > room then return step + (limit and room / 2 or room) end
   local least = options.int * (step - anchor[STEP])
   if move < least then return step + least end
   return step + math.max(move, limit and room * (1 - options.int) or 0)
end

-- Returns a point that meets the Wolfe and Powell conditions, if about `budget` evaluations after the first find one.
-- As in Torch7, a budget that is not a whole number bounds only the steps back. The default `maxEval` is often such.
local function search(line, start, firstStep, budget, options)
   local anchor, point, limit = start, line:probe(firstStep), nil
   local flat = -options.sig * start[SLOPE]
   while true do
      local isLowEnough = point[LOSS] <= start[LOSS] + options.rho * point[STEP] * start[SLOPE]
      if isLowEnough and point[SLOPE] <= flat and point[SLOPE] > -flat then return point end
      local left = budget - (line.evaluations - 1)
      if isLowEnough and point[SLOPE] <= flat then
         local step = extrapolate(point, anchor, limit, options)
         if left == 0 or step == point[STEP] then return nil end
         anchor, point = point, line:probe(step)
      else
         if left <= 0 then return nil end
         limit, point = point[STEP], line:probe(interpolate(point, anchor, point[LOSS] > start[LOSS], options))
      end
   end
end

return function(evaluate, x, config)
   local options = optionsOf(DEFAULTS, config)
   local maxEval = options.maxEval or 1.25 * options.maxIter
   local loss, gradient = evaluate(x)
   local losses, evaluations, direction = {loss}, 1, -gradient
   local step = 1 / (1 + gradient:dot(gradient))
   while evaluations < math.abs(maxEval) do
      local line = Line(evaluate, x, direction)
      local start = line:point(0, losses[#losses], gradient)
      local found = search(line, start, step, math.min(options.maxIter, maxEval - evaluations - 1), options)
      evaluations = evaluations + line.evaluations
      if not found then
         line:moveTo(0)
         break
      end
      local old = start.gradient
      losses[#losses + 1], gradient = found[LOSS], found.gradient
      direction:mul((gradient:dot(gradient) - gradient:dot(old)) / old:dot(old)):csub(gradient)
      if gradient:dot(direction) > 0 then direction:neg(gradient) end
      step = found[STEP] * math.min(options.ratio, math.abs(start[SLOPE] / gradient:dot(direction)))
   end
   return x, losses, evaluations
end
