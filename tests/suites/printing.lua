--- tostring of tensors and storages. In the expected texts, | ends a line.
local t = ...

local function T(values) return torch.DoubleTensor(values) end

for _, row in ipairs{
   {'no dimension', torch.IntTensor(), '[torch.IntTensor with no dimension]|'},
   {'whole numbers', T{7, -250}, '   7|-250|[torch.DoubleTensor of size 2]|'},
   {'fractions', T{0.125, -12.5}, '  0.1250|-12.5000|[torch.DoubleTensor of size 2]|'},
   {'small values', T{0.002, 0.0035}, '0.001 *| 2.0000| 3.5000|[torch.DoubleTensor of size 2]|'},
   {'a wide range', T{0.001, 1000}, ' 1.0000e-03| 1.0000e+03|[torch.DoubleTensor of size 2]|'},
   {'huge whole numbers', torch.LongTensor{3e12}, ' 3.0000e+12|[torch.LongTensor of size 1]|'},
   {'infinity', T{2, -math.huge}, ' 2.0000e+00|       -inf|[torch.DoubleTensor of size 2]|'},
   {'NaN', T{0 / 0, 2}, 'nan|2.000000|[torch.DoubleTensor of size 2]|'},
   {'halves', T{1.5}:half(), ' 1.5000|[torch.HalfTensor of size 1]|'},
   {'a transposed matrix', T{{1, 2}, {3, 40}}:t(), '  1   3|  2  40|[torch.DoubleTensor of size 2x2]|'},
   {'a view, by its own values', T{{1, 2}, {0.5, 1e9}}[1], ' 1| 2|[torch.DoubleTensor of size 2]|'},
   {'a scaled matrix', T{{0.02, 0.05}}, '0.01 *|  2.0000  5.0000|[torch.DoubleTensor of size 1x2]|'},
   {'blocks of columns', torch.FloatTensor(1, 11):fill(0.5),
      'Columns 1 to 10|' .. (' 0.5000 '):rep(9) .. ' 0.5000||Columns 11 to 11| 0.5000|' ..
      '[torch.FloatTensor of size 1x11]|'},
   {'slices, in one notation', T{{{{1}}, {{2}}}, {{{3}}, {{40}}}},
      '(1,1,.,.) = |   1||(2,1,.,.) = |   3||(1,2,.,.) = |   2||(2,2,.,.) = |  40|' ..
      '[torch.DoubleTensor of size 2x2x1x1]|'},
   {'an empty storage', torch.FloatStorage(), '[torch.FloatStorage of size 0]|'},
   {'sizes', torch.Tensor(3, 10):size(), '  3| 10|[torch.LongStorage of size 2]|'},
} do
   t.test(row[1], function() t.equal(tostring(row[2]):gsub('\n', '|'), row[3]) end)
end

t.test('Cuda tensors and storages print under their own names', function()
   require 'cutorch'
   local x = T{1, 2}:cuda()
   t.equal(tostring(x), ' 1\n 2\n[torch.CudaTensor of size 2]\n')
   t.equal(tostring(x:storage()), ' 1\n 2\n[torch.CudaStorage of size 2]\n')
end)
