--- Mean squared errors from a target that is first derived from the one given.
local broadcast = require 'nn.support.broadcast'
local indices = require 'nn.support.indices'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local rows = require 'nn.support.rows'

-- `derive(self, input, target)` returns the real target.
local function define(name, derive)
   local class, parent = torch.class(name, 'nn.MSECriterion')
   for _, method in ipairs{'updateOutput', 'updateGradInput'} do
      class[method] = function(self, input, target)
         nest.expectTensor(self, input)
         if type(target) ~= 'number' then nest.expectTensor(self, target) end
         return parent[method](self, input, derive(self, input, target))
      end
   end
   return class, parent
end

-- The weights scale the target, and not the error.
local WeightedMSECriterion, MSECriterion = define('nn.WeightedMSECriterion', function(self, input, target)
   return torch.cmul(target, broadcast.expand(self, self.weight, input))
end)

function WeightedMSECriterion:__init(weight)
   MSECriterion.__init(self)
   self.weight = weight:clone()
end

-- The middle of a target picture that is at least as large as the input.
define('nn.SpatialAutoCropMSECriterion', function(self, input, target)
   local rank, cropped = input:dim(), target
   if rank ~= 3 and rank ~= 4 or target:dim() ~= rank then
      refuse(self, 'expected an input and a target that are both 3D or 4D, got %s and %s', input, target)
   end
   for dim = rank - 1, rank do
      local excess = target:size(dim) - input:size(dim)
      if excess < 0 then refuse(self, 'a target of %s is too small for an input of %s', target, input) end
      cropped = cropped:narrow(dim, 1 + math.floor(excess / 2), input:size(dim))
   end
   return cropped
end)

-- Each class stands for a corner of a regular simplex: a row of `simplex`.
local ClassSimplexCriterion = define('nn.ClassSimplexCriterion', function(self, _, target)
   self._target:index(self.simplex, 1, indices.into(self.simplex, target))
   return self._target
end)
indices.guard(ClassSimplexCriterion)

-- The corners are unit vectors that sum to zero, and corner k uses the first k coordinates only.
function ClassSimplexCriterion:__init(count)
   MSECriterion.__init(self)
   if type(count) ~= 'number' or count < 2 or count % 1 ~= 0 then
      refuse(self, 'expected a whole number of classes above 1, got %s', count)
   end
   self.nClasses, self.simplex, self._target = count, torch.zeros(count, count), torch.Tensor()
   for k = 1, count - 1 do
      local rest = count - k
      local height = math.sqrt(count * rest / ((count - 1) * (rest + 1)))
      self.simplex[{k, k}], self.simplex[{{k + 1, count}, k}] = height, -height / rest
   end
end

--- The score of each class for each row of `input`.
function ClassSimplexCriterion:getPredictions(input) return torch.mm(rows.of(self, input), self.simplex:t()) end

function ClassSimplexCriterion:getTopPrediction(input)
   local _, best = self:getPredictions(input):max(2)
   return best:view(-1)
end
