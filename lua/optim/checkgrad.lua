--- Compares a function's gradient at `x` with central differences of width `2 * step`.
-- Returns their relative distance, the gradient and the estimate.
return function(evaluate, x, step)
   step = step or 1e-7
   local gradient = select(2, evaluate(x)):clone():viewAs(x)
   local estimate, values = gradient:clone(), x:dim() == 1 and x or x:view(-1)

   local function lossWith(i, value)
      values[i] = value
      local loss = evaluate(x)
      return torch.isTensor(loss) and loss:sum() or loss
   end

   for i = 1, values:size(1) do
      local value = values[i]
      estimate:view(-1)[i] = (lossWith(i, value + step) - lossWith(i, value - step)) / (2 * step)
      values[i] = value
   end
   return gradient:dist(estimate) / (gradient + estimate):norm(), gradient, estimate
end
