--- The function along a line from the present `x`, for line searches.
-- A point on it is `{step, loss, slope, gradient = ...}`, which is also a row for `polyinterp`.
local Line = {}
Line.__index = Line

function Line:moveTo(step) self.x:copy(self.origin):add(step, self.direction) end

--- The point with a known loss and gradient. The gradient is copied, since functions reuse theirs.
function Line:point(step, loss, gradient)
   return {step, loss, gradient:dot(self.direction), gradient = gradient:clone()}
end

--- Moves `x` to `step`, and evaluates the function there.
function Line:probe(step)
   self:moveTo(step)
   self.evaluations = self.evaluations + 1
   return self:point(step, self.evaluate(self.x))
end

return function(evaluate, x, direction)
   return setmetatable({evaluate = evaluate, x = x, origin = x:clone(), direction = direction, evaluations = 0}, Line)
end
