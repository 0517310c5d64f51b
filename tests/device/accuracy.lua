--- Each element of each pass of a convolution or a linear layer is within 1e-5 of the sum of its own terms' magnitudes.
-- A bound on the norm would not do: there a large plane, sample or weight hides the errors of the small ones.
local t = ...
require 'cunn'

local BOUND, DECADES = 1e-5, 20

-- A constructor's arguments, and the sizes of the input.
local LAYERS = {
   {'SpatialConvolution', {16, 16, 3, 3, 1, 1, 1, 1}, {2, 16, 24, 24}},
   {'SpatialConvolution', {64, 72, 3, 3}, {2, 64, 20, 19}},
   {'SpatialConvolution', {3, 32, 7, 7, 2, 2, 3, 3}, {3, 3, 37, 40}},
   {'SpatialConvolution', {32, 3, 5, 5, 1, 1, 2, 2}, {2, 32, 17, 21}},
   {'SpatialConvolution', {1, 1, 3, 3}, {2, 1, 30, 30}},
   {'SpatialConvolution', {48, 64, 3, 3, 2, 2, 1, 1}, {3, 48, 23, 26}},
   {'SpatialConvolution', {128, 96, 1, 1}, {4, 128, 14, 14}},
   {'SpatialConvolution', {32, 48, 1, 1, 2, 2}, {2, 32, 15, 16}},
   {'SpatialConvolution', {24, 48, 3, 3, 1, 1, 1, 1}, {2, 24, 12, 13}, groups = 3},
   {'SpatialConvolution', {8, 8, 3, 3, 1, 1, 1, 1}, {2, 8, 16, 16}, groups = 8},
   {'SpatialDilatedConvolution', {32, 32, 3, 3, 1, 1, 2, 2, 2, 3}, {2, 32, 21, 18}},
   {'SpatialFullConvolution', {64, 32, 4, 4, 2, 2, 1, 1}, {2, 64, 11, 12}},
   {'SpatialFullConvolution', {64, 3, 4, 4, 2, 2, 3, 3}, {2, 64, 18, 18}},
   {'VolumetricConvolution', {16, 24, 3, 3, 3, 1, 1, 1, 1, 1, 1}, {2, 16, 5, 9, 10}},
   {'VolumetricFullConvolution', {16, 16, 3, 2, 3, 2, 2, 1}, {2, 16, 3, 5, 6}},
   -- Far more weights than pixels.
   {'SpatialConvolution', {136, 130, 4, 4, 2, 2, 1, 1}, {1, 136, 8, 6}},
   {'SpatialConvolution', {171, 173, 3, 3, 1, 1, 1, 1}, {2, 171, 3, 7}},
   {'SpatialConvolution', {520, 512, 1, 1}, {2, 520, 3, 3}},
   {'SpatialFullConvolution', {200, 96, 4, 4, 2, 2, 1, 1}, {3, 200, 1, 2}},
   {'Linear', {70, 33}, {5, 70}},
   {'Linear', {512, 256}, {96, 512}},
   -- Long sums: forward, for the input's gradient, and for the weight's.
   {'SpatialConvolution', {1024, 16, 3, 3, 1, 1, 1, 1}, {2, 1024, 5, 5}},
   {'SpatialConvolution', {16, 1024, 3, 3, 1, 1, 1, 1}, {2, 16, 5, 5}},
   {'SpatialConvolution', {2, 8, 3, 3}, {4, 2, 130, 130}},
   {'SpatialConvolution', {1, 2, 81, 81}, {1, 1, 88, 90}},
   {'Linear', {20000, 8}, {6, 20000}},
   {'Linear', {8, 20000}, {6, 8}},
   {'Linear', {8, 8}, {20000, 8}},
   {'Linear', {20000, 8}, {20000}},
   {'Linear', {8, 20000}, {8}},
}

local function signed(x) return x:uniform(-1, 1) end

-- Powers of ten that span DECADES, for each slice of `x` along `dim`.
local function scales(x, dim)
   local sizes = x:size():fill(1)
   sizes[dim] = x:size(dim)
   return torch.pow(10, x.new(sizes):uniform(-DECADES / 2, DECADES / 2))
end

local function scale(x, factors) return x:cmul(factors:expandAs(x)) end

-- Where the planes are counted. A vector is one sample.
local function planeDim(x) return math.min(2, x:dim()) end

-- Each fills the input, the weight or the output's gradient.
local EVERYWHERE = {
   {'planes of unlike scales', function(x) scale(signed(x), scales(x, planeDim(x))) end},
   {'samples and kernels of unlike scales', function(x) scale(signed(x), scales(x, 1)) end},
   {'elements of unlike scales', function(x)
      signed(x):cmul(torch.pow(10, x:clone():uniform(-DECADES / 2, DECADES / 2)))
   end},
   {'one huge plane whose weights are zero', function(x, isWeight)
      if isWeight then
         signed(x):select(1, 1):zero()
         x:select(2, 1):zero()
      else
         signed(x):narrow(planeDim(x), 1, 1):mul(1e15)
      end
   end},
   {'positive terms', function(x) x:uniform(0, 1) end},
   {'sums of one term or none', function(x, isWeight)
      local values = scale(signed(x), scales(x, 1)):view(-1):clone()
      if isWeight then return end
      x:zero()
      for _ = 1, 3 do
         local at = torch.random(values:nElement())
         x:view(-1)[at] = values[at]
      end
   end},
}

-- The worst cases of a running sum, whose rounding errors all have one sign.
local ON_THE_CPU = {
   {'equal terms', function(x, isWeight) x:fill(isWeight and 0.7 or 0.1) end},
   {'terms just too small to change the first', function(x) x:fill(2 ^ -12.05):view(-1)[1] = 1 end},
   {'small whole numbers, exactly', function(x) x:random(7):add(-4) end, bound = 0},
}

local PASSES = {'output', 'gradInput', 'gradWeight', 'gradBias'}

local function passes(layer, input, gradOutput)
   layer:zeroGradParameters()
   layer:forward(input)
   layer:backward(input, gradOutput)
   local results = {}
   for _, name in ipairs(PASSES) do results[name] = layer[name]:double():clone() end
   return results
end

local function build(row)
   local layer = nn[row[1]](unpack(row[2]))
   if row.groups then
      layer.groups, layer.weight = row.groups, layer.weight:chunk(row.groups, 2)[1]:clone()
      layer.gradWeight = layer.weight:clone()
   end
   return layer
end

local function check(row, data, classes)
   local layer, input = build(row):float(), torch.FloatTensor(unpack(row[3])):zero()
   local gradOutput, fill = layer:forward(input):clone(), data[2]
   fill(input)
   fill(gradOutput)
   fill(layer.weight, true)
   layer.bias:zero()

   local exact = layer:clone():double()
   local want = passes(exact, input:double(), gradOutput:double())
   exact.weight:abs()
   local magnitudes = passes(exact, input:double():abs(), gradOutput:double():abs())
   for _, class in ipairs(classes) do
      local got = passes(layer:clone():type(class), input:type(class), gradOutput:type(class))
      for _, name in ipairs(PASSES) do
         local errors = (got[name] - want[name]):abs()
         if not errors:le(magnitudes[name] * (data.bound or BOUND)):all() then
            local worst = errors:cdiv(magnitudes[name]:add(1e-300)):max()
            error(('%s: an element of a %s %s is off by %g of its terms'):format(data[1], class, name, worst), 0)
         end
      end
   end
end

for _, row in ipairs(LAYERS) do
   local groups = row.groups and (' in %d groups'):format(row.groups) or ''
   t.test(('%s(%s) of %s%s'):format(row[1], table.concat(row[2], ', '), table.concat(row[3], 'x'), groups), function()
      for _, data in ipairs(EVERYWHERE) do check(row, data, {'torch.FloatTensor', 'torch.CudaTensor'}) end
      for _, data in ipairs(ON_THE_CPU) do check(row, data, {'torch.FloatTensor'}) end
   end)
end

t.test('a NaN or an infinity reaches only the windows that hold it', function()
   for _, class in ipairs{'torch.FloatTensor', 'torch.CudaTensor'} do
      for _, value in ipairs{0 / 0, math.huge} do
         local layer, input = nn.SpatialConvolution(24, 16, 3, 3):type(class), signed(torch.Tensor(2, 24, 34, 34))
         input[{1, 2, 7, 10}] = value
         local output = layer:forward(input:type(class)):double()
         local spoilt = output:clone():mul(0):ne(0)
         t.equal(spoilt:sum(), 16 * 9)
         assert(spoilt[{1, {}, {5, 7}, {8, 10}}]:all())
      end
   end
end)

t.test('the spread of floats does not overflow on the way', function()
   for _, class in ipairs{'torch.FloatTensor', 'torch.CudaTensor'} do
      local exact = torch.DoubleTensor{3e38, -3e38, -3e38, -3e38, -2e38}
      local x = exact:type(class)
      t.close({x:var() / exact:var(), x:std() / exact:std(), x:std(1)[1] / exact:std()}, {1, 1, 1}, 1e-6)
   end
end)
