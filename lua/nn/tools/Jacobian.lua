--- `nn.Jacobian`: checks a layer's backward pass against finite differences of its forward pass.
-- A Jacobian has a row for each element of the input or parameter, and a column for each element of the output.
-- The `test` functions first fill the input, and any parameter, with values from `low` to `high` (-2 to 2).
local Jacobian = {}

-- Column i is `probe(gradOutput)` for the gradOutput that is 1 at element i and 0 elsewhere.
local function byColumns(layer, input, variable, probe)
   local gradOutput = layer:forward(input):clone()
   local jacobian = torch.Tensor(variable:nElement(), gradOutput:nElement())
   for i = 1, jacobian:size(2) do
      gradOutput:zero():view(-1)[i] = 1
      jacobian:select(2, i):copy(probe(gradOutput))
   end
   return jacobian
end

--- By the input, or by `parameter` if it is given with its gradient.
function Jacobian.backward(layer, input, parameter, gradient)
   return byColumns(layer, input, parameter or input, function(gradOutput)
      layer:zeroGradParameters()
      local gradInput = layer:updateGradInput(input, gradOutput)
      layer:accGradParameters(input, gradOutput)
      return parameter and gradient or gradInput
   end)
end

--- The values that `parameter` takes after an update at rate 1.
function Jacobian.backwardUpdate(layer, input, parameter)
   local parameters = layer:parameters()
   local saved = nn.utils.recursiveCopy(nil, parameters)
   return byColumns(layer, input, parameter, function(gradOutput)
      layer:updateGradInput(input, gradOutput)
      layer:accUpdateGradParameters(input, gradOutput, 1)
      local updated = parameter:clone()
      nn.utils.recursiveCopy(parameters, saved)
      return updated
   end)
end

-- Element i of `x` in row-major order, as a view, whatever the strides.
local function element(x, i)
   for dim = x:dim(), 1, -1 do
      x, i = x:narrow(dim, (i - 1) % x:size(dim) + 1, 1), math.ceil(i / x:size(dim))
   end
   return x
end

function Jacobian.forward(layer, input, parameter, step)
   parameter, step = parameter or input, step or 1e-6
   local jacobian = torch.Tensor(parameter:nElement(), layer:forward(input):nElement())
   local below = torch.Tensor(jacobian:size(2))
   for i = 1, jacobian:size(1) do
      local cell = element(parameter, i)
      local value = cell:sum()
      cell:fill(value - step)
      below:copy(layer:forward(input))
      cell:fill(value + step)
      jacobian[i]:copy(layer:forward(input)):csub(below):div(2 * step)
      cell:fill(value)
   end
   return jacobian
end

function Jacobian.forwardUpdate(layer, input, parameter, step)
   local jacobian = Jacobian.forward(layer, input, parameter, step)
   return jacobian:neg():add(torch.Tensor(jacobian:size(1), 1):copy(parameter):expandAs(jacobian))
end

local function randomise(low, high, ...)
   low, high = low or -2, high or 2
   for _, x in ipairs{...} do x:copy(torch.rand(x:nElement()) * (high - low) + low) end
   return ...
end

local function maxError(a, b) return a:dim() == 0 and 0 or (a - b):abs():max() end

function Jacobian.testJacobian(layer, input, low, high, step)
   randomise(low, high, input)
   return maxError(Jacobian.forward(layer, input, input, step), Jacobian.backward(layer, input))
end

function Jacobian.testJacobianParameters(layer, input, parameter, gradient, low, high, step)
   randomise(low, high, input, parameter)
   local analytic = Jacobian.backward(layer, input, parameter, gradient)
   return maxError(analytic, Jacobian.forward(layer, input, parameter, step))
end

function Jacobian.testJacobianUpdateParameters(layer, input, parameter, low, high, step)
   randomise(low, high, input, parameter)
   local analytic = Jacobian.backwardUpdate(layer, input, parameter)
   return maxError(analytic, Jacobian.forwardUpdate(layer, input, parameter, step))
end

--- How far the output and the input's gradient are from those of a copy that was cleared, saved and loaded.
function Jacobian.testIO(layer, input, low, high)
   local gradOutput = randomise(low, high, layer:forward(input:clone()):clone())
   local function results(subject)
      local x = input:clone()
      local output = subject:forward(x):clone()
      subject:zeroGradParameters()
      return output, subject:backward(x, gradOutput:clone()):clone()
   end
   local output, gradInput = results(layer)
   if layer:clearState() ~= layer then error(torch.type(layer) .. ': clearState did not return the layer', 2) end
   local loadedOutput, loadedGradInput = results(torch.deserialize(torch.serialize(layer)))
   return maxError(output, loadedOutput), maxError(gradInput, loadedGradInput)
end

-- Checks of nn.hessian. They hold for a layer whose output is linear in what is checked.

--- The field `name` after a pass of second derivatives that are all 1.
function Jacobian.backwardDiagHessian(layer, input, name)
   local ones = layer:forward(input):clone():fill(1)
   for _, diagonal in pairs{layer.diagHessianWeight, layer.diagHessianBias} do diagonal:zero() end
   layer:updateDiagHessianInput(input, ones)
   layer:accDiagHessianParameters(input, ones)
   return layer[name]
end

--- The same from first derivatives: the sums of the squares of the rows of the Jacobian.
function Jacobian.linearModuleDiagHessian(layer, input, gradientName)
   local gradient = gradientName ~= 'gradInput' and layer[gradientName] or nil
   return Jacobian.backward(layer, input, gradient, gradient):pow(2):sum(2):view(-1)
end

function Jacobian.testDiagHessian(layer, input, gradientName, diagonalName, low, high)
   randomise(low, high, input)
   layer:initDiagHessianParameters()
   local expected = Jacobian.linearModuleDiagHessian(layer, input, gradientName)
   return maxError(expected, Jacobian.backwardDiagHessian(layer, input, diagonalName))
end

for _, part in ipairs{'Input', 'Weight', 'Bias'} do
   Jacobian['testDiagHessian' .. part] = function(layer, input, low, high)
      return Jacobian.testDiagHessian(layer, input, 'grad' .. part, 'diagHessian' .. part, low, high)
   end
end

local UPDATES = {
   accGradParameters = function(layer, input, gradOutput)
      layer:zeroGradParameters()
      layer:accGradParameters(input, gradOutput)
      return layer.updateParameters
   end,
   accUpdateGradParameters = function(_, input, gradOutput)
      return function(layer, rate) layer:accUpdateGradParameters(input, gradOutput, rate) end
   end,
}

--- For each way to update the parameter `name`, alone and tied to a twin's, its distance from the expected values.
function Jacobian.testAllUpdate(layer, input, name, gradientName)
   local rate, reference, errors = torch.uniform(0.1, 1), layer:clone(), {}
   local output = reference:forward(input)
   local gradOutput = torch.rand(output:size()):typeAs(output)
   reference:zeroGradParameters()
   reference:backward(input, gradOutput)
   for way, prepare in pairs(UPDATES) do
      for count, suffix in ipairs{'', ' [shared]'} do
         local copies, updates = {layer:clone()}, {}
         if count == 2 then copies[2] = layer:clone():share(copies[1], name) end
         for i, copy in ipairs(copies) do
            copy:forward(input)
            copy:updateGradInput(input, gradOutput)
            updates[i] = prepare(copy, input, gradOutput)
         end
         for i, copy in ipairs(copies) do updates[i](copy, rate) end
         errors[way .. suffix] = copies[count][name]:dist(layer[name] - reference[gradientName] * (count * rate))
      end
   end
   return errors
end

return Jacobian
