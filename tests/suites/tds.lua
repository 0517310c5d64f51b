--- The tds package: containers against a model of tables, their files, and their sharing between threads.
-- TORCH7_T7_DATA names a folder of files that other projects saved.
local t = ...
local between = require('lib.naive').between
local tds = require 'tds'
local threads = require 'threads'

local function run(code) return t.shell(('timeout 100 %s -e %s'):format(t.interpreter(), t.quote(code))) end

local function withoutTds(code) return run("require 'torch' " .. code .. ' assert(not package.loaded.tds)') end

local function same(got, want)
   assert(got == want or torch.isequal(got, want), ('expected %s, got %s'):format(tostring(want), tostring(got)))
end

-- Values of every kind, with strings on both sides of each length at which their handling changes.
local function samples()
   local list = {true, false, 0, -1.5, 2^53, math.huge, '1', 'a\0b', 'new', '__index', torch.ones(2),
      torch.IntStorage(1), tds.Hash(), tds.Vec(), tds.AtomicCounter()}
   for _, length in ipairs{0, 14, 15, 1024, 1025} do list[#list + 1] = ('x'):rep(length) end
   for i = 1, 40 do list[#list + 1] = i end
   return list
end

local function pick(list) return list[between(1, #list)] end

t.test('a hash agrees with a table through random changes, and keeps the order of insertion', function()
   local values, hash, model, order = samples(), tds.Hash(), {}, {}
   for _ = 1, 5000 do
      local key, value = pick(values), pick(values)
      if between(1, 2) == 1 then value = nil end
      for i = #order, 1, -1 do
         if value == nil and rawequal(order[i], key) then table.remove(order, i) end
      end
      if value ~= nil and model[key] == nil then order[#order + 1] = key end
      hash[key], model[key] = value, value
      key = pick(values)
      same(hash[key], model[key])
      t.equal(#hash, #order)
      local position = 0
      for each, item in pairs(hash) do
         position = position + 1
         same(each, order[position])
         same(item, model[order[position]])
      end
      t.equal(position, #order)
   end
end)

t.test('a vector agrees with a list through random changes', function()
   local values, vec, model = samples(), tds.Vec(), {} -- the model holds {value}, so that nil takes a place
   local function resize(size)
      for i = 1, math.max(size, #model) do model[i] = i <= size and (model[i] or {}) or nil end
   end
   local changes = {
      function(at, value) vec[at + 2] = value; resize(math.max(#model, at + 2)); model[at + 2] = {value} end,
      function(_, value) vec:insert(value); model[#model + 1] = {value} end,
      function(at, value) vec:insert(at, value); table.insert(model, at, {value}) end,
      function(at) same(vec:remove(at), (model[at] and table.remove(model, at) or {})[1]) end,
      function() same(vec:remove(), (table.remove(model) or {})[1]) end,
      function(at) vec:resize(at + 1); resize(at + 1) end,
   }
   for _ = 1, 5000 do
      pick(changes)(between(1, #model + 1), values[between(0, #values)])
      t.equal(#vec, #model)
      t.equal(vec[#vec + 1], nil)
      local seen = 0
      for position, value in pick{pairs, ipairs}(vec) do
         seen = seen + 1
         t.equal(position, seen)
         same(value, model[seen][1])
         same(vec[seen], value)
      end
      t.equal(seen, #model)
   end
end)

t.test('a loop may change or remove any entry', function()
   local hash, visits = tds.Hash(), 0
   for i = 1, 1000 do hash[i] = i end
   for key in pairs(hash) do
      visits = visits + 1
      hash[key], hash[key + 1] = key % 4 == 1 and 'changed' or nil, nil
   end
   t.equal(visits, 500)
   t.equal(#hash, 250)
end)

t.test('keys compare as in a table', function()
   local hash, x = tds.Hash{[0] = 'zero', [1] = 'number', ['1'] = 'string'}, torch.ones(1)
   hash[x] = 'tensor'
   t.equal(table.concat({hash[-1 / math.huge], hash[1], hash['1'], hash[x]}, ' '), 'zero number string tensor')
   t.equal(hash[x:clone()], nil)
   t.equal(hash[0 / 0], nil)
   t.equal(hash[nil], nil)
end)

t.test('a tensor is held, not copied, and outlives its handle', function()
   local vec, x = tds.Vec(), torch.zeros(2)
   vec[1], vec[2] = x, torch.FloatTensor{7}
   x:resize(3):fill(1)
   collectgarbage()
   t.close(vec[1], {1, 1, 1})
   t.equal(vec[2]:type(), 'torch.FloatTensor')
   t.close(vec[2], {7})
end)

t.test('constructors convert tables, at any depth', function()
   local hash = tds.Hash{list = {1, {name = 'a'}}, empty = {}}
   t.equal(torch.type(hash.list) .. torch.type(hash.list[2]) .. torch.type(hash.empty), 'tds.Vectds.Hashtds.Vec')
   t.equal(hash.list[2].name, 'a')
   t.equal(tds.Vec(4, nil, 'z'):concat(' '), '4 nil z')
   t.equal(tds.vec({4}, {5})[2][1], 5)
   t.equal(#tds.Vec(9) + #tds.vec{[3] = 1} + #tds.hash{1, 2}, 6)
   assert(torch.isTypeOf(hash, 'tds.Hash') and torch.isTypeOf(hash, tds.Hash) and hash.list == hash.list)
end)

t.test('what cannot be done is an error, which changes nothing', function()
   local hash, vec, loop = tds.Hash{a = 1}, tds.Vec(1), {}
   loop[1] = loop
   for _, row in ipairs{
      {function() hash.a = {} end, 'unsupported key/value type <table>'},
      {function() hash[print] = 1 end, '<function>'},
      {function() vec[1] = torch.MemoryFile() end, '<torch.MemoryFile>'},
      {function() hash[nil] = 1 end, 'hash index is nil'},
      {function() hash[0 / 0] = 1 end, 'hash index is NaN'},
      {function() vec[0] = 1 end, 'positive number expected'},
      {function() vec.a = 1 end, 'positive number expected'},
      {function() return vec[-1] end, 'positive number expected'},
      {function() return vec.missing end, 'method name: missing'},
      {function() vec:insert(3, 1) end, 'from 1 to 2'},
      {function() vec:insert() end, 'expected [position,] value'},
      {function() vec:resize(-1) end, 'expected a count'},
      {function() vec:resize(2^50) end, 'out of memory'},
      {function() vec[math.huge] = 1 end, 'out of memory'},
      {function() vec:sort() end, 'expected a Lua or C function'},
      {function() vec.insert(hash, 1) end, 'expected a tds.Vec'},
      {function() tds.Vec{a = 1} end, 'number keys'},
      {function() tds.Hash(1) end, 'table or nothing'},
      {function() tds.Vec(loop) end, 'contains itself'},
   } do
      t.raises(row[1], row[2])
   end
   t.equal(#hash + hash.a + #vec + vec[1], 4)
end)

t.test('sort orders any length, with ties as Torch7 left them', function()
   for size = 0, 40 do
      local vec, list = tds.Vec(), {}
      for i = 1, size do
         list[i] = between(1, 5) * 100 + i
         vec[i] = list[i]
      end
      local function rank(x) return math.floor(x / 100) end
      vec:sort(function(a, b) return rank(a) < rank(b) end)
      table.sort(list, function(a, b) return rank(a) < rank(b) or rank(a) == rank(b) and a > b end)
      t.equal(vec:concat(' '), table.concat(list, ' '))
   end
end)

t.test('a comparison that fails loses no item', function()
   local vec, calls = tds.Vec(torch.randperm(50):totable()), 0
   t.raises(function()
      vec:sort(function(a, b)
         calls = calls + 1
         return calls < 100 and a < b or calls >= 100 and error('enough')
      end)
   end, 'enough')
   vec:sort(function(a, b) return a < b end)
   for i = 1, 50 do t.equal(vec[i], i) end
end)

t.test('concat takes a separator and a range', function()
   local vec = tds.Vec('', 'a\0', 2, true)
   t.equal(vec:concat(), 'a\0002true')
   t.equal(vec:concat(', '), ', a\0, 2, true')
   t.equal(vec:concatstorage('-', 3, 4):string(), '2-true')
   t.equal(tds.Vec():concat('-'), '')
end)

t.test('containers print their first entries, and a cycle ends', function()
   local hash = tds.Hash()
   for _, entry in ipairs{{'long', 'a\nb'}, {1, tds.Vec(nil, 5)}, {'self', hash}} do hash[entry[1]] = entry[2] end
   t.equal(tostring(hash), table.concat({'tds.Hash[3]{', 'long : a', '       b', '1    : tds.Vec[2]{',
      '           1 : nil', '           2 : 5', '       }', 'self : tds.Hash[3]{...}', '}'}, '\n'))
   hash.self = nil
   t.contains(tostring(tds.Vec(torch.range(1, 21):long():totable())), '20 : 20\n...\n}')
end)

t.test('a counter starts at 0, and inc gives the value from before', function()
   local counter = tds.AtomicCounter()
   t.equal(counter:inc(), 0)
   counter:set(2^40)
   t.equal(counter:inc(), 2^40)
   t.equal(tostring(counter), 'tds.AtomicCounter=1099511627777')
end)

t.test('a chain of a million containers is freed without overflowing the stack', function()
   t.equal(run([[
      local tds, chain = require 'tds', nil
      for _ = 1, 1e6 do local link = tds.Vec() link[1], chain = chain, link end
      chain = nil collectgarbage() io.write('freed')
   ]]), 'freed')
end)

t.test('entries stay off the Lua heap, and dropped containers are collected', function()
   local output = run([[
      local tds, before = require 'tds', collectgarbage('count')
      local hash = tds.Hash()
      for i = 1, 1e5 do hash['key' .. i] = 'value' .. i end
      collectgarbage()
      assert(collectgarbage('count') < before + 2000)
      for _ = 1, 60 do tds.Vec():resize(1e6) end
      io.write(io.open('/proc/self/status'):read('*a'):match('VmHWM:%s*(%d+)'))
   ]])
   assert((tonumber(output) or error(output)) < 500e3, output .. ' kB')
end)

t.test('C types and C comparisons can be added', function()
   if not jit then t.skip('this Lua has no FFI') end
   local elem, ffi = require 'tds.elem', require 'ffi'
   ffi.cdef 'char *strdup(const char*); void free(void*);'
   local Word = torch.class('tdstest.Word', {})
   elem.addctype('tdstest.Word', ffi.C.free, function(word) return ffi.C.strdup(word.text), ffi.C.free end,
      function(pointer) return setmetatable({text = ffi.string(pointer)}, Word) end)
   local vec = tds.Vec()
   vec[1] = setmetatable({text = 'kept in C'}, Word)
   collectgarbage()
   t.equal(vec[1].text .. '; ' .. vec:remove().text, 'kept in C; kept in C')

   vec = tds.Vec(torch.randperm(300):totable())
   local descending = ffi.cast('int (*)(const tds_elem*, const tds_elem*)', function(a, b)
      return b.value.num - a.value.num
   end)
   vec:sort(descending)
   descending:free()
   for i = 1, 300 do t.equal(vec[i], 301 - i) end
end)

-- Files ---------------------------------------------------------------------------------------------------------------

local function nest()
   local weight, hash, counter = torch.Tensor{1, 2}, tds.Hash(), tds.AtomicCounter()
   counter:set(3)
   hash.weight, hash.list, hash[false], hash.counter = weight, tds.Vec('a', nil, weight), 0.5, counter
   hash.again = hash.list
   hash.list:resize(4)
   return hash
end

for _, format in ipairs{'binary', 'ascii'} do
   t.test('containers come back from ' .. format .. ' with their order, nils and sharing', function()
      local bytes = torch.serialize(nest(), format)
      local hash = torch.deserialize(bytes)
      t.equal(#hash.list + hash[false] + hash.counter:get(), 7.5)
      same(hash.list[3], hash.weight)
      same(hash.again, hash.list)
      t.equal(torch.serialize(hash, format), bytes)
   end)

   t.test('a cut ' .. format .. ' file is an error, and a damaged one an error or a value', function()
      local bytes = torch.serialize(nest(), format)
      for length = 0, #bytes - 1 do t.raises(function() torch.deserialize(bytes:sub(1, length)) end) end
      for _ = 1, 3000 do
         local at = between(1, #bytes)
         local damaged = bytes:sub(1, at - 1) .. string.char(pick{0, 1, 255, between(0, 255)}) .. bytes:sub(at + 1)
         local loaded, result = pcall(torch.loadData, t.writeFile(t.temporary('damaged.t7'), damaged))
         assert(loaded or result:find('damaged.t7', 1, true) and not result:find('internal error'), result)
      end
   end)
end

t.test("the format is Torch7's, and its oldest name for a hash loads", function()
   t.equal(torch.serialize(tds.Hash{k = 2}, 'ascii'), '4\n1\n3\nV 0\n8\ntds.Hash\n1\n2\n1\nk\n1\n2\n')
   t.equal(torch.serialize(tds.Vec(nil, true), 'ascii'), '4\n1\n3\nV 0\n7\ntds.Vec\n2\n0\n5\n1\n')
   local old = torch.deserialize('4\n1\n3\nV 0\n8\ntds_hash\n1\n2\n1\nk\n1\n2\n')
   t.equal(torch.type(old) .. old.k, 'tds.Hash2')
end)

t.test('files that Torch7 saved load, and are written again byte for byte', function()
   local folder = os.getenv('TORCH7_T7_DATA') or t.skip('TORCH7_T7_DATA is not set')
   for name, check in pairs{hash = function(x) return x[10] == 11 end, vec = function(x) return x[2] == 456 end} do
      local path = ('%s/python-torchfile/tds_%s.t7'):format(folder, name)
      assert(check(torch.load(path)))
      t.equal(torch.serialize(torch.load(path)), t.readFile(path))
   end
end)

t.test('torch.load brings tds in; loadData and the inspector do without it', function()
   local path = t.temporary('nest.t7')
   torch.save(path, nest())
   t.equal(run(("require 'torch' io.write(torch.type(torch.load(%q).list))"):format(path)), 'tds.Vec')
   t.equal(withoutTds(([[
      local data = torch.loadData(%q)
      io.write(data.__typename, ' ', data.list[1], ' ', data.counter.value, ' ', data.list[3]:size(1))
   ]]):format(path)), 'tds.Hash a 3 2')
   local outline = withoutTds(("require 'torch.checkpoint.inspect'(%q)"):format(path))
   t.contains(outline, 'nest.t7: tds.Hash false=0.5\n')
   t.contains(outline, "again: tds.Vec 1='a'\n")
   t.contains(outline, 'weight: torch.DoubleTensor 2\n')
end)

-- Threads -------------------------------------------------------------------------------------------------------------

local function inThreads(serializer, count, job)
   threads.serialization('threads.' .. serializer)
   local pool = threads(count)
   for number = 1, count do pool:addjob(job, nil, number) end
   pool:terminate()
end

t.test('threads that never required tds share containers, and lose no update', function()
   local counter, hash, vec = tds.AtomicCounter(), tds.Hash(), tds.Vec()
   inThreads('sharedserialize', 4, function(number)
      for _ = 1, 20000 do
         hash[counter:inc()] = 'from thread ' .. number
         vec:insert(number)
      end
   end)
   t.equal(counter:get(), 80000)
   t.equal(#hash, 80000)
   local sum = 0
   for _, number in ipairs(vec) do sum = sum + number end
   t.equal(sum, 200000)
end)

t.test('the copying serialiser copies them', function()
   local hash = tds.Hash{a = 1}
   inThreads('serialize', 1, function() hash.a = hash.a + 1 end)
   t.equal(hash.a, 1)
end)

t.test('threads that change, read, sort and save the same containers see only whole values', function()
   local hash, vec = tds.Hash(), tds.Vec()
   inThreads('sharedserialize', 4, function(number)
      torch.manualSeed(number)
      local function check(value)
         assert(value == nil or torch.isTensor(value) and value:sum() == 3 or #value % 100 == 0)
      end
      for step = 1, 20000 do
         local key, kind = torch.random(50), torch.random(4)
         local value = ({('x'):rep(100 * key), torch.ones(3), require('tds').Vec()})[kind]
         hash['key number ' .. key], vec[key] = value, value
         check(hash['key number ' .. torch.random(50)])
         check(vec:remove(torch.random(50)))
         if step % 200 == 0 then
            for _, item in pairs(hash) do check(item) end
            vec:sort(function(a, b) return type(a) < type(b) end)
            vec:resize(key)
            local saved, bytes = pcall(torch.serialize, hash)
            assert(saved and torch.deserialize(bytes) or bytes:find('changed its size'), bytes)
         end
      end
   end)
   assert(#hash <= 50)
end)

t.test('a thread without cutorch takes a Cuda tensor out of a container', function()
   require 'cutorch'
   local vec = tds.Vec(torch.CudaTensor{1, 2})
   inThreads('sharedserialize', 1, function() vec[2] = vec[1]:sum() end)
   t.equal(vec[2], 3)
end)
