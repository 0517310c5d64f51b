--- Layers that compare a vector, or each row of a matrix, with learnt templates: one for each output.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local rows = require 'nn.support.rows'
local weighted = require 'nn.support.weighted'

local function reset(self, deviation) return weighted.reset(self, deviation, self.weight:size(1)) end

-- The cosine of the angle with each row of `weight`.
local Cosine = define('nn.Cosine', {
   init = function(self, inputSize, outputSize)
      weighted.checkSizes(self, inputSize, outputSize)
      weighted.allocate(self, nil, outputSize, inputSize)
      self:reset()
   end,
   forward = function(self, input, output)
      local units = rows.normalize(rows.of(self, input, self.weight:size(2)))
      rows.result(output, input, self.weight:size(1)):mm(units, rows.normalize(self.weight):t())
      return output
   end,
   backward = function(self, input, gradOutput, gradInput)
      local gradUnits = torch.mm(rows.of(self, gradOutput), (rows.normalize(self.weight)))
      return gradInput:resizeAs(input):copy(rows.normalizeBackward(gradUnits, rows.normalize(rows.of(self, input))))
   end,
   accumulate = function(self, input, gradOutput, scale)
      if not self.gradWeight then return end
      local gradUnits = torch.mm(rows.of(self, gradOutput):t(), (rows.normalize(rows.of(self, input))))
      self.gradWeight:add(scale, rows.normalizeBackward(gradUnits, rows.normalize(self.weight)))
   end,
})

Cosine.reset = reset

-- The layers below work on 3-D tensors of terms: samples x inputs x outputs.
local function forEachSample(matrix, terms) return dims.reshaped(matrix, 1, terms:size(2), -1):expandAs(terms) end
local function scaled(self, terms) return self.diagCov and terms:cmul(forEachSample(self.diagCov, terms)) or terms end

local function differences(self, input)
   local inputs, outputs = self.weight:size(1), self.weight:size(2)
   local samples = dims.reshaped(rows.of(self, input, inputs), -1, inputs, 1)
   samples = samples:expand(samples:size(1), inputs, outputs)
   return torch.csub(samples, forEachSample(self.weight, samples))
end

-- The gradient by the scaled differences. The small term keeps it finite where an input meets a template.
local function gradScaled(self, input, gradOutput)
   local terms = scaled(self, differences(self, input))
   local distances = terms:norm(2, 2):add(1e-7)
   return terms:cmul(distances:cinv():cmul(gradOutput):expandAs(terms))
end

-- The distance from each column of `weight`, with every coordinate scaled by `diagCov` if the layer has one.
local function distances(name, complete)
   return define(name, {
      init = function(self, inputSize, outputSize)
         weighted.checkSizes(self, inputSize, outputSize)
         weighted.allocate(self, nil, inputSize, outputSize)
         complete(self)
         self:reset()
      end,
      forward = function(self, input, output)
         local terms = scaled(self, differences(self, input))
         rows.result(output, input, terms:size(3)):copy(terms:norm(2, 2))
         return output
      end,
      backward = function(self, input, gradOutput, gradInput)
         return gradInput:resizeAs(input):copy(scaled(self, gradScaled(self, input, gradOutput)):sum(3))
      end,
      accumulate = function(self, input, gradOutput, scale)
         local terms = gradScaled(self, input, gradOutput)
         if self.gradDiagCov then self.gradDiagCov:add(scale, differences(self, input):cmul(terms):sum(1)) end
         if self.gradWeight then self.gradWeight:add(-scale, scaled(self, terms):sum(1)) end
      end,
   })
end

local Euclidean = distances('nn.Euclidean', function(self) self.fastBackward = true end)

-- With `nn.oldSeed`, the weights are drawn a column at a time, as they were until 2013.
function Euclidean:reset(deviation)
   reset(self, deviation)
   if nn.oldSeed then self.weight:t():copy(self.weight:clone()) end
   return self
end

local WeightedEuclidean = distances('nn.WeightedEuclidean', function(self)
   self.diagCov, self.gradDiagCov = self.gradWeight:clone(), self.gradWeight:clone()
end)

WeightedEuclidean.accUpdateGradParameters = nn.Module.sharedAccUpdateGradParameters

function WeightedEuclidean:reset(deviation)
   self.diagCov:fill(1)
   return reset(self, deviation)
end

function WeightedEuclidean:parameters() return {self.weight, self.diagCov}, {self.gradWeight, self.gradDiagCov} end
