--- Makes the criterion class nn.NAME out of the native kernels of that name, and returns it. A row may have:
--   init(self, ...)                   stores the constructor's arguments; without it, the one argument is `sizeAverage`
--   target(self, input, target)       returns the target as the kernels take it
--   settings(self, input, target)     returns the kernels' last arguments; without it, that is `sizeAverage`
--   extra                             the field of a tensor whose one element the forward pass returns as well
-- The forward pass makes the host wait for the device, to get its number.
local kernels = require('nn.THNN').kernels
local refuse = require 'nn.support.refuse'

local loss = {}

local function average(self) return self.sizeAverage end
local function unchanged(_, _, target) return target end

function loss.define(name, row)
   local class, parent = torch.class('nn.' .. name, 'nn.Criterion')
   local forward, backward = name .. '_updateOutput', name .. '_updateGradInput'
   local prepare, settings = row.target or unchanged, row.settings or average

   function class:__init(...)
      parent.__init(self)
      if row.init then row.init(self, ...) else self.sizeAverage = ... ~= false end
   end

   function class:updateOutput(input, target)
      self.output_tensor = self.output_tensor or self.gradInput.new(1)
      kernels[forward](input, prepare(self, input, target), self.output_tensor, settings(self, input, target))
      if not row.extra then
         self.output = self.output_tensor[1]
         return self.output
      end
      local value, extra = kernels.readLoss(self.output_tensor, self[row.extra])
      self.output = value
      return value, extra
   end

   function class:updateGradInput(input, target)
      kernels[backward](input, prepare(self, input, target), self.gradInput, settings(self, input, target))
      return self.gradInput
   end

   return class
end

--- Stores the two arguments that weighted criteria share.
function loss.weigh(criterion, weights, sizeAverage)
   if weights and not (torch.isTensor(weights) and weights:dim() == 1) then
      refuse(criterion, 'expected a vector of weights, got %s', weights)
   end
   criterion.weights, criterion.sizeAverage = weights or nil, sizeAverage ~= false
end

--- log(1 + exp(x)) as a new tensor, in a form that cannot overflow.
function loss.softPlus(x) return torch.abs(x):neg():exp():log1p():add(torch.cmax(x, 0)) end

--- `#criterion`, for the weighted ones.
function loss.length(criterion) return criterion.weights and #criterion.weights or 0 end

return loss
