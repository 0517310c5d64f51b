--- Nothing that a script does to tensors, without raw pointers, crashes or hangs the process or trips an assertion.
local t = ...
local between = require('lib.naive').between

local function huge(...) return torch.ones(1):view(torch.LongStorage(select('#', ...)):fill(1)):expand(...) end

local function shrunk()
   local x = torch.ones(4, 4)
   x:storage():resize(3)
   return x
end

local function doubling(levels)
   local nest = {1}
   for _ = 1, levels do nest = {nest, nest} end
   return nest
end

local REFUSED = {
   ['a storage that has'] = [[
      shrunk():sum()  shrunk():fill(1)  shrunk()[4][4]  shrunk():clone()  shrunk():sort()  shrunk():apply(print)
      torch.mm(shrunk(),shrunk())  torch.inverse(shrunk())  tostring(shrunk())  torch.ones(16):copy(shrunk())
   ]],
   ['too large'] = [[
      torch.Tensor(2^40,2^40)  torch.Tensor(2^62)  torch.Tensor(1/0)  huge(2^40,2^40)  torch.Tensor():resize(2^32,2^32)
      torch.Tensor(S{3,3},S{2^62,1})  torch.Tensor(torch.Storage(1),2^62,S{1})  torch.range(1,1/0)  torch.eye(2^33)
      torch.ones(2):repeatTensor(2^62)  torch.ones(2):diag(2^40)  torch.Tensor(doubling(60))  torch.ones(2):histc(2^63)
      huge(2^50):sum()  huge(2^50):fill(1)  huge(2^25,2^25):max(1)  huge(2^50):apply(print)  huge(2^50):mul(2)
      huge(2^30):totable()  huge(2^50):norm()  huge(2^50):split(1)
   ]],
   ['out of memory'] = [[
      torch.Tensor(2^50)  huge(2^50):clone()  huge(2^50):sort()  huge(2^50):nonzero()  torch.range(1,2^50)
      torch.mm(huge(2^25,1),huge(1,2^25))  torch.svd(torch.ones(2^22,1),'A')  torch.inverse(huge(2^24,2^24))
      torch.ones(2):histc(2^50)  torch.linspace(0,1,2^50)  torch.randperm(2^50)  huge(2^25,2^25):tril()
   ]],
   ['dimensions'] = 'torch.Tensor(S(10^5):fill(1))  torch.ones(1):view(S(10^5):fill(1))',
   ['out of range'] = [[
      torch.ones(2):index(1,L{3})  torch.ones(2):indexFill(1,L{0},1)  torch.ones(2):gather(1,L{-2^63})
      torch.ones(2):narrow(1,2^63,2^63)  torch.ones(2)[2^63]  torch.ones(2)[0/0]  torch.ones(2):topk(3)
   ]],
}
local helpers = {huge = huge, shrunk = shrunk, doubling = doubling, S = torch.LongStorage, L = torch.LongTensor}
setmetatable(helpers, {__index = _G})
for says, calls in pairs(REFUSED) do
   for call in calls:gmatch('%S+') do
      t.test(call, function() t.raises(setfenv(assert(loadstring('return ' .. call)), helpers), says) end)
   end
end

t.test('a tensor that two handles share is both result and operand', function()
   local x = torch.Tensor{1, 2}
   x:retain()
   local twin = torch.pushudata(torch.pointer(x), x:type())
   t.close(twin:cat(x, twin):add(x), {2, 4, 2, 4})
   t.equal(x:size(1), 4)
end)

t.test('a bad index leaves the tensor as it was', function()
   local x = torch.zeros(3)
   t.raises(function() x:indexFill(1, torch.LongTensor{1, 4}, 7) end, 'index 4 out of range, expected 1 to 3')
   t.close(x, {0, 0, 0})
end)

t.test('integer division by zero gives zero, and the least integer over -1 wraps', function()
   for class, least in pairs{CharTensor = -2^7, ShortTensor = -2^15, IntTensor = -2^31, LongTensor = -2^63} do
      local x = torch[class]{least, 5}
      for _, name in ipairs{'div', 'fmod', 'remainder'} do
         t.close(torch[name](x, 0), {0, 0})
         t.close(torch['c' .. name](x, x.new{0, 0}), {0, 0})
      end
      t.close(x / -1, {least, -5})
      t.close(x % -1, {0, 0})
   end
end)

t.test('a shift by too much gives zero', function()
   for _, count in ipairs{-1, 8, 256, 2^70} do
      t.close(torch.ByteTensor{255}:lshift(count), {0})
      t.close(torch.ByteTensor{255}:rshift(count), {0})
   end
end)

for name, disturb in pairs{
   grows = function(x) x:resize(2^20) end,
   ['empties the storage of'] = function(x) x:storage():resize(0) end,
   detaches = function(x) x:set() end,
} do
   t.test('a function that ' .. name .. ' its tensor inside apply', function()
      if not jit then t.skip('without an FFI, apply goes through the storage, which checks each access') end
      for _, x in ipairs{torch.ones(300, 300), torch.ones(300, 300):t()} do
         local sum = 0
         x:map(x, function(_, value)
            if sum == 0 then
               disturb(x)
               collectgarbage()
               torch.zeros(300, 300)
            end
            sum = sum + value
            return 2
         end)
         t.equal(sum, 300 * 300)
      end
   end)
end

t.test('an error inside apply passes through, and keeps what was stored', function()
   local x, problem = torch.range(1, 3), {}
   t.equal(select(2, pcall(x.apply, x, function(value) return value == 2 and error(problem) or 0 end)), problem)
   t.close(x, {0, 2, 3})
   t.raises(function() x:apply(function() return {} end) end, 'should return a number or nil')
end)

t.test('apply stores a number that is out of range as fill does', function()
   for _, class in ipairs{'ByteTensor', 'CharTensor', 'ShortTensor', 'IntTensor', 'LongTensor'} do
      for _, value in ipairs{-1.5, 256, 70001, 2^31 + 3, -2^40 - 1, 2^63, 1 / 0, 0 / 0} do
         assert(torch[class](1):apply(function() return value end):equal(torch[class](1):fill(value)), class .. value)
      end
   end
end)

-- Arguments that are wrong in every way that is cheap to be wrong in. A size is either tiny or impossible.
local NUMBERS = {0, 1, 1, 1, 2, 2, 3, -1, 0.5, 2^53, 2^63, -2^63, 2^64, 1 / 0, 0 / 0}
local WORDS = {true, false, 'U', 'L', 'V', 'F', 'T', 'A', {}, {1, {2}}, {{}, 2}}
local TENSORS = {
   function(new) return new() end,
   function(new) return new{1} end,
   function(new) return new{1, 2, 3} end,
   function(new) return new{{1, 2, 3}} end,
   function(new) return new{{4, 1, 2}, {1, 0 / 0, 1}, {2, 1, 1 / 0}} end,
   function(new) return new{{4, 1, 2}, {1, 5, 1}, {2, 1, 3}}:t() end,
   function(new) return new(3, 2):zero() end,
   function(new) return new(3, 3, 3):fill(1) end,
   function(new) return new{{2}}:expand(3, 3) end,
   function(new) return new{{1}}:expand(2^25, 2^25) end,
   function(new) return new{1, 2, 1, 2, 1}:unfold(1, 3, 1) end,
   function(new) return new{1, 2}:unfold(1, 1, 2^63) end,
   function(new)
      local x = new(3, 3)
      x:storage():resize(2)
      return x
   end,
}

local function anyOf(choices) return choices[between(1, #choices)] end

local function anyArgument(class, earlier)
   local kind = between(1, 20)
   if kind <= 7 then return anyOf(TENSORS)(class) end
   if kind <= 9 then return anyOf(TENSORS)(anyOf{torch.LongTensor, torch.LongTensor, torch.ByteTensor}) end
   if kind <= 11 then return earlier end
   if kind <= 18 then return anyOf(NUMBERS) end
   return kind == 19 and anyOf(WORDS) or torch.LongStorage{anyOf(NUMBERS), anyOf(NUMBERS)}
end

t.test('every native method and solver survives random arguments', function()
   local SOLVERS = 'gesv gels trtrs inverse potrf potrs potri pstrf symeig eig svd qr geqrf orgqr ormqr'
   local names = {}
   for name in SOLVERS:gmatch('%S+') do names[#names + 1] = name end
   for name, method in pairs(torch.getmetatable('torch.DoubleTensor')) do
      if type(method) == 'function' and debug.getinfo(method, 'S').what == 'C' then names[#names + 1] = name end
   end
   table.sort(names)
   for _, name in ipairs(names) do
      for _ = 1, tonumber(os.getenv('TORCH_FUZZ_ROUNDS')) or 400 do
         local class = anyOf{torch.DoubleTensor, torch.FloatTensor, torch.LongTensor, torch.ByteTensor}
         local arguments = {anyOf(TENSORS)(class)}
         for i = 2, between(1, 5) do arguments[i] = anyArgument(class, anyOf(arguments)) end
         local finished, problem = pcall(class[name] or torch[name] or class.dim, unpack(arguments))
         assert(finished or not problem:find('internal error', 1, true), problem)
      end
   end
end)
