--- Products and distances of a table of two tensors, or of two batches of them.
local define = require 'nn.support.define'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local rows = require 'nn.support.rows'

-- Layers that give a number for each pair of vectors. `row.measure(self, a, b)` takes them as the rows of two
-- matrices, and `row.gradients(self, gradOutput, a, b)` returns the gradients by both.
local function pairwise(name, row)
   row.tensors = 2

   function row.forward(self, input, output)
      local values = row.measure(self, rows.pair(self, input))
      return output:resize(values:size(1)):copy(values)
   end

   function row.backward(self, input, gradOutput, gradInput)
      gradInput = nest.like(gradInput, input)
      for i, gradient in ipairs{row.gradients(self, gradOutput, rows.pair(self, input))} do
         gradInput[i]:copy(gradient)
      end
      return gradInput
   end

   define(name, row)
end

pairwise('nn.DotProduct', {
   measure = function(_, a, b) return rows.dots(a, b) end,
   gradients = function(_, gradOutput, a, b)
      local factors = rows.expand(gradOutput, a)
      return torch.cmul(b, factors), torch.cmul(a, factors)
   end,
})

pairwise('nn.CosineDistance', {
   measure = function(_, a, b) return rows.cosines(a, b) end,
   gradients = function(_, ...) return rows.cosinesBackward(...) end,
})

-- The p-norm of the difference. The small term keeps the gradient finite where the two vectors meet.
pairwise('nn.PairwiseDistance', {
   scratch = {'diff'}, -- only Torch7 fills it
   init = function(self, p) self.norm, self.diff = p or 2, torch.Tensor() end,
   measure = function(self, a, b) return (a - b):norm(self.norm, 2) end,
   gradients = function(self, gradOutput, a, b)
      local p, difference = self.norm, a - b
      local factors = difference:norm(p, 2):add(1e-6):pow(1 - p):cmul(gradOutput)
      local gradient = torch.sign(difference):cmul(difference:abs():pow(p - 1)):cmul(factors:expandAs(a))
      return gradient, -gradient
   end,
})

local function transposed(x) return x:transpose(x:dim() - 1, x:dim()) end

local function multiply(result, a, b)
   if a:dim() == 2 then return result:mm(a, b) end
   return result:bmm(a, b)
end

-- `factors(self, a, b)` returns views of two tensors as the matrices to multiply. With `isVector`, the second
-- and the product have one column, which the input and the output leave out.
local function product(name, init, factors, isVector)
   local function asMatrix(x) return isVector and nn.utils.addSingletonDimension(x, x:dim() + 1) or x end

   define(name, {
      tensors = 2,
      init = init, isPair = true,
      forward = function(self, input, output)
         local rank, first, second = input[1]:dim(), input[1], asMatrix(input[2])
         local a, b
         if (rank == 2 or rank == 3) and second:dim() == rank then a, b = factors(self, first, second) end
         if not a or a:size(rank) ~= b:size(rank - 1) or rank == 3 and a:size(1) ~= b:size(1) then
            refuse(self, 'size mismatch, cannot multiply %s by %s', input[1], input[2])
         end
         local sizes = a:size():totable()
         sizes[rank] = not isVector and b:size(rank) or nil
         multiply(asMatrix(output:resize(unpack(sizes))), a, b)
         return output
      end,
      backward = function(self, input, gradOutput, gradInput)
         gradInput = nest.like(gradInput, input)
         local a, b = factors(self, input[1], asMatrix(input[2]))
         local gradA, gradB = factors(self, gradInput[1], asMatrix(gradInput[2]))
         multiply(gradA, asMatrix(gradOutput), transposed(b))
         multiply(gradB, transposed(a), asMatrix(gradOutput))
         return gradInput
      end,
   })
end

product('nn.MM', function(self, transA, transB) self.transA, self.transB = transA or false, transB or false end,
   function(self, a, b) return self.transA and transposed(a) or a, self.transB and transposed(b) or b end)

product('nn.MV', function(self, trans) self.trans = trans or false end,
   function(self, a, b) return self.trans and transposed(a) or a, b end, true)
