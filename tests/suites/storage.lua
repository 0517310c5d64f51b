--- Storages over other storages, files and pointers, and how long memory is held.
local t = ...
local paths = require 'paths'

local function text(storage) return table.concat(storage:totable(), ' ') end

local function needFfi()
   local found, ffi = pcall(require, 'ffi')
   return found and ffi or t.skip('this Lua has no FFI')
end

t.test('a view shares its elements, and outlives the handle of its base', function()
   local base = torch.IntStorage{1, 2, 3, 4, 5}
   local view = torch.IntStorage(torch.IntStorage(base, 2), 2, 2):fill(0)
   t.equal(text(base), '1 2 0 0 5')
   view = torch.IntStorage(torch.IntStorage{6, 7}, view:size())
   collectgarbage()
   t.equal(text(view), '7')
end)

t.test('a view follows its base as that grows, and fails once it has shrunk', function()
   local base = torch.IntStorage{1, 2, 3}
   local view = torch.IntStorage(base, 2)
   base:resize(1000)[3] = 9
   t.equal(text(view), '2 9')
   base:resize(2)
   t.raises(function() view:fill(0) end, 'a storage that has 1')
end)

t.test('operands that overlap through a view are read before they are written', function()
   local x = torch.range(1, 100000)
   torch.Tensor(torch.Storage(x:storage(), 2)):add(x:narrow(1, 1, 99999))
   t.close(x, torch.range(1, 199999, 2))
end)

t.test('a private mapping leaves its file alone, and a shared one writes it', function()
   local path = t.writeFile(t.temporary('mapped'), 'abcde')
   t.equal(torch.ByteStorage(path):fill(42):string(), '*****')
   t.equal(torch.ShortStorage(path):size(), 2)
   t.equal(t.readFile(path), 'abcde')
   torch.CharStorage(path, true, 2):fill(42)
   t.equal(t.readFile(path), '**cde')
   t.equal(torch.ByteStorage(t.writeFile(t.temporary('empty'), '')):size(), 0)
end)

t.test('a shared mapping makes or lengthens its file', function()
   local path = t.temporary('mapped')
   local first = torch.FloatStorage(path, true, 2):fill(1.5)
   local second = torch.FloatStorage(path, true, 3)
   first[1] = 4
   t.close(second:totable(), {4, 1.5, 0})
   t.equal(#t.readFile(path), 12)
end)

t.test('shared memory has its name for as long as the storage lives', function()
   local name = paths.basename(t.temporary('')) .. '-storage'
   local held = {torch.IntStorage(name, true, 2, true):fill(7)}
   t.equal(text(torch.IntStorage('/dev/shm/' .. name)), text(table.remove(held)))
   collectgarbage()
   t.equal(paths.filep('/dev/shm/' .. name), false)
end)

t.test('a storage can lie over a pointer, and give one', function()
   local ffi = needFfi()
   local array = ffi.new('float[3]', 1, 2, 3)
   local storage = torch.FloatStorage(3, tonumber(ffi.cast('intptr_t', array)))
   torch.FloatTensor(storage):mul(2)
   t.equal(array[2], 6)
   t.equal(torch.FloatStorage(storage, 2):data()[0], 4)
   t.equal(torch.data(torch.FloatTensor(storage):narrow(1, 3, 1), true), torch.data(storage, true) + 8)
   t.equal(torch.data(nil), nil)
end)

t.test('a storage may be given an allocator', function()
   t.equal(torch.IntStorage(torch.Allocator(), {1, 2}):resize(3)[2], 2)
   t.equal(torch.IntStorage(torch.Allocator(), 5):size(), 5)
end)

local function mapped(...) return torch.ByteStorage(t.writeFile(t.temporary('mapped'), 'abc'), ...) end

for name, row in pairs{
   ['a view that starts outside'] = {function() torch.Storage(torch.Storage(2), 0) end, 'offset 0 out of bounds'},
   ['a view that ends outside'] = {function() torch.Storage(torch.Storage(2), 2, 2) end, 'size 2 out of bounds'},
   ['a view of another type'] = {function() torch.IntStorage(torch.Storage(2)) end, 'invalid arguments'},
   ['resizing a view'] = {function() torch.Storage(torch.Storage(2)):resize(1) end, 'not resizable'},
   ['growing a mapping'] = {function() torch.ByteTensor(mapped()):resize(4) end, 'not resizable'},
   ['mapping more than there is'] = {function() mapped(false, 4) end, 'mapped', 'it has 3 bytes'},
   ['mapping a missing file'] = {function() torch.Storage(t.temporary('absent'), true) end, 'absent', 'No such file'},
   ['mapping a directory'] = {function() torch.Storage(t.temporary('')) end, 'not a regular file'},
   ['a size in the place of a pointer'] = {function() torch.LongStorage(3, 8) end, 'cannot be the address'},
   ['a size that overflows'] = {function() torch.Storage(2^62) end, 'too large'},
} do
   t.test(name .. ' is an error', function() t.raises(unpack(row)) end)
end

t.test('growing or shrinking by one element moves a linear number of them in all', function()
   local ffi, count = needFfi(), 20000
   for _, x in ipairs{torch.LongTensor(), torch.LongStorage()} do
      local moved, address = 0, nil
      local function resize(size)
         local present = tonumber(ffi.cast('intptr_t', x:resize(size):data()))
         moved, address = moved + (present == address and 0 or size), present
      end
      for size = 1, count do
         resize(size)
         x[size] = size
      end
      for size = count, 1, -1 do
         resize(size)
         t.equal(x[size], size)
      end
      assert(moved < 10 * count, moved)
   end
end)

-- The most megabytes that a process held while it made and filled `count` tensors of 32 MB, never collecting.
local function peakOf(count, setting)
   local code = ([[
      require 'torch' %s collectgarbage('stop')
      for _ = 1, %d do torch.ByteTensor(2^25):fill(1) end
      io.write(io.open('/proc/self/status'):read('*a'):match('VmHWM:%%s*(%%d+)'))
   ]]):format(setting, count)
   return tonumber((t.shell(t.interpreter() .. ' -e ' .. t.quote(code)))) / 1024
end

t.test('host memory stays bounded in a loop that never collects', function()
   assert(peakOf(100, '') < 400)
   assert(peakOf(16, 'torch.setheaptracking(false)') > 512)
end)
