--- Every layer and criterion: gradients against finite differences, Cuda against the CPU, saving, and bad shapes.
local t = ...
require 'cunn'

-- A row is a constructor and its inputs, as source text. `R(...)` is a random tensor; a criterion gets two.
-- `rejects` maps an input to part of the error that it must raise.
local ROWS = {
   {'Identity()', 'R(2, 3)', '{R(2), {R(3)}}'},
   {'View(6)', 'R(2, 3)', 'R(2, 2, 3)', rejects = {['R(2, 2)'] = 'cannot view an input of size 2x2 as 6'}},
   {'View(-1):setNumInputDims(2)', 'R(2, 3)', 'R(1, 2, 3)', 'R(2, 2, 3)'},
   {'Sum(2)', 'R(2, 3, 4)', rejects = {['R(3)'] = 'dimension 2 is out of range'}},
   {'Sum(1, 1, true, false)', 'R(3)', 'R(2, 3)'},
   {'Mean(-1, -1)', 'R(4)', 'R(2, 3, 4, 5)'},
   {'SpatialZeroPadding(1, 2, 0, 1)', 'R(2, 3, 4)', rejects = {['R(3, 4)'] = 'expected a 3D or 4D input'}},
   {'SpatialZeroPadding(-1, 2, 1, -2)', 'R(2, 2, 4, 3)'},
   {'SpatialZeroPadding(-1)', 'R(2, 2, 4, 5)', rejects = {['R(1, 2, 5)'] = 'too small'}},

   {'SelectTable(-2)', '{R(2), {R(3), R(1)}, R(2)}', rejects = {['{R(2)}'] = 'does not exist', ['R(2)'] = 'a table'}},
   {'CAddTable()', '{R(2, 3)}', '{R(2, 3), R(6), R(3, 2)}', rejects = {['{R(2), R(3)}'] = 'size', ['{}'] = 'a table'}},
   {'CAddTable(true)', '{R(2, 3), R(2, 3)}'},
   {'CMulTable()', '{R(2, 3), R(2, 3):zero()}', '{R(3), R(3), R(3)}', rejects = {['R(2, 3)'] = 'a table'}},

   {'Sigmoid()', 'R(3, 4)'},
   {'Tanh()', 'R(3, 4)'},
   {'Threshold(0.25, -2)', 'R(3, 4)'},
   {'ReLU()', 'R(3, 4)'},
   {'ReLU(true)', 'R(3, 4)'},
   {'LeakyReLU()', 'R(3, 4)'},
   {'LeakyReLU(0.2, true)', 'R(3, 4)'},
   {'LeakyReLU(-0.5, true)', 'R(3, 4)'},
   {'HardTanh()', 'R(3, 4):mul(2)'},
   {'HardTanh(-0.25, 0.5, true)', 'R(3, 4)'},
   {'Clamp(0, 0.5)', 'R(3, 4)'},

   {'Linear(4, 3)', 'R(4)', 'R(1, 4)', 'R(5, 4)', rejects = {['R(5)'] = 'size mismatch', ['R(2, 2, 4)'] = '2x2x4'}},
   {'Linear(4, 3, false)', 'R(4)', 'R(2, 4)'},
   {'SpatialConvolution(2, 3, 3, 2)', 'R(2, 4, 5)', 'R(2, 2, 4, 5)',
    rejects = {['R(3, 4, 5)'] = 'planes', ['R(2, 1, 5)'] = 'too small', ['R(4, 5)'] = '4D'}},
   {'SpatialConvolution(2, 2, 3, 3, 2, 1, 1, 2):noBias()', 'R(2, 2, 3, 6)'},
   {'SpatialConvolutionMM(2, 3, 3, 2, 1, 2, 1, 0)', 'R(2, 4, 4)', 'R(2, 2, 5, 4)'},
   {'SpatialDilatedConvolution(2, 2, 2, 3, 1, 1, 1, 0, 3, 2)', 'R(2, 2, 6, 5)',
    rejects = {['R(2, 4, 5)'] = 'too small'}},
   {'SpatialFullConvolution(2, 3, 3, 2, 2, 3, 1, 0, 1, 2)', 'R(2, 2, 3)', 'R(2, 2, 2, 3)', '{R(2, 2, 3), R(6, 5)}',
    rejects = {['R(3, 2, 3)'] = 'planes', ['{R(2, 2, 3)}'] = 'a table of at least 2'}},
   {'SpatialFullConvolution(2, 1, 4, 4, 2, 2, 3, 3):noBias()', 'R(2, 2, 4, 3)'},

   {'Sequential():add(nn.Linear(4, 3)):add(nn.ReLU(true)):add(nn.Linear(3, 2))', 'R(4)', 'R(3, 4)',
    rejects = {['R(5)'] = 'layer 1 of nn.Sequential (nn.Linear)'}},
   {'ConcatTable():add(nn.Linear(4, 2)):add(nn.Identity())', 'R(2, 4)'},
   {'ConcatTable():add(nn.CMulTable()):add(nn.SelectTable(1)):add(nn.Identity())', '{R(3), R(3)}'},
   {'ParallelTable():add(nn.Linear(4, 2)):add(nn.Tanh())', '{R(2, 4), R(3)}',
    rejects = {['{R(4)}'] = 'a table of at least 2', ['R(2, 4)'] = 'a table of at least 2'}},

   {'MSECriterion()', 'R(2, 3), R(6)', rejects = {['R(2, 3), R(5)'] = 'size'}},
   {'MSECriterion(false)', 'R(2, 3), R(2, 3)'},
   {'AbsCriterion()', 'R(2, 3), R(2, 3)', rejects = {['R(2, 3), R(5)'] = 'size'}},
   {'SmoothL1Criterion()', 'R(3, 4):mul(3), R(3, 4)', rejects = {['R(2, 3), R(5)'] = 'size'}},
}

local ABSTRACT = {Module = true, Container = true, Criterion = true}
local STEP = 1e-6

local function random(...) return torch.rand(...):mul(2):add(-1) end

local function evaluate(source)
   return setfenv(assert(loadstring('return ' .. source)), {nn = nn, R = random})()
end

local function map(nest, change)
   if type(nest) ~= 'table' then return nest and change(nest) end
   local changed = {}
   for i, item in ipairs(nest) do changed[i] = map(item, change) end
   return changed
end

local function leaves(nest)
   local list = {}
   map(nest, function(x) list[#list + 1] = x end)
   return list
end

local function closeAll(got, want, tolerance)
   got, want = leaves(got), leaves(want)
   t.equal(#got, #want)
   for i = 1, #want do t.close(got[i], want[i], tolerance) end
end

local function clone(x) return x:clone() end
local function cuda(x) return x:cuda() end

-- The same values on the device, with a gap after each.
local function cudaWithGaps(x)
   local sizes = x:size():totable()
   sizes[#sizes + 1] = 2
   return torch.CudaTensor(torch.LongStorage(sizes)):select(#sizes, 2):copy(x)
end

local function isCriterion(layer) return torch.isTypeOf(layer, 'nn.Criterion') end

-- A fresh layer, an input, and what backward takes with it: a gradOutput or a target.
local function setUp(constructor, source)
   local layer, input, target = evaluate('nn.' .. constructor), evaluate(source)
   return layer, input, target or map(layer:forward(map(input, clone)), function(y) return random(y:size()) end)
end

-- Returns the output, and the gradients by the input and the parameters. Layers that work in place get copies.
local function pass(layer, input, other, copy, scale)
   input, other = map(input, copy), map(other, copy)
   if isCriterion(layer) then return torch.Tensor{layer:forward(input, other)}, {layer:backward(input, other)} end
   local output = map(layer:forward(input), clone)
   return output, {layer:backward(input, other, scale), (select(2, layer:parameters()))}
end

-- The number whose gradient `backward` computes.
local function objective(layer, input, other)
   if isCriterion(layer) then return layer:forward(input, other) end
   local total, weights = 0, leaves(other)
   for i, y in ipairs(leaves(layer:forward(map(input, clone)))) do total = total + y:dot(weights[i]) end
   return total
end

local CHECKS = {}

CHECKS['matches finite differences'] = function(layer, input, other)
   local variables = {input, not isCriterion(layer) and layer:parameters() or nil}
   local differences = map(variables, function(x)
      local values, slopes = x:view(-1), torch.Tensor(x:nElement())
      for i = 1, values:size(1) do
         local value = values[i]
         values[i] = value + STEP
         local above = objective(layer, input, other)
         values[i] = value - STEP
         slopes[i] = (above - objective(layer, input, other)) / (2 * STEP)
         values[i] = value
      end
      return slopes:viewAs(x)
   end)
   local _, gradients = pass(layer, input, other, clone)
   closeAll(gradients, differences, 1e-7)

   -- A second pass replaces the input's gradient, and adds a scaled share to the parameters'.
   _, gradients = pass(layer, input, other, clone, 0.5)
   closeAll(gradients, {differences[1], map(differences[2], function(slopes) return slopes * 1.5 end)}, 1e-7)
end

for layout, copy in pairs{contiguous = cuda, strided = cudaWithGaps} do
   CHECKS['gives the same on Cuda, ' .. layout] = function(layer, input, other)
      local twin = layer:clone():cuda()
      closeAll({pass(twin, input, other, copy)}, {pass(layer, input, other, clone)}, 1e-5)
   end
end

CHECKS['survives saving, loading and clearState'] = function(layer, input, other)
   pass(layer, input, other, clone)
   local path = t.temporary('layer.t7')
   torch.save(path, layer)
   local loaded = torch.load(path)
   t.equal(tostring(loaded), tostring(layer))
   if not isCriterion(loaded) then loaded:clearState() end
   closeAll({pass(loaded, input, other, clone)}, {pass(layer, input, other, clone)})
end

for _, row in ipairs(ROWS) do
   local constructor = row[1]
   for i = 2, #row do
      for name, check in pairs(CHECKS) do
         t.test(('%s on %s %s'):format(constructor, row[i], name), function() check(setUp(constructor, row[i])) end)
      end
   end
   for source, says in pairs(row.rejects or {}) do
      t.test(('%s rejects %s'):format(constructor, source), function()
         local layer, arguments = evaluate('nn.' .. constructor), {evaluate(source)}
         t.raises(function() layer:forward(unpack(arguments)) end, says)
         t.raises(function() layer:cuda():forward(unpack(map(arguments, cuda))) end, says)
      end)
   end
end

t.test('every class has a row', function()
   local covered = {}
   for _, row in ipairs(ROWS) do covered[row[1]:match('^%w+')] = true end
   for name in pairs(nn) do
      assert(covered[name] or ABSTRACT[name] or not torch.getmetatable('nn.' .. name), 'no row for nn.' .. name)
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
