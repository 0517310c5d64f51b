--- Long sums of floats keep nearly the accuracy of doubles, and all of their range.
local t = ...
require 'cunn'

local function relative(got, want)
   if not torch.isTensor(want) then return math.abs(got / want - 1) end
   return got:double():cdiv(want):add(-1):abs():max()
end

local FLOAT = 2 ^ -24

t.test('a sum, a mean and a norm of many floats are good to twelve digits', function()
   for _, count in ipairs{5, 1001, 2 ^ 20} do
      local x = torch.rand(count):add(1000):float()
      for _, name in ipairs{'sum', 'mean', 'norm'} do
         t.close(relative(torch[name](x:cuda()), torch[name](x:double())), 0, 1e-12)
      end
   end
end)

t.test('small terms survive large ones that cancel', function()
   local x = torch.FloatTensor(4099):fill(1)
   x[1], x[-1] = 2 ^ 30, -2 ^ 30
   t.equal(x:cuda():sum(), 4097)
   t.equal(x:cuda():cumsum()[-1], 4097)
end)

t.test('sums along a dimension, and running sums, are rounded once', function()
   for _, sizes in ipairs{{3, 5000}, {5000, 4}, {70, 71}} do
      local x = torch.rand(unpack(sizes)):add(1):float()
      for dim = 1, 2 do
         for _, name in ipairs{'sum', 'mean', 'cumsum'} do
            t.close(relative(torch[name](x:cuda(), dim), torch[name](x:double(), dim)), 0, 1.001 * FLOAT)
         end
      end
   end
end)

t.test("a sum or a norm may pass through values beyond a float's range", function()
   for _, count in ipairs{3, 70000} do
      for _, scale in ipairs{1e38, 1e25, 1e-21, 1e-30} do
         local x = torch.rand(count):add(1):mul(scale):float()
         t.close(relative(x:cuda():mean(), x:double():mean()), 0, 1e-12)
         t.close(relative(x:cuda():norm(), x:double():norm()), 0, 1e-12)
         t.close(relative(x:cuda():norm(3), x:double():norm(3)), 0, 1e-12)
      end
   end
   local rows = torch.FloatTensor{{3e-30, 4e-30}, {0, 0}, {3, 4}, {3e30, 4e30}}
   t.close(rows:cuda():norm(2, 2):double():view(-1):cdiv(torch.Tensor{1e-30, 1, 1, 1e30}), {5, 0, 5, 5}, 1e-6)
end)

t.test('an infinity stays one, and a NaN too', function()
   for _, count in ipairs{3, 70000} do
      local x = torch.CudaTensor(count):fill(1)
      x[2] = math.huge
      for _, result in ipairs{x:sum(), x:norm(), x:norm(1), x:sum(1)[1], torch.cumsum(x)[-1]} do
         t.equal(result, math.huge)
      end
      x[2] = 0 / 0
      for _, result in ipairs{x:sum(), x:norm(), x:norm(3), x:max(), torch.cumsum(x)[-1]} do
         assert(result ~= result)
      end
   end
end)

t.test("batch norm's variance survives a large mean, and an outlier that comes first", function()
   for _, sizes in ipairs{{20000, 8}, {4, 2, 100, 100}} do
      for _, first in ipairs{1e4, -1e6} do
         local x = torch.randn(unpack(sizes)):add(1e4):float()
         x:view(-1)[1] = first
         local layer = nn[#sizes == 2 and 'BatchNormalization' or 'SpatialBatchNormalization'](sizes[2], 1e-5, 1)
         local onCard = layer:clone():cuda()
         layer:forward(x:double())
         onCard:forward(x:cuda())
         t.close(relative(onCard.running_mean, layer.running_mean), 0, 2 * FLOAT)
         t.close(relative(onCard.running_var, layer.running_var), 0, 1e-6)
      end
   end
end)

t.test('products of halves sum in float, also where a long sum is split', function()
   -- Each half of a row sums to far more than a half can hold, and the two cancel but for 3.
   for _, sizes in ipairs{{1, 1}, {8, 8}, {16, 64}, {3, 5}} do
      local rows, columns, terms = sizes[1], sizes[2], 2 ^ 16
      local a, b = torch.FloatTensor(rows, terms):fill(64), torch.ones(terms, columns):cudaHalf()
      a:narrow(2, terms / 2 + 1, terms / 2):neg()
      a:select(2, 1):add(3)
      a = a:cudaHalf()
      local want = torch.Tensor(rows, columns):fill(3)
      t.close(torch.mm(a, b), want)
      t.close(torch.bmm(a:view(1, rows, terms), b:view(1, terms, columns))[1], want)
      t.close(torch.mv(a, b:select(2, 1)), want:select(2, 1))
      t.equal(torch.dot(a[1], b:select(2, 1)), 3)
   end
end)
