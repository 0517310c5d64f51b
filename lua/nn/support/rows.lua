--- Maths on a batch of vectors, which are the rows of a matrix. Results are new tensors; one per row is a column.
local dims = require 'nn.support.dims'
local refuse = require 'nn.support.refuse'

local rows = {}

--- A matrix as it is, or a vector as a matrix of one row. Rows must have the given length, if any.
function rows.of(layer, x, length)
   local rank = torch.isTensor(x) and x:dim()
   if rank ~= 1 and rank ~= 2 then refuse(layer, 'expected a vector or a matrix, got %s', x) end
   if length and x:size(rank) ~= length then
      refuse(layer, 'size mismatch, expected a vector or rows of %d, got %s', length, x)
   end
   return rank == 2 and x or dims.reshaped(x, 1, -1)
end

--- The rows of both entries of a table, which must be alike.
function rows.pair(layer, input)
   local a, b = rows.of(layer, input[1]), rows.of(layer, input[2])
   if not a:isSameSizeAs(b) then refuse(layer, 'expected two tensors of one size, got %s and %s', a, b) end
   return a, b
end

--- Sizes `output` for `width` values per sample of `input`, and returns it as a matrix.
function rows.result(output, input, width)
   if input:dim() == 1 then return output:resize(width):view(1, width) end
   return output:resize(input:size(1), width)
end

--- One factor per row, broadcast over the rows of `x`.
function rows.expand(factors, x) return dims.reshaped(factors, -1, 1):expandAs(x) end

function rows.dots(a, b) return torch.cmul(a, b):sum(2) end

--- Euclidean norms, kept from zero by `epsilon` under the root.
function rows.norms(x, epsilon) return rows.dots(x, x):add(epsilon or 1e-12):sqrt() end

--- The rows divided by their norms, and those norms.
function rows.normalize(x, norms)
   norms = norms or rows.norms(x)
   return torch.cdiv(x, norms:expandAs(x)), norms
end

--- Turns a gradient by the results of `rows.normalize` into one by its argument.
function rows.normalizeBackward(gradient, units, norms)
   local along = rows.dots(gradient, units):expandAs(units)
   return gradient:clone():addcmul(-1, along, units):cdiv(norms:expandAs(units))
end

function rows.cosines(a, b) return rows.dots(a, b):cdiv(rows.norms(a):cmul(rows.norms(b))) end

--- The gradients by `a` and `b`, given that by their cosines.
function rows.cosinesBackward(gradient, a, b)
   local unitsA, normsA = rows.normalize(a)
   local unitsB, normsB = rows.normalize(b)
   gradient = rows.expand(gradient, a)
   return rows.normalizeBackward(unitsB, unitsA, normsA):cmul(gradient),
      rows.normalizeBackward(unitsA, unitsB, normsB):cmul(gradient)
end

return rows
