--- `nn.hessian`: the diagonal of the Hessian in the Gauss-Newton approximation (Becker and LeCun), for a few layers.
-- It travels backwards as a gradient does, through the squares of the first derivatives. So a layer's own backward
-- pass computes it, when that runs on squared weights or inputs.
local refuse = require 'nn.support.refuse'

local hessian = {}

-- The layer with some fields replaced. The layer itself is left as it is.
local function variant(layer, fields) return setmetatable(fields, {__index = layer}) end

local function resultFor(layer, input)
   layer.diagHessianInput = layer.diagHessianInput or input.new()
   return layer.diagHessianInput
end

-- These four serve people who write layers. They take lists of field names.

function hessian.initDiagHessianParameters(layer, gradients, diagonals)
   for i, name in ipairs(diagonals) do
      local gradient = layer[gradients[i]]
      layer[name] = layer[name] or gradient and gradient:clone():zero()
   end
end

function hessian.updateDiagHessianInput(layer, input, diagHessianOutput, weights)
   local fields = {gradInput = resultFor(layer, input)}
   for _, name in ipairs(weights or {}) do fields[name] = torch.pow(layer[name], 2) end
   layer.diagHessianInput = variant(layer, fields):updateGradInput(input, diagHessianOutput)
   return layer.diagHessianInput
end

function hessian.updateDiagHessianInputPointWise(layer, input, diagHessianOutput)
   local gradient = hessian.updateDiagHessianInput(layer, input, diagHessianOutput:clone():fill(1))
   return gradient:pow(2):cmul(diagHessianOutput)
end

function hessian.accDiagHessianParameters(layer, input, diagHessianOutput, gradients, diagonals)
   hessian.initDiagHessianParameters(layer, gradients, diagonals)
   local fields = {}
   for i, name in ipairs(gradients) do fields[name] = layer[diagonals[i]] end
   variant(layer, fields):accGradParameters(torch.pow(input, 2), diagHessianOutput, 1)
end

local GRADIENTS, DIAGONALS = {'gradWeight', 'gradBias'}, {'diagHessianWeight', 'diagHessianBias'}

local function undefined(self) refuse(self, 'updateDiagHessianInput is undefined') end
local function nothing() end

-- Calls `method` on the layers of a chain from last to first, each with what the one after it produced.
local function backThrough(method)
   return function(self, input, diagonal)
      for i = #self.modules, 1, -1 do
         local layer = self.modules[i]
         self:rethrowErrors(layer, i, method, i == 1 and input or self.modules[i - 1].output, diagonal)
         diagonal = layer.diagHessianInput
      end
      self.diagHessianInput = diagonal
      return diagonal
   end
end

-- Each row is a list of classes, and the methods that they gain.
local METHODS = {
   {{'Module'}, updateDiagHessianInput = undefined, accDiagHessianParameters = nothing,
    initDiagHessianParameters = nothing},
   {{'Criterion'}, updateDiagHessianInput = undefined},
   {{'Tanh', 'TanhShrink', 'Square', 'Sqrt'}, updateDiagHessianInput = hessian.updateDiagHessianInputPointWise},
   {{'Reshape'}, updateDiagHessianInput = hessian.updateDiagHessianInput},
   {
      {'L1Cost'},
      updateDiagHessianInput = function(self, input) return resultFor(self, input):sign(input):abs() end,
   },
   {
      {'MSECriterion', 'WeightedMSECriterion'},
      updateDiagHessianInput = function(self, input)
         return resultFor(self, input):resizeAs(input):fill(2 / (self.sizeAverage and input:nElement() or 1))
      end,
   },
   {
      {'Linear', 'SpatialConvolution', 'SpatialConvolutionLocal', 'SpatialConvolutionMap', 'SpatialFullConvolution',
       'SpatialFullConvolutionMap'},
      initDiagHessianParameters = function(self) hessian.initDiagHessianParameters(self, GRADIENTS, DIAGONALS) end,
      updateDiagHessianInput = function(self, x, h) return hessian.updateDiagHessianInput(self, x, h, {'weight'}) end,
      accDiagHessianParameters = function(self, x, h)
         hessian.accDiagHessianParameters(self, x, h, GRADIENTS, DIAGONALS)
      end,
   },
   {
      {'Sequential'},
      initDiagHessianParameters = function(self) self:applyToModules(function(m) m:initDiagHessianParameters() end) end,
      updateDiagHessianInput = backThrough('updateDiagHessianInput'),
      accDiagHessianParameters = backThrough('accDiagHessianParameters'),
   },
}

local function diagonalsOf(model)
   local diagonals = {}
   model:apply(function(layer)
      for _, name in ipairs(DIAGONALS) do diagonals[#diagonals + 1] = layer[name] end
   end)
   return diagonals
end

local isEnabled = false

--- Adds the methods. From then on, `parameters` and `getParameters` return the diagonals as a third result.
function hessian.enable()
   if isEnabled then return end
   isEnabled = true
   for _, row in ipairs(METHODS) do
      for _, name in ipairs(row[1]) do
         for method, body in pairs(row) do
            if type(method) == 'string' then nn[name][method] = body end
         end
      end
   end
   for _, class in ipairs{nn.Module, nn.Container} do
      local parameters = class.parameters
      function class:parameters()
         local values, gradients = parameters(self)
         if values then return values, gradients, diagonalsOf(self) end
      end
   end
   local getParameters = nn.Module.getParameters
   function nn.Module:getParameters()
      local diagonals, values, gradients = diagonalsOf(self), getParameters(self)
      return values, gradients, diagonals[1] and nn.Module.flatten(diagonals)
   end
end

return hessian
