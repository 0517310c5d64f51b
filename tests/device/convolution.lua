--- The three passes of each kind of convolution: small ones against the definition, large ones against the CPU.
local t = ...
require 'cunn'
local THNN = torch.DoubleTensor().THNN

-- Settings are {kW, kH, dW, dH, padW, padH}, then the dilations or the output adjustments.
local SMALL = {
   {'SpatialConvolutionMM', input = {2, 2, 5, 6}, planes = 3, settings = {3, 2, 1, 1, 0, 0}},
   {'SpatialConvolutionMM', input = {1, 2, 7, 6}, planes = 2, settings = {3, 3, 2, 3, 2, 1}},
   {'SpatialConvolutionMM', input = {2, 3, 2, 3}, planes = 2, settings = {1, 1, 1, 1, 0, 0}},
   {'SpatialConvolutionMM', input = {1, 1, 1, 2}, planes = 1, settings = {2, 1, 3, 1, 4, 2}},
   {'SpatialDilatedConvolution', input = {2, 2, 7, 8}, planes = 2, settings = {2, 3, 2, 1, 1, 0, 3, 2}},
   {'SpatialDilatedConvolution', input = {2, 8, 6, 5}, planes = 2, settings = {2, 3, 1, 1, 0, 3, 3, 2}},
   {'SpatialFullConvolution', input = {2, 3, 4, 5}, planes = 2, settings = {4, 4, 2, 2, 3, 3, 0, 0}},
   {'SpatialFullConvolution', input = {1, 2, 3, 2}, planes = 3, settings = {3, 2, 3, 2, 1, 0, 2, 1}},
   -- Sums of a few terms into whole vectors of planes.
   {'SpatialConvolutionMM', input = {2, 3, 7, 6}, planes = 8, settings = {3, 3, 2, 1, 1, 2}},
   {'SpatialDilatedConvolution', input = {2, 2, 7, 8}, planes = 24, settings = {2, 5, 1, 2, 1, 3, 3, 2}},
   {'SpatialFullConvolution', input = {2, 16, 3, 4}, planes = 2, settings = {4, 4, 2, 2, 1, 1, 0, 0}},
}

-- Large enough for cuDNN, and for im2col to need several pieces on the CPU; the last two on a GPU too.
local LARGE = {
   {'SpatialConvolutionMM', input = {3, 32, 41, 37}, planes = 48, settings = {3, 3, 1, 1, 1, 0}},
   {'SpatialConvolutionMM', input = {2, 64, 40, 44}, planes = 64, settings = {2, 2, 2, 2, 0, 0}},
   {'SpatialDilatedConvolution', input = {2, 24, 45, 50}, planes = 32, settings = {3, 3, 1, 1, 2, 2, 2, 3}},
   {'SpatialFullConvolution', input = {2, 64, 33, 30}, planes = 32, settings = {3, 4, 2, 2, 1, 3, 1, 0}},
   {'SpatialConvolutionMM', input = {23, 16, 7, 6}, planes = 80, settings = {3, 2, 1, 1, 1, 1}},
   {'SpatialConvolutionMM', input = {2, 16, 9, 67}, planes = 16, settings = {5, 1, 1, 1, 3, 0}},
   {'SpatialDilatedConvolution', input = {3, 32, 25, 20}, planes = 16, settings = {2, 2, 1, 1, 1, 0, 3, 2}},
   {'SpatialConvolutionMM', input = {5, 16, 15, 14}, planes = 48, settings = {1, 1, 1, 1, 0, 0}},
   {'SpatialConvolutionMM', input = {5, 48, 15, 14}, planes = 16, settings = {1, 1, 2, 2, 0, 0}},
   {'SpatialFullConvolution', input = {1, 128, 60, 60}, planes = 3, settings = {4, 4, 2, 2, 3, 3, 0, 0}},
   {'SpatialConvolutionMM', input = {1, 32, 270, 250}, planes = 4, settings = {3, 3, 1, 1, 1, 1}},
   {'SpatialConvolutionMM', input = {70, 32, 30, 30}, planes = 4, settings = {3, 3, 1, 1, 1, 1}},
}

local function random(sizes) return torch.FloatTensor(torch.LongStorage(sizes)):uniform(-1, 1):double() end

local function operands(row)
   local s, planes = row.settings, {row.planes, row.input[2]}
   if row[1] == 'SpatialFullConvolution' then planes = {planes[2], planes[1]} end
   return random(row.input), random{planes[1], planes[2], s[2], s[1]}, random{row.planes}
end

-- Runs all passes in one tensor class. The parameters' gradients start at 1 and get half of the true ones.
local function run(row, class, input, weight, bias, gradOutput)
   input, weight, bias = input:type(class), weight:type(class), bias:type(class)
   local result = {output = input.new(), gradInput = input.new(input:size()):fill(0 / 0)}
   THNN[row[1] .. '_updateOutput'](input, result.output, weight, bias, nil, nil, unpack(row.settings))
   gradOutput = gradOutput or random(result.output:size():totable())
   THNN[row[1] .. '_updateGradInput'](input, gradOutput:type(class), result.gradInput, weight, nil, nil,
                                      unpack(row.settings))
   result.gradWeight, result.gradBias = weight:clone():fill(1), bias:clone():fill(1)
   local settings = {unpack(row.settings)}
   table.insert(settings, 0.5)
   THNN[row[1] .. '_accGradParameters'](input, gradOutput:type(class), result.gradWeight, result.gradBias, nil, nil,
                                        unpack(settings))
   return result, gradOutput
end

local function eachIndex(sizes, body)
   for a = 1, sizes[1] do
      for b = 1, sizes[2] do
         for c = 1, sizes[3] do
            for d = 1, sizes[4] do body(a, b, c, d) end
         end
      end
   end
end

-- The same results from the definition, one product at a time.
local function define(row, input, weight, bias, gradOutput)
   local s, transposed = row.settings, row[1] == 'SpatialFullConvolution'
   local dilation = row[1] == 'SpatialDilatedConvolution' and {s[7], s[8]} or {1, 1}
   local output = bias:view(1, -1, 1, 1):expandAs(gradOutput):clone()
   local gradInput, gradWeight = input:clone():zero(), weight:clone():fill(1)
   local coarse, fine = (transposed and input or output):size(), (transposed and output or input):size()
   eachIndex(coarse, function(n, plane, y, x)
      eachIndex({1, fine[2], s[2], s[1]}, function(_, other, i, j)
         local v = (y - 1) * s[4] + (i - 1) * dilation[2] - s[6] + 1
         local u = (x - 1) * s[3] + (j - 1) * dilation[1] - s[5] + 1
         if v < 1 or v > fine[3] or u < 1 or u > fine[4] then return end
         local from, to, tap = {n, other, v, u}, {n, plane, y, x}, {plane, other, i, j}
         if transposed then from, to = to, from end
         output[to] = output[to] + weight[tap] * input[from]
         gradInput[from] = gradInput[from] + weight[tap] * gradOutput[to]
         gradWeight[tap] = gradWeight[tap] + 0.5 * input[from] * gradOutput[to]
      end)
   end)
   local gradBias = gradOutput:sum(1):sum(3):sum(4):view(-1) * 0.5 + 1
   return {output = output, gradInput = gradInput, gradWeight = gradWeight, gradBias = gradBias}
end

local BOUNDS = {FloatTensor = 1e-5, CudaTensor = 1e-5, DoubleTensor = 1e-13, CudaDoubleTensor = 1e-13}

local function agree(got, want, bound)
   for name, expected in pairs(want) do
      t.equal(tostring(got[name]:size()), tostring(expected:size()))
      local off = got[name]:double():dist(expected) / expected:norm()
      assert(off <= bound, ('%s of a %s is off by %g'):format(name, got[name]:type(), off))
   end
end

local function title(row)
   return ('%s of %s by %s'):format(row[1], table.concat(row.input, 'x'), table.concat(row.settings, ','))
end

for _, row in ipairs(SMALL) do
   t.test(title(row), function()
      local input, weight, bias = operands(row)
      for class, bound in pairs(BOUNDS) do
         local got, gradOutput = run(row, 'torch.' .. class, input, weight, bias)
         agree(got, define(row, input, weight, bias, gradOutput), bound)
      end
   end)
end

for _, row in ipairs(LARGE) do
   t.test(title(row), function()
      local input, weight, bias = operands(row)
      local want, gradOutput = run(row, 'torch.DoubleTensor', input, weight, bias)
      for _, class in ipairs{'CudaTensor', 'CudaDoubleTensor'} do
         agree(run(row, 'torch.' .. class, input, weight, bias, gradOutput), want, BOUNDS[class])
      end
   end)
end

-- Each way in which Hopper's kernel shares its boxes, with ragged tiles, channels and columns, and with more items than
-- a card takes at once. Other cards have other routes, and the row with 3 planes has the direct kernel.
for _, row in ipairs{
   {'SpatialConvolutionMM', input = {2, 36, 31, 45}, planes = 65, settings = {3, 3, 1, 1, 1, 0}},
   {'SpatialConvolutionMM', input = {1, 32, 30, 33}, planes = 48, settings = {5, 5, 1, 1, 2, 1}},
   {'SpatialConvolutionMM', input = {3, 128, 16, 27}, planes = 64, settings = {1, 1, 1, 1, 0, 0}},
   {'SpatialConvolutionMM', input = {2, 48, 59, 30}, planes = 56, settings = {3, 3, 2, 2, 1, 1}},
   {'SpatialConvolutionMM', input = {1, 40, 29, 60}, planes = 40, settings = {3, 2, 2, 1, 0, 1}},
   {'SpatialConvolutionMM', input = {1, 40, 60, 29}, planes = 40, settings = {2, 3, 1, 2, 1, 0}},
   {'SpatialConvolutionMM', input = {5, 8, 130, 150}, planes = 72, settings = {2, 2, 1, 1, 0, 0}},
   {'SpatialConvolutionMM', input = {1, 16, 190, 203}, planes = 32, settings = {3, 3, 1, 1, 0, 1}},
   {'SpatialDilatedConvolution', input = {2, 64, 35, 33}, planes = 32, settings = {3, 3, 1, 1, 2, 2, 2, 3}},
   {'SpatialConvolutionMM', input = {3, 3, 90, 77}, planes = 128, settings = {3, 3, 1, 1, 1, 0}},
   {'SpatialFullConvolution', input = {2, 64, 29, 30}, planes = 64, settings = {3, 4, 2, 2, 1, 3, 1, 0}},
} do
   t.test(title(row) .. ' keeps three digits at each lower precision', function()
      local input, weight, bias = operands(row)
      local want, gradOutput = run(row, 'torch.DoubleTensor', input, weight, bias)
      for mode, class in pairs{tf32 = 'CudaTensor', fp16 = 'CudaTensor', fp32 = 'CudaHalfTensor'} do
         t.withPrecision(mode, function()
            agree(run(row, 'torch.' .. class, input, weight, bias, gradOutput), want, 1e-3)
         end)
      end
   end)
end

t.test('operands may be misaligned, strided or shared with the output', function()
   local row = LARGE[1]
   local input, weight, bias = operands(row)
   local want = run(row, 'torch.DoubleTensor', input, weight, bias).output
   local function shifted(x) return torch.CudaTensor(x:nElement() + 1):sub(2, -1):viewAs(x):copy(x) end
   local function forward(x, output)
      THNN.SpatialConvolutionMM_updateOutput(x, output, shifted(weight), shifted(bias), nil, nil, unpack(row.settings))
      agree({output = output}, {output = want}, BOUNDS.CudaTensor)
   end
   forward(shifted(input), shifted(want):zero())
   forward(input:transpose(3, 4):cuda():transpose(3, 4), want:transpose(1, 4):cuda():zero():transpose(1, 4))
   local both = input:cuda()
   forward(both, both)
end)

for _, row in ipairs{
   {input = {4, 5, 5}, settings = {3, 3, 1, 1, 0, 0}, says = 'with 2 planes, got 4x5x5'},
   {input = {5, 5}, settings = {3, 3, 1, 1, 0, 0}, says = 'expected a 3D or 4D input'},
   {input = {2, 2, 5}, settings = {3, 3, 1, 1, 0, 0}, says = 'too small for a 3x3 kernel'},
   {input = {2, 5, 5}, settings = {3, 3, 0, 1, 0, 0}, says = 'must be at least 1'},
   {input = {2, 5, 5}, settings = {3, 3, 1, 1, -1, 0}, says = 'none negative'},
   {input = {2, 5, 5}, settings = {4, 4, 1, 1, 0, 0}, says = 'does not fit a 4x4 kernel'},
} do
   t.test('refuses what is ' .. row.says, function()
      local input, weight = random(row.input):cuda(), random{3, 18}:cuda()
      t.raises(function()
         THNN.SpatialConvolutionMM_updateOutput(input, input.new(), weight, nil, nil, nil, unpack(row.settings))
      end, row.says)
   end)
end
