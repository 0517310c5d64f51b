--- Outputs, for each row of a batch, the index of the nearest of `k` centres, the rows of `weight`.
-- `loss` is the sum of the squared distances. A centre's gradient points away from the mean of its samples.
local define = require 'nn.support.define'
local indices = require 'nn.support.indices'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local rows = require 'nn.support.rows'
local weighted = require 'nn.support.weighted'

-- A column with the squared distance of each sample from one centre.
local function squaredDistances(samples, centre)
   return torch.csub(samples, centre:view(1, -1):expandAs(samples)):pow(2):sum(2)
end

local Kmeans = define('nn.Kmeans', {
   init = function(self, k, dim, scale)
      weighted.checkSizes(self, k, dim)
      weighted.allocate(self, nil, k, dim)
      self.k, self.dim, self.scale, self.loss, self.clusterSampleCount = k, dim, scale, 0, torch.zeros(k)
      self:reset()
   end,
   ignoresGradOutput = true,
   scratch = {'_minIndx'},
   forward = function(self, input, output)
      local samples = rows.of(self, input, self.dim)
      local distances = samples.new(samples:size(1), self.k)
      for i = 1, self.k do distances:select(2, i):copy(squaredDistances(samples, self.weight[i])) end
      local least, nearest = distances:min(2)
      self.loss, self._minIndx = least:sum(), nearest:view(-1)
      return output:resize(samples:size(1)):copy(nearest)
   end,
   backward = function(_, input, _, gradInput) return nest.zeros(gradInput, input) end,
   accumulate = function(self, input, _, scale)
      if not self.gradWeight then return end
      local samples, nearest = rows.of(self, input), indices.recall(self, input, '_minIndx')
      local counts, gradients = self.clusterSampleCount:zero(), self.weight:clone():zero()
      counts:indexAdd(1, nearest, samples.new(samples:size(1)):fill(1))
      gradients:indexAdd(1, nearest, self.weight:index(1, nearest):csub(samples))
      self.gradWeight:addcdiv(self.scale or scale, gradients, rows.expand(counts + 1e-7, gradients))
   end,
})

function Kmeans:reset(bound) self.weight:uniform(-(bound or 1), bound or 1) end

--- Puts each centre on a random sample.
function Kmeans:initRandom(input)
   local samples = rows.of(self, input, self.dim)
   if samples:size(1) < self.k then refuse(self, 'expected at least %d samples, got %s', self.k, input) end
   for i = 1, self.k do self.weight[i]:copy(samples[torch.random(samples:size(1))]) end
end

--- Puts each centre on one of the samples furthest from those before it: the share `1 - p` of them is eligible.
function Kmeans:initKmeansPlus(input, p)
   self.p = p or self.p or 0.95
   if self.p < 0 or self.p > 1 then refuse(self, 'expected p from 0 to 1, got %g', self.p) end
   local samples = rows.of(self, input, self.dim)
   local count = samples:size(1)
   local distances, eligible = samples.new(count):fill(math.huge), math.max(1, math.ceil((1 - self.p) * count))
   self.weight[1]:copy(samples[torch.random(count)])
   for i = 2, self.k do
      local _, furthest = distances:cmin(squaredDistances(samples, self.weight[i - 1])):sort(1, true)
      self.weight[i]:copy(samples[furthest[torch.random(eligible)]])
   end
end
