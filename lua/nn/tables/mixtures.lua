--- Layers that combine one tensor with each of many.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

-- From `{a, {b1, b2}}` to `{a + b1, a + b2}`.
define('nn.CAddTensorTable', {
   entries = 2,
   forward = function(self, input, output)
      nest.expectTable(self, input[2], 1)
      return nest.mirror(output, input[2], torch.add, input[1])
   end,
   backward = function(_, input, gradOutput, gradInput)
      gradInput[1], gradInput[2] = nest.zeros(gradInput[1], input[1]), nest.copy(gradInput[2], gradOutput)
      for _, gradient in ipairs(gradOutput) do gradInput[1]:add(gradient) end
      return gradInput
   end,
})

-- A list of experts, which may have come as the slices of one tensor.
local function expertList(self, gates, experts)
   if not torch.isTensor(experts) then return experts end
   local list, dim = {}, dims.resolve(self, experts, self.dim or gates:dim())
   for i = 1, experts:size(dim) do list[i] = dims.drop(experts:narrow(dim, i, 1), dim) end
   return list
end

-- The gates of expert i as a column, with a row for each sample.
local function column(gates, i) return (gates:dim() == 1 and gates:view(1, -1) or gates):narrow(2, i, 1) end

local function spread(gates, i, expert)
   local gate = column(gates, i)
   return gate:expand(gate:size(1), expert:nElement() / gate:size(1))
end

-- `{gates, experts}` gives the sum of the experts, each weighted by its gate. `gates` is `[batch x] experts`.
define('nn.MixtureTable', {
   entries = 2,
   init = function(self, dim)
      self.dim, self.batchSize, self.backwardSetup = dim, 0, false
      self.size, self.size2 = torch.LongStorage(), torch.LongStorage()
   end,
   forward = function(self, input, output)
      nest.expectTensor(self, input[1])
      local gates = input[1]:contiguous()
      local experts = expertList(self, gates, input[2])
      if gates:dim() > 2 or gates:size(gates:dim()) ~= #experts then
         refuse(self, 'expected a gate for each of %d experts, got %s', #experts, gates)
      end
      output:resizeAs(experts[1]):zero()
      for i, expert in ipairs(experts) do output:addcmul(expert, spread(gates, i, expert)) end
      return output
   end,
   backward = function(self, input, gradOutput, gradInput)
      gradInput = nest.like(gradInput, input)
      local gates = input[1]:contiguous()
      local gradExperts = expertList(self, gates, gradInput[2])
      for i, expert in ipairs(expertList(self, gates, input[2])) do
         local gate = spread(gates, i, expert)
         column(gradInput[1], i):copy(torch.cmul(expert, gradOutput):view(gate:size()):sum(2))
         gradExperts[i]:copy(gradOutput):cmul(gate)
      end
      return gradInput
   end,
})
