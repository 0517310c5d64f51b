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
      local units = rows.units(rows.of(self, input, self.weight:size(2)))
      rows.result(output, input, self.weight:size(1)):mm(units, rows.units(self.weight):t())
      return output
   end,
   backward = function(self, input, gradOutput, gradInput)
      local byUnits = torch.mm(rows.of(self, gradOutput), (rows.units(self.weight)))
      return gradInput:resizeAs(input):copy(rows.throughUnits(byUnits, rows.units(rows.of(self, input))))
   end,
   accumulate = function(self, input, gradOutput, scale)
      if not self.gradWeight then return end
      local byUnits = torch.mm(rows.of(self, gradOutput):t(), (rows.units(rows.of(self, input))))
      self.gradWeight:add(scale, rows.throughUnits(byUnits, rows.units(self.weight)))
   end,
})

Cosine.reset = reset

-- The layers below work on cubes of samples x inputs x outputs.
local function forEachSample(matrix, cube) return dims.reshaped(matrix, 1, cube:size(2), -1):expandAs(cube) end
local function stretched(self, cube) return self.diagCov and cube:cmul(forEachSample(self.diagCov, cube)) or cube end

local function offsets(self, input)
   local inputs, outputs = self.weight:size(1), self.weight:size(2)
   local samples = dims.reshaped(rows.of(self, input, inputs), -1, inputs, 1)
   samples = samples:expand(samples:size(1), inputs, outputs)
   return torch.csub(samples, forEachSample(self.weight, samples))
end

-- The gradient by the stretched offsets. The small term keeps it finite where an input meets a template.
local function byStretched(self, input, gradOutput)
   local cube = stretched(self, offsets(self, input))
   local distances = cube:norm(2, 2):add(1e-7)
   return cube:cmul(distances:cinv():cmul(gradOutput):expandAs(cube))
end

-- The distance from each column of `weight`, with every coordinate stretched by `diagCov` if the layer has one.
local function distances(name, complete)
   return define(name, {
      init = function(self, inputSize, outputSize)
         weighted.checkSizes(self, inputSize, outputSize)
         weighted.allocate(self, nil, inputSize, outputSize)
         complete(self)
         self:reset()
      end,
      forward = function(self, input, output)
         local cube = stretched(self, offsets(self, input))
         rows.result(output, input, cube:size(3)):copy(cube:norm(2, 2))
         return output
      end,
      backward = function(self, input, gradOutput, gradInput)
         return gradInput:resizeAs(input):copy(stretched(self, byStretched(self, input, gradOutput)):sum(3))
      end,
      accumulate = function(self, input, gradOutput, scale)
         local cube = byStretched(self, input, gradOutput)
         if self.gradDiagCov then self.gradDiagCov:add(scale, offsets(self, input):cmul(cube):sum(1)) end
         if self.gradWeight then self.gradWeight:add(-scale, stretched(self, cube):sum(1)) end
      end,
   })
end

distances('nn.Euclidean', function(self) self.fastBackward = true end).reset = reset

local WeightedEuclidean = distances('nn.WeightedEuclidean', function(self)
   self.diagCov, self.gradDiagCov = self.gradWeight:clone(), self.gradWeight:clone()
end)

WeightedEuclidean.accUpdateGradParameters = nn.Module.sharedAccUpdateGradParameters

function WeightedEuclidean:reset(deviation)
   self.diagCov:fill(1)
   return reset(self, deviation)
end

function WeightedEuclidean:parameters() return {self.weight, self.diagCov}, {self.gradWeight, self.gradDiagCov} end
