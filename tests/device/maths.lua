--- Tensor maths on the Cuda types against the CPU, for each op, element type and layout.
local t = ...
require 'cutorch'

local FLOATS = {'Float', 'Double'}
local NUMBERS = {'Float', 'Double', 'Byte', 'Long'}

local function cudaClass(element) return 'torch.Cuda' .. element:gsub('Float', '') .. 'Tensor' end

-- Each makes a 12x20 tensor from a function that gives contiguous ones.
local LAYOUTS = {
   function(new) return new(12, 20) end,
   function(new) return new(20, 12):t() end,
   function(new) return new(14, 23)[{{2, 13}, {3, 22}}] end,
   function(new) return new(12, 1):expand(12, 20) end,
}

-- The same random operand on both sides.
local function twins(element, layout)
   local host
   local onHost = layout(function(...)
      local values = torch.DoubleTensor(...):uniform(0.1, 0.9)
      host = (element:match('Float') or element == 'Double') and values or values * 12
      host = host:type('torch.' .. element .. 'Tensor')
      return host
   end)
   return onHost, layout(function() return host:type(cudaClass(element)) end)
end

local function compare(element, source, host, cuda)
   local op = assert(loadstring('local a, b, c = ... return ' .. source))
   local want, got = {op(unpack(host))}, {op(unpack(cuda))}
   t.equal(#got, #want)
   for i, expected in ipairs(want) do
      if type(expected) == 'boolean' then
         t.equal(got[i], expected)
      else
         local scale = torch.isTensor(expected) and expected:double():norm(math.huge) or math.abs(expected)
         t.close(got[i], expected, (({Float = 1e-6, Double = 1e-14})[element] or 0) * (1 + scale))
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

for _, sizes in ipairs{{1, 300001}, {3, 70001}, {70001, 3}, {700, 900}, {5000, 40}} do
   t.test('long reductions of ' .. table.concat(sizes, 'x'), function()
      local host = torch.FloatTensor(unpack(sizes)):uniform(-50, 50):floor()
      for _, source in ipairs{'a:sum(), a:sum(1), a:sum(2), a:t():sum()', 'a:max(1)', 'a:min(2)'} do
         compare('Long', source, {host}, {host:cuda()})
      end
   end)
end

t.test('min and max give the first NaN', function()
   local x = torch.CudaTensor{{1, 0 / 0, 9, 0 / 0}, {4, 2, 2, 4}}
   t.equal(x:max() ~= x:max() and x:min() ~= x:min(), true)
   t.close(select(2, x:max(2)), {{2}, {1}})
   t.close(select(2, x:min(2)), {{2}, {2}})
end)

t.test('an operand that overlaps the result is read as it was', function()
   local x = torch.range(1, 5000):cuda()
   x:sub(2, -1):copy(x:sub(1, -2))
   t.close(x:sub(2, -1), torch.range(1, 4999))
end)

t.test('integer division by zero gives zero', function()
   t.close(torch.CudaLongTensor{7, -7}:div(0), {0, 0})
end)
