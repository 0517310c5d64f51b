--- Every layer and criterion: gradients against finite differences, Cuda against the CPU, saving, and bad shapes.
local t = ...
require 'cunn'

-- A row is a constructor and its inputs, as source text; a criterion gets two. `R(...)` is a random tensor, and
-- `L{...}` a LongTensor. Options:
--   rejects               maps an input to part of the error that it must raise
--   epsilon               a term that the layer's gradient adds to a divisor, and so its relative error
--   trueGradient = false  backward is by design not the derivative of forward; tests/suites/layers.lua has its values
--   halves = false        the layer comes with indices that a cast to halves would spoil
--   random                the layer draws from the device's generator, so devices are compared in evaluation
local ROWS, evaluate = require('lib.layers').rows, require('lib.layers').evaluate

local NO_ROW = {
   Module = true, Container = true, Criterion = true,
   DataParallelTable = true, -- in parallel.lua
   PrintSize = true, StochasticGradient = true, -- in tests/suites/layers.lua
   gModule = true, ModuleFromCriterion = true,  -- nngraph's, in tests/suites/graphs.lua
}
local STEP = 1e-6

local models = require 'lib.models'
local closeAll, leaves, random = models.closeAll, models.leaves, models.random

local function map(nest, change)
   if type(nest) ~= 'table' then return torch.isTensor(nest) and change(nest) or nest end
   local changed = {}
   for i, item in ipairs(nest) do changed[i] = map(item, change) end
   return changed
end

local function largest(x) return torch.isTensor(x) and x:dim() > 0 and x:double():norm(math.huge) or 0 end
local function clone(x) return x:clone() end
local function flat(x) return x:contiguous():view(-1) end

-- Masks stay bytes.
local function castTo(typeName)
   return function(x) return x:type() == 'torch.ByteTensor' and x:cudaByte() or x:type(typeName) end
end

local cuda = castTo('torch.CudaTensor')

-- The same values on the device, with a gap after each.
local function cudaWithGaps(x)
   local sizes = x:size():totable()
   sizes[#sizes + 1] = 2
   return cuda(x).new(torch.LongStorage(sizes)):select(#sizes, 2):copy(x)
end

local function isCriterion(layer) return torch.isTypeOf(layer, 'nn.Criterion') end

-- A fresh layer, an input, and what backward takes with it: a gradOutput or a target.
local function setUp(constructor, source)
   local layer, input, target = evaluate('nn.' .. constructor), evaluate(source)
   if isCriterion(layer) then return layer, input, target end
   return layer, input, map(layer:forward(map(input, clone)), function(y) return random(y:size()) end)
end

-- Returns the output, and the gradients by the input and the parameters. Layers that work in place get copies.
local function pass(layer, input, other, copy, scale)
   input, other = map(input, copy), map(other, copy)
   torch.manualSeed(2)
   if isCriterion(layer) then return torch.Tensor{layer:forward(input, other)}, {layer:backward(input, other)} end
   local output = map(layer:forward(input), clone)
   local gradInput, _, gradParameters = layer:backward(input, other, scale), layer:parameters()
   return output, {gradInput, map(gradParameters, flat)}
end

-- The number whose gradient `backward` computes.
local function objective(layer, input, other)
   torch.manualSeed(2)
   if isCriterion(layer) then return layer:forward(input, other) end
   local total, weights = 0, leaves(other)
   for i, y in ipairs(leaves(layer:forward(map(input, clone)))) do total = total + y:dot(weights[i]) end
   return total
end

local CHECKS = {}

CHECKS['matches finite differences'] = function(row, layer, input, other)
   local variables = {input, not isCriterion(layer) and map(layer:parameters() or {}, flat) or nil}
   local tolerance = 1e-7 + 5 * (row.epsilon or 0)
   local differences = map(variables, function(x)
      if x:type() ~= 'torch.DoubleTensor' then return torch.zeros(x:size()) end
      local values, derivatives = x:view(-1), torch.Tensor(x:nElement())
      for i = 1, values:size(1) do
         local value = values[i]
         values[i] = value + STEP
         local above = objective(layer, input, other)
         values[i] = value - STEP
         derivatives[i] = (above - objective(layer, input, other)) / (2 * STEP)
         values[i] = value
      end
      return derivatives:viewAs(x)
   end)
   local _, gradients = pass(layer, input, other, clone)
   closeAll(gradients, differences, tolerance)

   -- A second pass replaces the input's gradient, and adds a scaled share to the parameters'.
   _, gradients = pass(layer, input, other, clone, 0.5)
   closeAll(gradients, {differences[1], map(differences[2], function(x) return x * 1.5 end)}, tolerance)
end

for layout, copy in pairs{contiguous = cuda, strided = cudaWithGaps} do
   CHECKS['gives the same on Cuda, ' .. layout] = function(row, layer, input, other)
      if row.random then layer:evaluate() end
      local twin = layer:clone():cuda()
      closeAll({pass(twin, input, other, copy)}, {pass(layer, input, other, clone)}, 1e-5)
   end
end

CHECKS['gives the same on CudaDouble'] = function(row, layer, input, other)
   if row.random then layer:evaluate() end
   local twin = layer:clone():type('torch.CudaDoubleTensor')
   closeAll({pass(twin, input, other, castTo('torch.CudaDoubleTensor'))}, {pass(layer, input, other, clone)}, 1e-12)
end

-- Both sides start from values that a half holds. A layer may round a few times more, each time by up to 2^-11.
CHECKS['gives the same on CudaHalf'] = function(row, layer, input, other)
   if row.random then layer:evaluate() end
   local function rounded(x) return x:clone():copy(x:half()) end
   for _, x in pairs(not isCriterion(layer) and layer:parameters() or {}) do x:copy(x:half()) end
   local twin = layer:clone():type('torch.CudaHalfTensor')
   closeAll({pass(twin, input, other, castTo('torch.CudaHalfTensor'))}, {pass(layer, input, other, rounded)},
      function(want) return 2 ^ -8 * math.max(1, largest(want)) end)
end

CHECKS['survives saving, loading and clearState'] = function(_, layer, input, other)
   pass(layer, input, other, clone)
   local path = t.temporary('layer.t7')
   torch.save(path, layer)
   local loaded = torch.load(path)
   t.equal(tostring(loaded), tostring(layer))
   if not isCriterion(loaded) then t.equal(loaded:clearState(), loaded) end
   closeAll({pass(loaded, input, other, clone)}, {pass(layer, input, other, clone)})
end

-- A graph calls the halves of `backward`, and StochasticGradient calls `backwardUpdate`.
local function learnsAlike(layer, input, other)
   local function stepped(step)
      local twin, x, gradOutput = layer:clone(), map(input, clone), map(other, clone)
      torch.manualSeed(2)
      twin:forward(x)
      step(twin, x, gradOutput)
      return {twin.gradInput, (twin:parameters())}
   end
   local want = stepped(function(twin, ...)
      twin:backward(...)
      twin:updateParameters(0.1)
   end)
   closeAll(stepped(function(twin, ...)
      twin:updateGradInput(...)
      twin:accGradParameters(...)
      twin:updateParameters(0.1)
   end), want, 1e-12)
   closeAll(stepped(function(twin, x, gradOutput) twin:backwardUpdate(x, gradOutput, 0.1) end), want, 1e-12)
end

-- Whatever is wrong with an argument, an error names a layer, and no file or function of ours.
CHECKS['names itself in errors'] = function(_, layer, input, other)
   local function float(x) return x:float() end
   for _, spoil in ipairs{function(x) return {x, x} end, function() end, function(x) return map(x, float) end} do
      for _, call in ipairs{
         function() layer:forward(spoil(input), other) end,
         function() layer:forward(map(input, clone), isCriterion(layer) and spoil(other) or nil) end,
         function() layer:backward(input, spoil(other)) end,
      } do
         local finished, problem = pcall(call)
         local isClear = finished or problem:find('nn%.%u') and not (problem:find('%.lua:') or problem:find('_update'))
         assert(isClear, problem)
      end
   end
end

local WAIVERS = {['matches finite differences'] = 'trueGradient', ['gives the same on CudaHalf'] = 'halves'}

for _, row in ipairs(ROWS) do
   local constructor = row[1]
   for i = 2, #row do
      for name, check in pairs(CHECKS) do
         local title = ('%s on %s %s'):format(constructor, row[i], name)
         if row[WAIVERS[name]] ~= false then
            t.test(title, function() check(row, setUp(constructor, row[i])) end)
         end
      end
      if not isCriterion(torch.factory('nn.' .. constructor:match('^%w+'))()) then
         t.test(('%s on %s learns the same by every route'):format(constructor, row[i]), function()
            learnsAlike(setUp(constructor, row[i]))
         end)
      end
   end
   for source, says in pairs(row.rejects or {}) do
      t.test(('%s rejects %s'):format(constructor, source), function()
         local layer, arguments = evaluate('nn.' .. constructor), {evaluate(source)}
         t.raises(function() layer:forward(unpack(arguments)) end, says)
         t.raises(function()
            layer:cuda():forward(unpack(map(arguments, cuda)))
            cutorch.synchronize() -- which is when a GPU reports a bad index
         end, says)
      end)
   end
end

t.test('every class has a row', function()
   local covered = {}
   for _, row in ipairs(ROWS) do covered[row[1]:match('^%w+')] = true end
   for name in pairs(nn) do
      assert(covered[name] or NO_ROW[name] or not torch.getmetatable('nn.' .. name), 'no row for nn.' .. name)
   end
end)

t.test('a layer rejects a tensor from another device', function()
   for _, constructor in ipairs{'Linear(3, 2)', 'SpatialConvolution(1, 1, 1, 1)', 'Tanh()'} do
      local layer = evaluate('nn.' .. constructor):cuda()
      local input = constructor:find('Spatial') and random(1, 2, 3) or random(2, 3)
      t.raises(function() layer:forward(input:float()) end, 'torch.FloatTensor', 'torch.CudaTensor')
   end
end)

t.test('scripts reach the kernels through THNN', function()
   for _, x in ipairs{random(3), random(3):float(), random(3):cuda()} do
      local y = x.new()
      x.THNN.Tanh_updateOutput(x:cdata(), y:cdata())
      t.close(y, x:double():tanh(), 1e-6)
   end
end)
