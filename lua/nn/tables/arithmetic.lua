--- Layers that combine a table of tensors, element by element, into one with the shape of the first.
local Tensor = require 'nn.support.Tensor'
local kernels = require('nn.THNN').kernels
local nest = require 'nn.support.nest'

-- `row.combine(result, a, b)` combines two entries.
-- `row.count` is the number of entries it takes, if fixed. `row.fields` names tensors that Torch7's layer holds.
-- `row.gradient(self, result, input, i, gradOutput)` writes the gradient by entry i to `result`.
local function define(name, row)
   local class, parent = torch.class(name, 'nn.Module')
   local combine, gradient = row.combine, row.gradient

   function class:__init(inplace)
      parent.__init(self)
      self.gradInput = {}
      self.inplace = row.hasInplace and inplace or nil
      for _, field in ipairs(row.fields or {}) do self[field] = torch.Tensor() end
   end

   function class:updateOutput(input)
      nest.expectTable(self, input, row.count or 1)
      local output, total, count = self.output, input[1], row.count or #input
      if self.inplace then
         total = Tensor.set(output, total)
      elseif count == 1 then
         kernels.copyAs(output, total)
      end
      for i = 2, count do total = combine(output, total, input[i]) end
      return output
   end

   function class:updateGradInput(input, gradOutput)
      local gradInput = self.gradInput
      if not gradInput then return end
      local count = row.count or #input
      for i = 1, count do
         gradInput[i] = gradInput[i] or input[i].new()
         gradient(self, gradInput[i], input, i, gradOutput)
      end
      return nest.truncate(gradInput, count)
   end
end

-- In place, the sum overwrites the first entry, and every gradient is a view of `gradOutput`.
define('nn.CAddTable', {
   combine = torch.add,
   hasInplace = true,
   gradient = function(self, result, input, i, gradOutput)
      if self.inplace then return Tensor.set(result, gradOutput) end
      kernels.copyAs(result, gradOutput, input[i])
   end,
})

-- The other entries are multiplied out, since dividing the output by this one would fail at zero.
define('nn.CMulTable', {
   combine = torch.cmul,
   gradient = function(_, result, input, i, gradOutput)
      if #input == 2 then return kernels.CMulTable_updateGradInput(input[i], gradOutput, result, input[3 - i]) end
      kernels.copyAs(result, gradOutput, input[i])
      for j, factor in ipairs(input) do
         if j ~= i then result:cmul(factor) end
      end
   end,
})

define('nn.CSubTable', {
   combine = torch.csub,
   count = 2,
   gradient = function(_, result, input, i, gradOutput)
      Tensor.resizeAs(torch.mul(result, gradOutput, i == 1 and 1 or -1), input[i])
   end,
})

define('nn.CDivTable', {
   combine = torch.cdiv,
   count = 2,
   gradient = function(_, result, input, i, gradOutput)
      Tensor.resizeAs(torch.cdiv(result, gradOutput, input[2]), input[i])
      if i == 2 then result:cmul(input[1]):cdiv(input[2]):neg() end
   end,
})

-- As in Torch7, an entry takes over only where it beats all before it. So a tie goes to the first, and so does a NaN
-- in the first entry.
local function defineExtreme(name, extreme, beats, matches, fields)
   define(name, {
      fields = fields,
      combine = function(result, best, entry)
         return extreme(result, kernels.reshapeAs(result.new(), entry, best), best)
      end,
      gradient = function(_, result, input, i, gradOutput)
         local mask = result.new()
         kernels.copyAs(result, gradOutput, input[i])
         if i > 1 then result:cmul(mask[beats](mask, input[i], input[1])) end
         for j, rival in ipairs(input) do
            local loses = j > 1 and j ~= i and mask[j < i and matches or beats](mask, rival, input[i])
            if loses then result:cmul(loses:neg():add(1)) end
         end
      end,
   })
end

defineExtreme('nn.CMaxTable', torch.cmax, 'gt', 'ge', {'mask', 'maxIdx', 'maxVals', 'gradMaxVals'})
defineExtreme('nn.CMinTable', torch.cmin, 'lt', 'le', {'mask', 'minIdx', 'minVals', 'gradMaxVals'})
