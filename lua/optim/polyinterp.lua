--- Finds the lowest point of the polynomial through the rows `{position, value, slope}` of a matrix or list.
-- With bounds, or more than two rows, it returns the position and the value there. The bounds default to the
-- outermost positions. With two rows and no bounds, it returns the cubic's local minimum, kept between them.

-- Polynomials are lists of coefficients, from the constant upwards.
local function at(polynomial, x)
   local value = 0
   for i = #polynomial, 1, -1 do value = value * x + polynomial[i] end
   return value
end

local function derivative(polynomial)
   local slope = {}
   for i = 2, #polynomial do slope[i - 1] = (i - 1) * polynomial[i] end
   return slope
end

-- Hermite's interpolation: divided differences over doubled nodes, and then Newton's form multiplied out.
local function interpolate(points)
   local count, nodes, terms = 2 * #points, {}, {}
   for i = 1, count do nodes[i], terms[i] = unpack(points[math.ceil(i / 2)]) end
   for order = 1, count - 1 do
      for i = count, order + 1, -1 do
         local isSlope = order == 1 and i % 2 == 0
         terms[i] = isSlope and points[i / 2][3] or (terms[i] - terms[i - 1]) / (nodes[i] - nodes[i - order])
      end
   end
   for first = count - 1, 1, -1 do
      for i = first, count - 1 do terms[i] = terms[i] - nodes[first] * terms[i + 1] end
   end
   return terms
end

local function bisect(polynomial, low, high)
   local rises, middle = at(polynomial, low) < 0, (low + high) / 2
   while middle > low and middle < high do
      if (at(polynomial, middle) < 0) == rises then low = middle else high = middle end
      middle = (low + high) / 2
   end
   return middle
end

-- `low`, `high` and, in order between them, every place where the polynomial turns.
local function turningPoints(polynomial, low, high)
   local places, slope = {low}, derivative(polynomial)
   local stretches = #slope > 1 and turningPoints(slope, low, high) or {}
   for i = 2, #stretches do
      local from, to = stretches[i - 1], stretches[i]
      if (at(slope, from) < 0) ~= (at(slope, to) < 0) then places[#places + 1] = bisect(slope, from, to) end
   end
   places[#places + 1] = high
   return places
end

local function cubicMinimum(left, right)
   local width = right[1] - left[1]
   local bend = left[3] + right[3] - 3 * (right[2] - left[2]) / width
   local root = math.sqrt(bend ^ 2 - left[3] * right[3])
   local share = (right[3] + root - bend) / (right[3] - left[3] + 2 * root)
   return right[1] - width * (share ~= share and 0.5 or math.max(0, math.min(share, 1)))
end

return function(rows, low, high)
   local points = torch.isTensor(rows) and rows:totable() or {unpack(rows)}
   table.sort(points, function(a, b) return a[1] < b[1] end)
   if #points == 2 and not low and not high then return cubicMinimum(points[1], points[2]) end
   low, high = low or points[1][1], high or points[#points][1]
   local polynomial, best, lowest = interpolate(points), (low + high) / 2, math.huge
   for _, place in ipairs(turningPoints(polynomial, low, high)) do
      if at(polynomial, place) < lowest then best, lowest = place, at(polynomial, place) end
   end
   return best, lowest
end
