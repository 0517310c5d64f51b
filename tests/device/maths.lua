--- Tensor maths on the Cuda types against the CPU, for each op, element type and layout.
local t = ...
require 'cutorch'

local FLOATS = {'Float', 'Double', 'Half'}
local INTEGERS = {'Long', 'Byte', 'Char', 'Short', 'Int'}
local NUMBERS = {'Float', 'Double', 'Byte', 'Long', 'Half'}
local ALL = {'Float', 'Double', 'Half', unpack(INTEGERS)}
local TOLERANCES = {Half = 4e-3, Float = 2e-6, Double = 1e-13}
-- A number or a count may come to the host, but no tensor's worth.
local MOST_TRANSFERRED = 100

local function cudaClass(element) return 'torch.Cuda' .. element:gsub('Float', '') .. 'Tensor' end

-- Each makes a 12x20 tensor from a function that gives contiguous ones.
local LAYOUTS = {
   function(new) return new(12, 20) end,
   function(new) return new(20, 12):t() end,
   function(new) return new(14, 23)[{{2, 13}, {3, 22}}] end,
   function(new) return new(12, 1):expand(12, 20) end,
}

-- In a row, `a`, `b` and `c` are such tensors, and `i` has a permutation in each of its rows.

-- The same random operand on both sides.
local function twins(element, layout)
   local host
   local onHost = layout(function(...)
      local values = torch.DoubleTensor(...):uniform(0.1, 0.9)
      -- The host has no arithmetic on halves, so it gets floats that halves can hold.
      if element == 'Half' then values = (values * 64):floor() / 64 end
      host = (TOLERANCES[element] and values or values * 12):type('torch.' .. element:gsub('Half', 'Float') .. 'Tensor')
      return host
   end)
   return onHost, layout(function() return host:type(cudaClass(element)) end)
end

local function compare(element, source, host, cuda)
   local op = assert(loadstring('local a, b, c = ... local i = b and select(2, b:sort(2)) return ' .. source))
   local before = cutorch.memoryStats().transferred
   local want, got = {op(unpack(host))}, {op(unpack(cuda))}
   t.close(cutorch.memoryStats().transferred, before, MOST_TRANSFERRED)
   t.equal(#got, #want)
   for i, expected in ipairs(want) do
      if type(expected) == 'boolean' then
         t.equal(got[i], expected)
      else
         local scale = torch.isTensor(expected) and expected:double():norm(math.huge) or math.abs(expected)
         t.close(got[i], expected, (TOLERANCES[element] or 0) * (1 + scale))
      end
   end
end

local function rows(elements, text)
   for source in text:gmatch('%s*([^\n;]+)') do
      t.test(source, function()
         for index, element in ipairs(elements) do
            -- The first type gets every layout; the kernels are generic, so the others get one each.
            for shift = 0, index == 1 and #LAYOUTS - 1 or 0 do
               local host, cuda = {}, {}
               for i = 1, 3 do host[i], cuda[i] = twins(element, LAYOUTS[(index + shift * i - 1) % #LAYOUTS + 1]) end
               compare(element, source, host, cuda)
            end
         end
      end)
   end
end

for name in ('acos asin atan cinv cos cosh exp log log1p rsqrt sigmoid sin sinh sqrt tan tanh'):gmatch('%S+') do
   rows({'Float'}, ('torch.%s(a)'):format(name))
end

rows(FLOATS, [[
   torch.ceil(a * 8 - 4), torch.floor(a * 8 - 4), torch.round(a * 8 - 4), torch.trunc(a * 8 - 4), torch.frac(a * 8 - 4)
   torch.pow(a, 3), torch.pow(a, 2), torch.pow(2, a); torch.atan2(a, b); torch.lerp(a, b, 0.25)
   a:mean(), a:mean(1), a:mean(2); a:var(), a:std(1), a:var(2, true)
   a:norm(), a:norm(1, 1), a:norm(3, 2), a:norm(0), a:norm(math.huge), a:dist(b)
   a * b:t(), a:t() * b, a * b[1], a:dot(b), torch.ger(a[1], b[2])
   torch.addmm(0.5, a:narrow(2, 1, 12), 2, b, c:t()); a.new(12, 12):t():mm(a, b:t())
   torch.bmm(a:unfold(1, 3, 3), b:unfold(1, 3, 3):transpose(2, 3))]])

rows(NUMBERS, [[
   a:clone(), a:clone():t():fill(3), a:clone():narrow(2, 2, 5):zero(); -a, torch.abs(a - b), torch.sign(a - b)
   a + 2, a - 2, 2 - a, a * 3, a / 2, a % 4, torch.fmod(a, 4)
   torch.clamp(a, 0.5, 6), torch.cmax(a, 4), torch.cmin(a, 4)
   a + b, torch.csub(a, 2, b), torch.cmul(a, b), torch.cdiv(a, b), torch.cmax(a, b), torch.cmin(a, b)
   torch.cfmod(a + 4, b), torch.cremainder(-a, b + 1), torch.cpow(a, b % 4)
   torch.addcmul(a, 2, b, c), torch.addcdiv(a, 2, b, c); a:clone():add(b):cmul(c:contiguous():view(240))
   a:lt(b), a:le(b), a:gt(b), a:ge(b), a:eq(b), a:ne(b), a:equal(b), a:equal(a:clone())
   a:lt(3), a:le(3), a:gt(0.5), a:ge(3), a:eq(3), a:ne(3); a:clone():maskedFill(a:gt(b), 7)
   a:sum(), a:sum(1), a:sum(2), a:narrow(2, 1, 2):prod(2); a:min(), a:max(), a:max(1); a:min(2)
   torch.cat(a, b, 1), a:repeatTensor(2, 1, 2), a[3][4], a[{-1, 2}] ]])

rows(FLOATS, [[
   torch.renorm(a, 2, 1, 1.5), torch.lshift(a, 2), torch.rshift(a, 1), torch.clshift(a, b); a:narrow(2, 1, 5):cumprod(2)
   a.new():linspace(-1, 2, 150), a.new():logspace(0, 1, 150), a.new():range(2, 40, 0.25)
   torch.addbmm(c[{{1, 3}, {1, 3}}], a:unfold(1, 3, 3):transpose(2, 3), b:unfold(1, 3, 3))
   torch.addmv(c[1], a:t(), b:t()[1])
   torch.cross(a:narrow(1, 1, 3), b:narrow(1, 4, 3)), torch.addr(c, a:t()[1], b[1])]])

rows(INTEGERS, [[
   torch.bitand(a, 6), torch.bitor(a, 6), torch.bitxor(a, 6), torch.lshift(a, 3), torch.rshift(a, 1)
   torch.cbitand(a, b), torch.cbitor(a, b), torch.cbitxor(a, b), torch.clshift(a, b), torch.crshift(a, b % 3)]])

rows(ALL, [[
   a:cumsum(1), a:cumsum(2); a:sort(1); a:sort(2, true); a:topk(4, 2, true, true); a:mode(2); a:median(1)
   a:gather(2, i), a:index(2, i[1]), a:clone():scatter(2, i, c), a:clone():scatter(2, i:narrow(2, 1, 3), 7)
   (function(x) x:indexAdd(2, i[1] / 3 + 1, c) x:indexFill(2, i[2]:sub(1, 2), 1) return x end)(a:clone())
   a[a:gt(b)], a:clone():maskedCopy(a:gt(b), c), a:gt(b):nonzero()
   a:tril(1), a:triu(-2), a:diag(3), a[1]:diag(-1), a:trace(), a.new():eye(11, 13)]])

t.test('every type converts to every other, on the card and on the way to and from it', function()
   local elements = {'Byte', 'Char', 'Short', 'Int', 'Long', 'Half', 'Float', 'Double'}
   local values = torch.DoubleTensor{0, 1, -1.5, 2.75, 127, 300, -40000, 1000.4, 0.1}
   for _, from in ipairs(elements) do
      local host = values:type('torch.' .. from .. 'Tensor')
      for _, to in ipairs(elements) do
         local want = host:type('torch.' .. to .. 'Tensor')
         t.close(host:type(cudaClass(from)):type(cudaClass(to)), want)
         t.close(host:type(cudaClass(to)), want)
         t.close(host:type(cudaClass(from)):type(want:type()), want)
      end
   end
end)

t.test('every length and alignment is written to its last element and no further', function()
   for length = 1, 9 do
      for first = 1, 4 do
         local host = torch.range(1, 16)
         local cuda = host:cuda()
         host:narrow(1, first, length):mul(2)
         cuda:narrow(1, first, length):mul(2)
         t.close(cuda, host)
      end
   end
end)

-- Batch, rows, terms and columns: around the edges of our own kernel's tiles, and past it, where cuBLAS takes over.
for _, sizes in ipairs{
   {1, 1, 1, 1}, {3, 17, 129, 33}, {1, 50, 512, 15}, {1, 257, 3, 1}, {1, 5, 513, 9}, {99, 40, 9, 40},
} do
   t.test('products of ' .. table.concat(sizes, 'x') .. ' are exact on integers, in every layout', function()
      local batch, m, k, n = unpack(sizes)
      -- Each lies among NaN, which would show a read past its edge.
      local function operand(height, width, isTransposed)
         local lines, length = isTransposed and width or height, isTransposed and height or width
         local x = torch.CudaTensor(batch, lines + 1, length + 3):fill(0 / 0)[{{}, {1, lines}, {2, length + 1}}]
         x:copy(torch.FloatTensor(x:size()):random(-9, 9))
         return isTransposed and x:transpose(2, 3) or x
      end
      for layout = 0, 7 do
         local a, b = operand(m, k, layout % 2 == 1), operand(k, n, layout % 4 > 1)
         local out = operand(m, n, layout > 3)
         local product = torch.bmm(a:double(), b:double())
         local want = out:double() * 0.5 - product * 2
         t.close(out:baddbmm(0.5, out, -2, a, b), want)
         t.close(out:fill(0 / 0):bmm(a, b), product)
         local whole = torch.CudaTensor(out:storage())
         t.equal(whole:eq(whole):sum(), out:nElement())
      end
   end)
end

for _, sizes in ipairs{{1, 300001}, {3, 70001}, {70001, 3}, {700, 900}, {5000, 40}} do
   t.test('long reductions of ' .. table.concat(sizes, 'x'), function()
      local host = torch.FloatTensor(unpack(sizes)):uniform(-50, 50):floor()
      for _, source in ipairs{'a:sum(), a:sum(1), a:sum(2), a:t():sum()', 'a:max(1)', 'a:min(2)'} do
         compare('Long', source, {host}, {host:cuda()})
      end
   end)
end

for _, sizes in ipairs{{1, 300001}, {5, 4097}, {4100, 70}, {70, 2048}, {3, 50, 67}} do
   t.test('long scans, sorts, masks and transposes of ' .. table.concat(sizes, 'x'), function()
      for _, element in ipairs{'Float', 'Double', 'Char', 'Short'} do
         local host = torch.DoubleTensor(unpack(sizes)):uniform(-120, 120):floor():type('torch.' .. element .. 'Tensor')
         for _, source in ipairs{
            'a:cumsum(1), a:cumsum(2)', 'a:sort(2)', 'a:transpose(1, 2):sort(1, true)', 'a:topk(7, 2, true, true)',
            'a[a:gt(9)], a:transpose(1, a:dim()):clone(), a:transpose(2, a:dim()):clone()',
         } do
            compare('Long', source, {host}, {host:type(cudaClass(element))})
         end
      end
   end)
end

for _, len in ipairs{9, 9000} do
   t.test(('a sort of %d puts NaN last, and keeps the order of zeros'):format(len), function()
      local host = torch.FloatTensor{0 / 0, -math.huge, 0, -1 / math.huge, 1e-42, math.huge, -3, 0, 2.5}
      host = host:repeatTensor(len / 9)
      for _, descending in ipairs{false, true} do
         local values, positions = host:cuda():sort(descending)
         t.close(positions, select(2, host:sort(descending)))
         t.equal(torch.serialize(values:float()), torch.serialize(host:index(1, positions:long())))
      end
   end)
end

for _, row in ipairs{{sizes = {5000}, dim = 1}, {sizes = {300, 7}, dim = 1}, {sizes = {3, 300, 5}, dim = 2}} do
   t.test('repeated indices are stored in order, in ' .. table.concat(row.sizes, 'x'), function()
      local source = torch.FloatTensor(unpack(row.sizes)):uniform()
      local list = torch.LongTensor(row.sizes[row.dim]):random(40)
      local positions = source:long():random(40)
      local function results(class, longs)
         local x = {}
         for i = 1, 3 do x[i] = source:narrow(row.dim, 1, 40):clone():type(class) end
         x[1]:indexAdd(row.dim, list, source:type(class))
         x[2]:indexCopy(row.dim, list, source:type(class))
         x[3]:scatter(row.dim, positions:type(longs), source:type(class))
         return torch.cat(x)
      end
      t.close(results('torch.CudaTensor', 'torch.CudaLongTensor'), results('torch.FloatTensor', 'torch.LongTensor'))
   end)
end

t.test('a bad index is an error with its value and the range, and the device stays usable', function()
   local x, bad = torch.range(1, 40):cuda(), torch.CudaLongTensor(40):fill(1)
   for _, value in ipairs{0, 41, -2 ^ 40} do
      bad[33] = value
      for _, op in ipairs{
         function() x:index(1, bad) end, function() x:clone():indexAdd(1, bad, x) end,
         function() x:clone():scatter(1, bad:sub(31, 35), 2) end,
      } do
         t.raises(function() op() cutorch.synchronize() end, ('index %.0f out of range'):format(value), '1 to 40')
         t.equal(x:sum(), 820)
      end
   end
end)

t.test('min and max give the first NaN', function()
   local x = torch.CudaTensor{{1, 0 / 0, 9, 0 / 0}, {4, 2, 2, 4}}
   t.equal(x:max() ~= x:max() and x:min() ~= x:min(), true)
   t.close(select(2, x:max(2)), {{2}, {1}})
   t.close(select(2, x:min(2)), {{2}, {2}})
   t.close(select(2, x:t():contiguous():max(1)), {{2, 1}})
end)

t.test('an operand that overlaps the result is read as it was', function()
   local x = torch.range(1, 5000):cuda()
   x:sub(2, -1):copy(x:sub(1, -2))
   t.close(x:sub(2, -1), torch.range(1, 4999))
end)

t.test('integer division by zero gives zero', function()
   t.close(torch.CudaLongTensor{7, -7}:div(0), {0, 0})
end)
