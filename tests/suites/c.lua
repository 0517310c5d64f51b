--- The structs that C sees, its errors, and luaT. tests/device/c.lua has the functions of TH and THC.
local t = ...
local c = require 'lib.c'(t)

local library = c.build('probe')
local probe = assert(package.loadlib(library, 'luaopen_probe'))()
local ffi = jit and require 'ffi'
local linked = ffi and ffi.load(library)

local function floats(values) return torch.FloatTensor(values) end

local function collect()
   for _ = 1, 3 do collectgarbage() end
end

local function tensorBytes()
   if jit then jit.flush() end -- traces may hold tensors of earlier tests, and let them go at any time
   collect()
   return (require('torch7rs.system').tensorBytes(false))
end

local function withFfi(name, body)
   t.test(name, function() return ffi and body() or not ffi and t.skip('there is no FFI') end)
end

if ffi then
   ffi.cdef [[
      void probe_check(THFloatTensor *, int);
      void THFloatStorage_free(THFloatStorage *);
      THFloatTensor *THFloatTensor_newWithSize1d(long);
      void THFloatTensor_free(THFloatTensor *);
   ]]
end

t.test('the loops pair tensors of any strides by element count', function()
   local a, b = torch.range(1, 48):float():view(2, 4, 6):narrow(3, 2, 3), torch.range(1, 24):float():view(6, 4):t()
   for _, r in ipairs{floats(24), floats(48):view(24, 2):select(2, 1), floats(24):view(2, 1, 12):transpose(1, 3)} do
      local expected = (a * 10):add(b)
      t.equal(probe.apply(r, a, b), expected:sum())
      t.close(r:reshape(2, 4, 3), expected)
   end
   t.equal(probe.apply(floats(), floats(), floats()), 0)
   t.raises(function() probe.apply(floats(23), a, b) end, 'inconsistent tensor size', '[23]', '[2 x 4 x 3]')
   t.equal(probe.search(floats{{1, 2}, {-1, 3}, {4, 5}}:t()), 1)
end)

t.test('the loops over lines follow a dimension', function()
   local a, b = torch.range(1, 24):float():view(2, 3, 4), torch.range(1, 24):float():view(4, 3, 2):transpose(1, 3)
   for dim = 1, 3 do
      local expected = torch.cmul(a, b):sum(dim) * 2 + a:narrow(dim, 1, 1)
      local r = expected:clone():zero()
      probe.lines(r, a, b, dim)
      t.close(r, expected)
   end
   t.raises(function() probe.lines(a, a, b, 4) end, 'invalid dimension')
   t.raises(function() probe.lines(floats(2), a, b, 1) end, 'inconsistent tensor size')
end)

t.test('what C writes to a struct is seen by Lua, and the reverse', function()
   t.close(probe.repeated(floats{1, 2}, 3), {{2, 2}, {2, 2}, {2, 2}})
   local x = floats{1}
   probe.keep(x)
   x.new(x):resize(5000)
   x:resize(4000)[4000] = 6
   x = nil -- luacheck: ignore 311
   collect()
   t.equal(probe.keep(), 6)
end)

t.test('an error in C is a string, in a coroutine too, and leaks nothing', function()
   local x, before = floats{1, 2}, tensorBytes()
   for number, phrase in ipairs{
      '100% wrong at ', 'bad argument #3 (expected nine', "Assertion `x->nDimension == 9' failed",
      'THFloatTensor_addmm: expected a 2D', 'index 99 is out of range', 'cannot select on a vector', 'got NULL',
      'THDoubleTensor_zero: invalid arguments', 'out of memory', 'invalid memory size', 'handled: on purpose',
      'handled 2: on purpose', 'dimension 2 out of range of 1D tensor',
   } do
      local function fail() probe.fail(x, number) end
      t.raises(fail, phrase)
      t.contains(select(2, coroutine.resume(coroutine.create(fail))), phrase)
   end
   t.raises(function() probe.fail(x:double(), 1) end, 'torch.FloatTensor expected, got torch.DoubleTensor')
   t.equal(tensorBytes(), before)
end)

withFfi('so is one under the FFI, from a loop that has been compiled', function()
   local x = floats{1}
   local function run(pointer)
      for i = 1, 1000 do linked.probe_check(pointer or x:cdata(), i == 1000 and 1 or 0) end
   end
   for _ = 1, 3 do
      t.raises(run, 'with 1 dimensions')
      t.raises(function() run(x:cdata()) end, 'with 1 dimensions')
      t.contains(select(2, coroutine.resume(coroutine.create(run))), 'with 1 dimensions')
   end
end)

t.test("a storage uses C's allocator, and frees only what it owns", function()
   local storage = probe.counted():fill(3)
   t.equal(storage:resize(5000)[2], 3)
   t.equal(probe.live(), 1)
   t.raises(function() storage:resize(1e6) end, 'out of memory')
   local owner, borrower = probe.adopted()
   t.close({owner:resize(900)[2], borrower[2]}, {8, 8})
   t.raises(function() borrower:resize(3) end, 'not resizable')
   storage, owner, borrower = nil, nil, nil -- luacheck: ignore 311
   collect()
   t.equal(probe.live(), 0)
end)

t.test('fields are checked, and left on the stack', function()
   local object = {number = 0.5, int = 2, flag = true, text = 'abc', table = {}, output = floats{10}}
   local output, sum = probe.fields(object)
   assert(rawequal(output, object.output))
   t.equal(sum, 17.5)
   object.output = torch.DoubleTensor()
   t.raises(function() probe.fields(object) end, 'field output is not a torch.FloatTensor')
   object.int = nil
   t.raises(function() probe.fields(object) end, 'field int does not exist')
end)

t.test('C defines a class, whose objects hold a pointer', function()
   local counter, x = probe.Counter(), floats{1}
   t.close({counter:step(), counter:step(), probe.live()}, {1, 2, 1})
   for object, class in pairs{[counter] = 'probe.Counter', [x] = 'torch.FloatTensor'} do
      local name, address = probe.inspect(object)
      t.equal(name .. (address - torch.pointer(object) == 0 and ' there' or ''), class .. ' there')
   end
   t.raises(function() counter.step(x) end, 'probe.Counter expected, got torch.FloatTensor')
   counter = nil -- luacheck: ignore 311
   collect()
   t.equal(probe.live(), 0)
end)

withFfi('cdata and torch.pointer are the structs, which follow their objects', function()
   local x = torch.range(1, 12):float():view(3, 4):narrow(2, 2, 2)
   local struct = x:cdata()
   assert(ffi.istype('THFloatTensor*', struct) and struct == ffi.cast('void*', torch.pointer(x)))
   assert(struct.storage == x:storage():cdata() and struct.storage.data + struct.storageOffset == x:data())
   t.close({struct.nDimension, tonumber(struct.size[1]), tonumber(struct.stride[0])}, {2, 2, 4})
   t.equal(struct.storage.data[5], 6)
   x:resize(torch.LongStorage(12):fill(2))
   t.close({struct.nDimension, tonumber(struct.stride[0]), tonumber(struct.storage.size)}, {12, 2048, 4097})
   struct.nDimension, struct.stride[0] = 1, 2
   t.close(x, {2, 4})
   t.equal(x[2], 4)

   ffi.cdef 'typedef struct { double n; } probe_box;'
   local boxes = ffi.new('probe_box[1]')
   t.equal(torch.pointer(ffi.cast('probe_box&', boxes)), tonumber(ffi.cast('intptr_t', boxes)))
end)

withFfi('a struct that was left inconsistent is an error until it is mended', function()
   local other = torch.DoubleStorage(9)
   for phrase, spoil in pairs{
      ['nDimension is -1'] = function(struct) struct.nDimension = -1 end,
      ['nDimension is 99'] = function(struct) struct.nDimension = 99 end,
      ['size is [-2]'] = function(struct) struct.size[0] = -2 end,
      ['stride is [-1]'] = function(struct) struct.stride[0] = -1 end,
      ['storageOffset is -1'] = function(struct) struct.storageOffset = -1 end,
      ['reaches element 50 of a storage that has 2'] = function(struct) struct.size[0] = 50 end,
      ['storage is NULL'] = function(struct) struct.storage = nil end,
      ['storage is 0x8,'] = function(struct) struct.storage = ffi.cast('void*', 8) end,
      ['storage is a torch.DoubleStorage'] = function(struct) struct.storage = ffi.cast('void*', other:cdata()) end,
      ['changed data or size'] = function(struct) struct.storage.size = 50 end,
   } do
      local x = floats{1, 2}
      local struct, storage = x:cdata(), x:storage():cdata()
      spoil(struct)
      for _, use in ipairs{x.sum, probe.search, function() return x[1] end, function() return torch.cat{x, x} end} do
         t.raises(function() use(x) end, 'inconsistent', phrase)
      end
      struct.nDimension, struct.size[0], struct.stride[0], struct.storageOffset, struct.storage = 1, 2, 1, 0, storage
      storage.size = 2
      t.equal(x:sum(), 3)
   end
end)

withFfi('a storage passes from one tensor to another by its address, whichever is noticed first', function()
   local before = tensorBytes()
   for _, collectsEarly in ipairs{true, false} do
      local got = floats(3)
      for round = 1, 3 do
         local sent = floats{round, 2, 3}
         local address = torch.pointer(sent:storage())
         sent:cdata().storage = nil
         sent = nil -- luacheck: ignore 311
         if collectsEarly then collect() end
         ffi.C.THFloatStorage_free(ffi.cast('THFloatStorage*', torch.pointer(got:storage())))
         got:cdata().storage = ffi.cast('THFloatStorage*', address)
         t.equal(got:sum(), round + 5)
      end
   end
   t.equal(tensorBytes(), before)
end)

withFfi("C's references keep an object alive, and a stale pointer is an error", function()
   local before, pointer = tensorBytes(), ffi.C.THFloatTensor_newWithSize1d(1000)
   t.raises(function() torch.pushudata(pointer, 'torch.DoubleTensor') end, 'got a torch.FloatTensor')
   torch.pushudata(pointer, 'torch.FloatTensor'):retain()
   t.equal(tensorBytes(), before + 4000)
   ffi.C.THFloatTensor_free(pointer)
   t.equal(tensorBytes(), before)
   t.raises(function() ffi.C.THFloatTensor_free(pointer) end, 'it was freed')
end)

withFfi('THNN takes the pointer of a tensor that nothing else refers to', function()
   require 'nn'
   local pointer, y = floats{-1, 2}:cdata(), floats()
   collect()
   y.THNN.Abs_updateOutput(pointer, y:cdata())
   t.close(y, {1, 2})
end)

withFfi('a Cuda storage is exposed only when its data can be read', function()
   local script = [[
      require 'cunn'
      local ffi = require 'ffi'
      local function shown(x) return ffi.cast('void**', x:cdata().storage)[0] ~= nil end
      local x, y, z = torch.CudaTensor{-1}, torch.CudaTensor(), torch.CudaTensor{1}
      x.THNN.Abs_updateOutput(x:cdata(), y:cdata())
      io.write(tostring(shown(x) or shown(y)), ' ', y:cdata().storage.data[0], ' ', tostring(shown(y)), ' ')
      ffi.load(arg[1])
      io.write(tostring(shown(z)))
   ]]
   local extension = t.temporary('extension.so')
   local source = t.writeFile(t.temporary('extension.c'), '#include <THC.h>')
   t.equal(c.compile(('-DTHC_WITHOUT_CUDA -shared -fPIC %s -o %s'):format(t.quote(source), t.quote(extension))), '')
   local command = 'CUTORCH_DEVICE=cpu CUTORCH_PLAIN= %s %s %s'
   script = t.writeFile(t.temporary('script.lua'), script)
   t.contains(t.shell(command:format(t.interpreter(), t.quote(script), t.quote(extension))), 'false 1 true true')
end)

t.test('a function that is not here fails the build, by name', function()
   local source = t.writeFile(t.temporary('lacking.c'), '#include <TH.h>\nvoid f(void) { THFloatTensor_btrisolve(); }')
   local output, status = c.compile(('-shared -fPIC %s -o %s'):format(t.quote(source), t.quote(source .. '.so')))
   assert(status ~= 0)
   t.contains(output, 'THFloatTensor_btrisolve')
end)

t.test('a binary that was built for the original is refused, with advice', function()
   local source = t.writeFile(t.temporary('old.c'), 'int THAlloc(void); int luaopen_old(void) { return THAlloc(); }')
   t.equal(c.compile(('-shared -fPIC %s -o %s'):format(t.quote(source), t.quote(t.temporary('old.so')))), '')
   local searched = package.cpath
   package.cpath = t.temporary('?.so')
   local _, problem = pcall(require, 'old')
   package.cpath = searched
   t.contains(problem, "module 'old' is a C extension that was built for Torch7's libTH or libluaT: rebuild it")
   if ffi then t.raises(function() ffi.load(t.temporary('old.so')) end, 'rebuild it') end
end)

t.test("THC's header compiles as C++", function()
   if not paths.findprogram('c++') then t.skip('there is no C++ compiler') end
   local source = t.writeFile(t.temporary('both.cpp'), '#include <luaT.h>\n#include <THC/THC.h>\n')
   t.equal(c.compile('-DTHC_WITHOUT_CUDA -Wall -Wextra -Werror -fsyntax-only ' .. t.quote(source)), '')
end)
