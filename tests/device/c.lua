--- Every function of TH and THC, through the FFI. tests/suites/c.lua has the structs, the errors and luaT.
local t = ...
require 'cutorch'
local declared = require 'lib.c'(t).declare()
local rows, holds = require 'lib.c_rows', require 'lib.c_cases'
local ffi = require 'ffi'

local state, called = cutorch.getState(), {}

-- ffi.C, which also takes objects as they are, and notes what is called.
local C = setmetatable({}, {__index = function(_, name)
   called[name] = true
   return function(...)
      local arguments = {...}
      for i, value in pairs(arguments) do
         if torch.typename(value) then arguments[i] = ffi.cast('void*', torch.pointer(value)) end
      end
      return ffi.C[name](unpack(arguments, 1, select('#', ...)))
   end
end})

local ELEMENTS = {'Byte', 'Char', 'Short', 'Int', 'Long', 'Half', 'Float', 'Double'}

local function onGpu(element) return element == 'Float' and 'Cuda' or 'Cuda' .. element end

for _, element in ipairs(ELEMENTS) do
   for _, stem in ipairs{element, onGpu(element)} do
      local cuda, half, floating = stem ~= element, element == 'Half', element == 'Float' or element == 'Double'
      for family, applies in pairs{
         all = true, numbers = cuda or not half, integers = not floating and not half, bytes = element == 'Byte',
         floats = floating or cuda and half, lapack = floating, host = not cuda and not half, cuda = cuda,
      } do
         if applies then
            t.test(('TH%s: %s'):format(stem, family), function()
               local wrong = {}
               for _, case in ipairs(rows[family]) do
                  local finished, outcome = pcall(holds, case, 'torch.' .. stem .. 'Tensor', called)
                  if not finished or not outcome then wrong[#wrong + 1] = case.call .. ': ' .. tostring(outcome) end
               end
               t.equal(table.concat(wrong, '\n'), '')
            end)
         end
      end
   end

   t.test(element .. ' comes back from a GPU as every type', function()
      local x = torch.Tensor{1, 2, 3}:type('torch.' .. onGpu(element) .. 'Tensor')
      local copies = {[element .. '%s_copyCuda'] = element}
      for _, target in ipairs(ELEMENTS) do copies[target .. '%s_copyCuda' .. element] = target end
      for name, target in pairs(copies) do
         local y, z = torch[target .. 'Tensor'](3), torch[target .. 'Tensor'](3)
         C['TH' .. name:format('Tensor')](state, y, x)
         C['TH' .. name:format('Storage')](state, z:storage(), x:storage())
         t.close(torch.cat(y:double(), z:double()), {1, 2, 3, 1, 2, 3})
      end
      local y = torch[element .. 'Tensor'](3)
      C['TH' .. element .. 'Tensor_copyAsyncCuda'](state, y, x)
      cutorch.synchronize()
      t.close(y, {1, 2, 3})
   end)

   t.test(element .. ' goes through a file as a scalar, an array and a storage', function()
      local file, values = torch.MemoryFile():binary(), torch[element .. 'Storage']{3, 4}
      local function method(verb, form) return C['THFile_' .. verb .. element .. form] end
      method('write', 'Scalar')(file, element == 'Half' and C.TH_float2half(2) or 2)
      t.equal(tonumber(method('write', 'Raw')(file, ffi.cast('void*', values:data()), 2) + method('write', '')(file,
         values)), 4)
      t.close(file:seek(1)['read' .. element](file, 5):totable(), {2, 3, 4, 3, 4})
      local first = method('read', 'Scalar')(file:seek(1))
      t.equal(element == 'Half' and C.TH_half2float(first) or tonumber(first), 2)
      method('read', 'Raw')(file, ffi.cast('void*', values:fill(0):data()), 1)
      t.close(values:totable(), {3, 0})
      method('read', '')(file, values)
      t.close(values:totable(), {4, 3})
   end)
end

t.test('files are made, asked and set as in Lua', function()
   local name = t.temporary('file')
   local file = C.THDiskFile_new(name, 'rw', 0)
   for question, orders in pairs{
      isBinary = {'binary', 'ascii'}, isAutoSpacing = {'autoSpacing', 'noAutoSpacing'}, isQuiet = {'quiet', 'pedantic'},
   } do
      for i, order in ipairs(orders) do
         C['THFile_' .. order](file)
         t.equal(C['THFile_' .. question](file), 2 - i)
      end
   end
   t.equal(C.THFile_isReadable(file) + C.THFile_isWritable(file), 2)
   C.THFile_binary(file)
   C.THDiskFile_noBuffer(file)
   C.THDiskFile_longSize(file, 4)
   for _, order in ipairs{'big', 'little', 'native'} do
      C['THDiskFile_' .. order .. 'EndianEncoding'](file)
      C.THFile_writeLongScalar(file, 1)
   end
   t.equal(tonumber(C.THFile_writeStringRaw(file, 'a\0b', 3)), 3)
   C.THFile_synchronize(file)
   t.equal(t.readFile(name), '\0\0\0\1\1\0\0\0\1\0\0\0a\0b')
   C.THFile_seek(file, 12)
   local text = ffi.new('char*[1]')
   t.equal(tonumber(C.THFile_readStringRaw(file, '*a', text)), 3)
   t.equal(ffi.string(text[0], 3), 'a\0b')
   C.THFree(text[0])
   C.THFile_seekEnd(file)
   t.equal(tonumber(C.THFile_position(file)), 15)
   C.THFile_quiet(file)
   C.THFile_readIntScalar(file)
   t.equal(C.THFile_hasError(file), 1)
   C.THFile_clearError(file)
   t.equal(C.THFile_hasError(file), 0)
   C.THFile_close(file)
   C.THFile_free(file)
   t.raises(function() C.THFile_ascii(file) end, 'it was freed')

   assert(C.THDiskFile_new(name .. '/absent', 'r', 1) == nil)
   t.equal(torch.pushudata(C.THPipeFile_new('echo 7', 'r', 0), 'torch.PipeFile'):readInt(), 7)
   local memory = torch.pushudata(C.THMemoryFile_new('rw'), 'torch.MemoryFile'):binary()
   C.THMemoryFile_longSize(memory, 4)
   memory:writeLong(5)
   t.equal(C.THFile_readCharScalar(C.THMemoryFile_newWithStorage(C.THMemoryFile_storage(memory), 'r')), 5)
   t.equal(torch.pushudata(C.THByteStorage_newWithMapping(name, 0, 0), 'torch.ByteStorage')[4], 1)
   called.Storage_newWithMapping = true
end)

t.test("a generator of C's gives Lua's numbers", function()
   local g, copy, saved = C.THGenerator_new(), C.THGenerator_new(), torch.ByteTensor()
   t.equal(C.THRandom_seed(g), C.THRandom_initialSeed(g))
   C.THRandom_manualSeed(g, 7)
   torch.manualSeed(7)
   for name, parameters in pairs{
      random = {}, bernoulli = {0.5}, geometric = {0.5}, exponential = {2}, uniform = {1, 2}, normal = {1, 2},
      logNormal = {1, 2}, cauchy = {1, 2},
   } do
      t.equal(tonumber(C['THRandom_' .. name](g, unpack(parameters))), torch[name](unpack(parameters)))
   end
   C.THByteTensor_getRNGState(C.THGenerator_copy(copy, g), saved)
   local next = torch.random()
   C.THByteTensor_setRNGState(torch._gen, saved)
   t.equal(torch.random(), next)
   t.equal(C.THGenerator_isValid(g), 1)
   C.THGenerator_free(g)
   t.equal(C.THGenerator_isValid(g), 0)
end)

t.test('atomics, threads and halves', function()
   for suffix, type in pairs{[''] = 'int', Long = 'long', Ptrdiff = 'ptrdiff_t'} do
      local cell = ffi.new(type .. '[1]')
      local function run(name, ...) return tonumber(C['THAtomic' .. name .. suffix](cell, ...) or 0) end
      t.close({run('Set', 2), run('Add', 3), run('CompareAndSwap', 4, 9), run('CompareAndSwap', 5, 1), run('Get')},
         {0, 2, 0, 1, 1})
   end
   local references = ffi.new('int[1]', 1)
   C.THAtomicIncrementRef(references)
   t.close({C.THAtomicDecrementRef(references), C.THAtomicDecrementRef(references)}, {0, 1})

   C.THSetNumThreads(torch.getnumthreads())
   t.close({C.THGetNumThreads(), C.THGetNumCores()}, {torch.getnumthreads(), torch.getnumcores()})
   assert(ffi.string(C.THLongStorage_sizeDesc(torch.LongStorage(40):fill(100)).str):find('^%[100 x .*%.%.%.%]$'))

   -- Every finite half, and every point midway between two.
   local halves = torch.HalfTensor(0x7c00)
   for bits = 0, 0x7bff do halves:data()[bits] = bits end
   local exact = halves:float()
   local floats = torch.cat{exact, (exact:sub(1, -2) + exact:sub(2, -1)) / -2,
      torch.FloatTensor{65519, 65520, math.huge}}
   local rounded = floats:half()
   for i = 1, floats:size(1) do
      local half = ffi.C.TH_float2half(floats[i])
      t.equal(half.x, rounded:data()[i - 1])
      t.equal(ffi.C.TH_half2float(half), rounded[i])
   end
   t.equal(C.THC_half2float(C.THC_float2half(1.5)), 1.5)
end)

t.test("the state is cutorch's", function()
   t.equal(type(state), 'userdata')
   assert(C.THCState_alloc() == ffi.cast('void*', state))
   C.THCudaInit(state)
   t.close({C.THCState_getNumDevices(state), C.THCState_getCurrentDevice(state)}, {cutorch.getDeviceCount(), 0})
   C.THCState_setPeerToPeerAccess(state, 0, 0, 1)
   C.THCState_setKernelPeerToPeerAccessEnabled(state, 0)
   t.close({C.THCState_getPeerToPeerAccess(state, 0, 0), C.THCState_getKernelPeerToPeerAccessEnabled(state)}, {1, 0})
   C.THCState_reserveBlasHandles(state, 3)
   t.equal(C.THCState_getNumBlasHandles(state), 3)
   t.equal(C.THCState_isCachingAllocatorEnabled(state) == 1, cutorch.isCachingAllocatorEnabled())

   -- Reserving a stream would change how every later test runs.
   C.THCState_reserveStreams(state, 0, 0)
   C.THCState_setCurrentStreamIndex(state, 0)
   t.close({C.THCState_getNumStreams(state), C.THCState_getCurrentStreamIndex(state)}, {cutorch.getNumStreams(), 0})
   assert(C.THCState_getCurrentStream(state) == C.THCState_getDeviceStream(state, 0, 0))
   assert(C.THCState_getCurrentStream(state) == C.THCState_getCurrentStreamOnDevice(state, 0))
   t.raises(function() C.THCState_getDeviceStream(state, 0, 2000) end, 'invalid stream')

   local saved = torch.ByteTensor()
   t.equal(C.THCRandom_seed(state), C.THCRandom_initialSeed(state))
   t.equal(tonumber(C.THCRandom_seedAll(state)), cutorch.initialSeed())
   C.THCRandom_manualSeedAll(state, 4)
   C.THCRandom_getRNGState(state, saved)
   C.THCRandom_manualSeed(state, 5)
   t.equal(cutorch.initialSeed(), 5)
   C.THCRandom_setRNGState(state, saved)
   t.equal(cutorch.initialSeed(), 4)
end)

t.test('device and pinned memory are given out, adopted and taken back', function()
   local block, sizes = ffi.new('void*[1]'), ffi.new('size_t[2]')
   t.equal(C.THCudaMalloc(state, block, 2 ^ 60), 2)
   t.equal(C.THCudaMalloc(state, block, 16), 0)
   local adopted = torch.pushudata(C.THCudaStorage_newWithData(state, block[0], 4), 'torch.CudaStorage'):fill(2)
   t.equal(torch.pointer(adopted:data()), torch.pointer(block[0]))
   t.equal(torch.CudaTensor(adopted:resize(400)):sub(1, 4):sum(), 8)
   t.equal(C.THCudaFree(state, block[0]), 1) -- it went back when the storage grew

   local fresh = C.THCudaStorage_newWithAllocator(state, 3, C.THCState_getDeviceAllocator(state), nil)
   t.equal(torch.pushudata(fresh, 'torch.CudaStorage'):fill(5)[3], 5)
   local pinned = C.THFloatStorage_newWithAllocator(3, C.THCState_getCudaHostAllocator(state), nil)
   t.equal(torch.pushudata(pinned, 'torch.FloatStorage'):fill(5):resize(9)[3], 5)
   local bytes = C.THCudaHostAlloc(state, 8)
   C.THCudaHostFree(state, bytes)
   t.raises(function() C.THCudaHostFree(state, bytes) end, 'no block')
   C.THCudaMemGetInfo(state, sizes, sizes + 1)
   assert(sizes[0] > 0 and sizes[0] <= sizes[1])
   called.Storage_newWithData, called.Storage_newWithAllocator, called.Storage_newWithDataAndAllocator = true, true,
      true
end)

for letter, class in pairs{S = 'torch.CudaTensor', D = 'torch.CudaDoubleTensor', H = 'torch.CudaHalfTensor'} do
   t.test('THCudaBlas on a ' .. class, function()
      local function blas(name, ...) return C['THCudaBlas_' .. letter .. name](state, ...) end
      local function real(value) return letter == 'H' and C.THC_float2half(value) or value end
      local function raw(x) return ffi.cast('void*', x:data()) end
      local T, N, one, zero = ('t'):byte(), ('n'):byte(), real(1), real(0)
      local a, b = torch.Tensor(2, 3, 4):random(3), torch.Tensor(2, 3, 4):random(3)
      local x, y, r = a:type(class), b:type(class), torch.zeros(2, 3, 3):type(class)
      local products = torch.bmm(b, a:transpose(2, 3))

      t.equal(blas('dot', 3, raw(x), 4, raw(y), 1), a[1]:t()[1]:dot(b[1][1]:sub(1, 3)))
      blas('gemv', T, 4, 3, one, raw(x), 4, raw(y), 1, zero, raw(r), 1)
      t.close(r[1][1], products[1][1])
      blas('ger', 3, 3, real(2), raw(x), 1, raw(y), 1, raw(r[2]), 3)
      t.close(r[2], torch.ger(b[1][1]:sub(1, 3), a[1][1]:sub(1, 3)) * 2)
      blas('gemm', T, N, 3, 3, 4, one, raw(x), 4, raw(y), 4, zero, raw(r), 3)
      t.close(r[1], products[1])
      blas('gemmStridedBatched', T, N, 3, 3, 4, one, raw(x), 4, 12, raw(y), 4, 12, zero, raw(r), 3, 9, 2)
      t.close(r, products)
      local function slices(z) return {torch.pointer(z[1]:data()), torch.pointer(z[2]:data())} end
      local lists = torch.CudaLongTensor{slices(x), slices(y), slices(r)}
      blas('gemmBatched', T, N, 3, 3, 4, one, raw(lists[1]), 4, raw(lists[2]), 4, one, raw(lists[3]), 3, 2)
      t.close(r, products * 2)
   end)
end

t.test('every declared function is exported, and has been called', function()
   -- tests/c/probe.c calls the first four, and the rest do nothing.
   local elsewhere = 'THAlloc THRealloc THCheckStruct THCudaAnnounceExtension '
      .. 'THHeapUpdate THCHeapUpdate THCudaShutdown THCState_free'
   for name in elsewhere:gmatch('%S+') do called[name] = true end
   local missed = {}
   for name in pairs(declared) do
      assert(ffi.C[name])
      local generic = name:match('Tensor_.*') or name:match('Storage_.*')
         or name:match('Blas_.*') or name:match('Vector_.*')
      if not called[name] and not called[generic] then missed[#missed + 1] = name end
   end
   t.equal(table.concat(missed, ' '), '')
end)
