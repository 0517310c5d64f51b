--- Layers that add a learnt `bias` or multiply by a learnt `weight`, broadcast over the input (see support/broadcast).
local broadcast = require 'nn.support.broadcast'
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local nest = require 'nn.support.nest'
local weighted = require 'nn.support.weighted'

-- `sizes(self, ...)` takes the constructor's arguments, and returns the parameter's sizes.
local function adding(name, sizes)
   return define(name, {
      init = function(self, ...)
         self.bias = torch.Tensor(sizes(self, ...))
         self.gradBias = self.bias:clone():zero()
         self:reset()
      end,
      forward = function(self, input, output) return output:add(input, broadcast.expand(self, self.bias, input)) end,
      backward = function(_, _, gradOutput, gradInput) return nest.copy(gradInput, gradOutput) end,
      accumulate = function(self, _, gradOutput, scale)
         if self.gradBias then self.gradBias:add(scale, broadcast.reduce(self, self.bias, gradOutput)) end
      end,
   })
end

local function multiplying(name, sizes)
   local class = define(name, {
      init = function(self, ...)
         weighted.allocate(self, nil, sizes(self, ...))
         self:reset()
      end,
      forward = function(self, input, output) return output:cmul(input, broadcast.expand(self, self.weight, input)) end,
      backward = function(self, input, gradOutput, gradInput)
         return gradInput:resizeAs(input):copy(gradOutput):cmul(broadcast.expand(self, self.weight, input))
      end,
      accumulate = function(self, input, gradOutput, scale)
         if not self.gradWeight then return end
         self.gradWeight:add(scale, broadcast.reduce(self, self.weight, torch.cmul(input, gradOutput)))
      end,
   })

   function class:reset(deviation) return weighted.reset(self, deviation, self.weight:nElement()) end
end

local function givenSizes(self, ...)
   self.size = dims.storage(...)
   weighted.checkSizes(self, #self.size, unpack(self.size:totable()))
   return self.size
end

local Add = adding('nn.Add', function(self, size, scalar)
   self.scalar, self._ones = scalar, torch.ones(1)
   if not scalar and not torch.isStorage(size) then weighted.checkSizes(self, size) end
   return scalar and 1 or size
end)

function Add:reset(deviation) return weighted.reset(self, deviation, self.bias:size(1)) end

local CAdd = adding('nn.CAdd', givenSizes)

function CAdd:reset(deviation) return weighted.reset(self, deviation, self.bias:nElement()) end

multiplying('nn.Mul', function() return 1 end)
multiplying('nn.CMul', givenSizes)
