--- What is particular to the CPU's kernels: their blocks, their vectors' ends and their threads.
local t = ...
require 'nn'

local CLASSES = {'torch.FloatTensor', 'torch.DoubleTensor'}

local function withThreads(count, body)
   local before = torch.getnumthreads()
   torch.setnumthreads(count)
   local finished, result = pcall(body)
   torch.setnumthreads(before)
   return assert(finished, result) and result
end

t.test('products of whole numbers are exact at any size and in any layout', function()
   local function size() return torch.random(({1, 9, 70, 1200, 9000})[torch.random(5)]) end
   -- Row-major or column-major, with a gap between its lines.
   local function matrix(class, rows, columns)
      local function lines(count, length) return torch.LongTensor(count, length + 2):random(7):add(-4):type(class) end
      if torch.random(2) == 1 then return lines(rows, columns):narrow(2, 2, columns) end
      return lines(columns, rows):narrow(2, 2, rows):t()
   end
   local done = 0
   while done < 400 do
      local m, n, k, class, beta = size(), size(), size(), CLASSES[done % 2 + 1], done % 3
      if m * n * k < 2 ^ 21 then
         local a, b, c = matrix(class, m, k), matrix(class, k, n), matrix(class, m, n)
         local want = c:long():addmm(beta, 2, a:long(), b:long())
         withThreads(torch.random(4), function() c:addmm(beta, 2, a, b) end)
         assert(c:long():equal(want), ('%d x %d x %d in a %s'):format(m, n, k, class))
         done = done + 1
      end
   end
end)

t.test('a product of whole or partial vectors writes its result alone, and reads it only if beta asks', function()
   local function wholeNumbers(rows, columns) return torch.LongTensor(rows, columns):random(7):add(-4) end
   local function check(class, m, n, k, beta, alpha)
      local a, b, frame = wholeNumbers(m, k), wholeNumbers(k, n), wholeNumbers(m + 2, n + 20)
      local got, inside = frame:type(class), {{2, m + 1}, {3, n + 2}}
      if beta == 0 then got[inside] = 0 / 0 end
      got[inside]:addmm(beta, alpha, a:type(class), b:type(class))
      frame[inside]:addmm(beta, alpha, a, b)
      assert(got:equal(frame:type(class)), ('%d x %d x %d in a %s'):format(m, n, k, class))
   end
   for _, class in ipairs(CLASSES) do
      for n = 8, 66 do check(class, 19, n, 11, n % 3, 1 + n % 2) end
      -- More rows than a band has, and more terms than a chain, a panel, or sums in their own type have.
      for _, sizes in ipairs{{150, 16, 30}, {24, 32, 129}, {24, 8, 500}, {16, 21, 1100}, {16, 16, 4200}} do
         for beta = 0, 2 do check(class, sizes[1], sizes[2], sizes[3], beta, 2 - beta % 2) end
      end
   end
end)

t.test('no pass depends on the number of threads', function()
   for _, row in ipairs{
      {nn.SpatialConvolution(32, 32, 3, 3), 2, 32, 70, 70},
      {nn.SpatialConvolution(1200, 20, 1, 1), 2, 1200, 20, 20},
      -- Positions that leave a few over, in one tile and in several.
      {nn.SpatialConvolution(600, 70, 3, 3, 1, 1, 1, 1), 1, 600, 7, 7},
      {nn.SpatialConvolution(300, 40, 1, 1), 1, 300, 14, 14},
      {nn.SpatialFullConvolution(64, 24, 4, 4, 2, 2, 1, 1), 3, 64, 14, 14},
      {nn.SpatialFullConvolution(64, 3, 4, 4, 2, 2, 3, 3), 2, 64, 40, 40},
      {nn.SpatialBatchNormalization(30), 4, 30, 25, 25},
      {nn.Linear(300, 70), 61, 300},
      {nn.Linear(5000, 300), 40, 5000},
      {nn.Linear(5000, 300), 7, 5000},
      {nn.Linear(5000, 300), 3, 5000},
      {nn.Linear(5000, 300), 5000},
   } do
      local layer, input = row[1]:float(), torch.randn(unpack(row, 2)):float()
      local gradOutput = layer:forward(input):clone():normal()
      local function passes()
         layer:zeroGradParameters()
         return {layer:forward(input):clone(), layer:backward(input, gradOutput):clone(), layer.gradWeight:clone()}
      end
      local want = withThreads(1, passes)
      for _, count in ipairs{2, 3, 8} do
         for i, got in ipairs(withThreads(count, passes)) do t.close(got, want[i]) end
      end
   end
end)

t.test('a transposed convolution to a few planes gives what it gives as part of one to many', function()
   local function wholeNumbers(x) return x:random(7):add(-4) end
   for round = 1, 60 do
      local taps, strides, pads, extras = {}, {}, {}, {}
      for dim = 1, 3 do
         strides[dim] = torch.random(3)
         taps[dim], extras[dim] = strides[dim] * torch.random(2), torch.random(strides[dim]) - 1
         pads[dim] = torch.random(taps[dim]) - 1
      end
      local function layer(planes)
         return nn.VolumetricFullConvolution(5, planes, taps[1], taps[2], taps[3], strides[1], strides[2], strides[3],
            pads[1], pads[2], pads[3], extras[1], extras[2], extras[3]):type(CLASSES[round % 2 + 1])
      end
      local planes = torch.random(4)
      local few, many = layer(planes), layer(9)
      few.weight:copy(wholeNumbers(many.weight):narrow(2, 1, planes))
      few.bias:copy(wholeNumbers(many.bias):narrow(1, 1, planes))
      local input = wholeNumbers(few.bias.new(2, 5, 6, 11, 16))
      assert(few:forward(input):equal(many:forward(input):narrow(2, 1, planes)))
   end
end)

t.test("a convolution adds the same to its weight's gradient, however that lies", function()
   for _, side in ipairs{5, 100} do -- the second has partial sums
      local layer, input = nn.SpatialConvolutionMM(3, 4, 3, 3):float(), torch.randn(2, 3, side, side):float()
      local gradOutput, before = layer:forward(input):clone():normal(), torch.randn(4, 27):float()
      local function after(gradWeight)
         layer.gradWeight = gradWeight:copy(before)
         layer:accGradParameters(input, gradOutput, -0.3)
         return gradWeight
      end
      local packed = after(torch.FloatTensor(4, 27))
      assert(not packed:equal(before) and packed:equal(after(torch.FloatTensor(27, 4):t())))
   end
end)

t.test('max pooling of wide rows picks what it picks in narrow ones, with ties, NaN and minus infinity', function()
   for _, class in ipairs(CLASSES) do
      for stride = 1, 2 do
         local input = torch.Tensor(2, 7, 45):random(5):type(class)
         input:maskedFill(input:eq(5), 0 / 0)
         input:narrow(3, 11, 6):fill(-math.huge)
         local wide = nn.SpatialMaxPooling(3, 3, stride, stride):type(class)
         local narrow = wide:clone()
         for column = 1, wide:forward(input):size(3) do
            local first = (column - 1) * stride + 1
            local function picks(layer, x, at)
               local gradOutput = layer:forward(x):clone():zero()
               gradOutput:select(3, at):fill(1)
               return layer.output:select(3, at), layer:backward(x, gradOutput)
            end
            local values, gradient = picks(wide, input, column)
            local want, wantGradient = picks(narrow, input:narrow(3, first, 3), 1)
            assert(values:equal(want) and gradient:narrow(3, first, 3):equal(wantGradient))
            t.equal(gradient:sum(), wantGradient:sum())
         end
      end
   end
end)

t.test('a norm of floats holds powers beyond their range', function()
   for _, scale in ipairs{1e-30, 1, 1e30} do
      t.close(torch.FloatTensor{3, -4, 5}:mul(scale):norm(3) / scale, 6, 1e-5)
   end
end)
