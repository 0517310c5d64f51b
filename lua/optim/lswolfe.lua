--- A line search for a step that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6).
-- It takes a first step and the direction, and the loss, gradient and slope at `x`. It moves `x`, and returns the new
-- loss and gradient, `x`, the step and the number of evaluations.
local Line = require 'optim.line'
local optionsOf = require 'optim.options'
local polyinterp = require 'optim.polyinterp'

local DEFAULTS = {c1 = 1e-4, c2 = 0.9, tolX = 1e-9, maxIter = 20, verbose = false}
local STEP, LOSS, SLOPE = 1, 2, 3

return function(evaluate, x, firstStep, direction, loss, gradient, slope, config)
   local options, line = optionsOf(DEFAULTS, config), Line(evaluate, x, direction)
   local start = line:point(0, loss, gradient)

   local function isTooHigh(point) return point[LOSS] > loss + options.c1 * point[STEP] * slope end
   local function isFlat(point) return math.abs(point[SLOPE]) <= -options.c2 * slope end
   local function mayGoOn() return line.evaluations <= options.maxIter end

   -- Lengthens the step until it is good, or a good one lies between two points.
   local function bracket()
      local before, point = start, line:probe(firstStep)
      while mayGoOn() do
         if isTooHigh(point) or line.evaluations > 2 and point[LOSS] >= before[LOSS] then return before, point end
         if isFlat(point) then return point end
         if point[SLOPE] >= 0 then return before, point end
         local least = point[STEP] + 0.01 * (point[STEP] - before[STEP])
         before, point = point, line:probe((polyinterp({before, point}, least, 10 * point[STEP])))
      end
      return start, point
   end

   -- Narrows a bracket. A trial may fall in its outer tenths, but not on an end and not twice in a row.
   local function zoom(best, other)
      local wasNearEnd = false
      if other[LOSS] < best[LOSS] then best, other = other, best end
      while mayGoOn() do
         local low, high = math.min(best[STEP], other[STEP]), math.max(best[STEP], other[STEP])
         local step, margin = polyinterp{best, other}, 0.1 * (high - low)
         local inner = math.max(low + margin, math.min(step, high - margin))
         wasNearEnd = inner ~= step and not wasNearEnd and step > low and step < high
         local point = line:probe(wasNearEnd and step or inner)
         if isTooHigh(point) or point[LOSS] >= best[LOSS] then
            other = point
         elseif isFlat(point) then
            return point
         else
            best, other = point, point[SLOPE] * (other[STEP] - best[STEP]) >= 0 and best or other
         end
         if other[LOSS] < best[LOSS] then best, other = other, best end
         if math.abs((best[STEP] - other[STEP]) * point[SLOPE]) < options.tolX then return best end
      end
      if options.verbose then print('<optim.lswolfe> ', 'reached max number of iterations') end
      return best
   end

   local found, other = bracket()
   if other then found = zoom(found, other) end
   line:moveTo(found[STEP])
   return found[LOSS], found.gradient, x, found[STEP], line.evaluations
end
