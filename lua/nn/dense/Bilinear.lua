--- For a table of two batches `{a, b}`, `output[n][k] = a[n] * weight[k] * b[n] + bias[k]`.
-- That is a linear layer on the outer product of each pair of rows.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local weighted = require 'nn.support.weighted'

local function flat(x) return x:view(x:size(1), -1) end
local function columns(x) return dims.reshaped(x, x:size(1), -1, 1) end
local function outerProducts(input) return flat(torch.bmm(columns(input[1]), columns(input[2]):transpose(2, 3))) end

local Bilinear = define('nn.Bilinear', {
   tensors = 2,
   init = function(self, sizeA, sizeB, outputSize, hasBias)
      weighted.checkSizes(self, sizeA, sizeB, outputSize)
      weighted.allocate(self, hasBias ~= false and outputSize or nil, outputSize, sizeA, sizeB)
      self:reset()
   end,
   forward = function(self, input, output)
      local a, b, weight = input[1], input[2], self.weight
      local count, sizeA, sizeB = a:size(1), weight:size(2), weight:size(3)
      if not (a:isSize(dims.storage(count, sizeA)) and b:isSize(dims.storage(count, sizeB))) then
         refuse(self, 'size mismatch, expected as many rows of %d as of %d, got %s and %s', sizeA, sizeB, a, b)
      end
      output:resize(count, weight:size(1)):mm(outerProducts(input), flat(weight):t())
      return self.bias and output:add(self.bias:view(1, -1):expandAs(output)) or output
   end,
   backward = function(self, input, gradOutput, gradInput)
      local forms = torch.mm(gradOutput, flat(self.weight)):view(-1, self.weight:size(2), self.weight:size(3))
      gradInput = nest.like(gradInput, input)
      columns(gradInput[1]):bmm(forms, columns(input[2]))
      columns(gradInput[2]):bmm(forms:transpose(2, 3), columns(input[1]))
      return gradInput
   end,
   accumulate = function(self, input, gradOutput, scale)
      if self.gradWeight then flat(self.gradWeight):addmm(scale, gradOutput:t(), outerProducts(input)) end
      if self.bias and self.gradBias then self.gradBias:add(scale, gradOutput:sum(1)) end
   end,
})

function Bilinear:reset(deviation) return weighted.reset(self, deviation, self.weight:size(2)) end

function Bilinear:__tostring__()
   local outputs, sizeA, sizeB = unpack(self.weight:size():totable())
   return ('%s(%dx%d -> %d) %s'):format(torch.type(self), sizeA, sizeB, outputs, self.bias and '' or ' without bias')
end
