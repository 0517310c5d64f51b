--- The hdf5 package: its own files, those of h5py, damaged ones, and several handles and threads on one file.
local t = ...
local between = require('lib.naive').between
local hdf5 = require 'hdf5'
local threads = require 'threads'

local TYPES = {'Byte', 'Char', 'Short', 'Int', 'Long', 'Half', 'Float', 'Double'}

local function grid() return torch.range(1, 120):view(4, 5, 6) end

local function chunked(...) return hdf5.DataSetOptions():setChunked(...) end

local function with(path, mode, body)
   local file = hdf5.open(path, mode)
   local finished, result = pcall(body, file)
   file:close()
   return not finished and error(result, 0) or result
end

local function contents(path) return with(path, 'r', function(file) return file:all() end) end

local function saved(data, options)
   with(t.temporary('data.h5'), 'w', function(file) file:write('/', data, options) end)
   return t.temporary('data.h5')
end

local function run(code)
   return t.shell(('timeout 100 %s -e %s'):format(t.interpreter(), t.quote("require 'hdf5' " .. code)))
end

local function h5py(...)
   if select(2, t.shell("python3 -c 'import h5py'")) ~= 0 then t.skip('python3 has no h5py') end
   local output, status = t.shell(('python3 %s/tests/lib/h5py_files.py %s'):format(t.root, table.concat({...}, ' ')))
   return status == 0 and output or error(output)
end

-- Runs `body` on a file in h5py's oldest format, and on one in its newest.
local function testWithH5py(name, body)
   t.test(name, function()
      h5py('write', t.temporary(''))
      for _, version in ipairs{'earliest', 'latest'} do with(t.temporary(version .. '.h5'), 'a', body) end
   end)
end

local function checkRandomParts(dataset, want)
   for _ = 1, 20 do
      local ranges = {}
      for dim = 1, want:dim() do
         local first = between(1, want:size(dim))
         ranges[dim] = {first, between(first, want:size(dim))}
      end
      t.close(dataset:partial(unpack(ranges)), want[ranges])
   end
end

t.test('every type comes back, whole and in parts, however it is stored', function()
   local data = {}
   for _, name in ipairs(TYPES) do data[name] = grid():type('torch.' .. name .. 'Tensor'):transpose(1, 3) end
   local unchunked = hdf5.DataSetOptions():setDeflate(1)
   for _, options in ipairs{false, chunked(4, 2, 9), chunked(1, 5, 2):setDeflate(), unchunked} do
      with(saved(data, options), 'r', function(file)
         for name, want in pairs(data) do
            local dataset = file:read(name)
            t.equal(dataset:all():type(), want:type())
            t.equal(dataset:getTensorFactory()():type(), want:type())
            t.close(dataset:all(), want)
            t.close(dataset:dataspaceSize(), {6, 5, 4})
            checkRandomParts(dataset, want:double())
         end
      end)
   end
end)

t.test('a position keeps its dimension, and an empty range gives an empty tensor', function()
   with(saved{x = grid()}, 'r', function(file)
      t.close(file:read('x'):partial(2, 1, {5, 6}), {{{35, 36}}})
      t.equal(file:read('x'):partial({3, 2}, 1, 1):dim(), 0)
   end)
end)

t.test('results that reuse the memory of collected ones are their own, and can grow', function()
   local rows, kept = torch.rand(50, 10000), {}
   with(saved{rows = rows}, 'r', function(file)
      for row = 1, 50 do
         local part = file:read('rows'):partial(row, {1, 10000})
         kept[row] = row % 5 == 0 and part or nil
         t.close(part[1], rows[row])
         collectgarbage()
      end
   end)
   for row, part in pairs(kept) do t.close(part:resize(2, 10000)[1], rows[row]) end
end)

t.test('large reads, which threads share, give every row its place', function()
   local cores, x = torch.getnumthreads(), torch.rand(7, 3, 20000)
   torch.setnumthreads(3)
   with(saved{x = x}, 'r', function(file)
      t.close(file:read('x'):all(), x)
      checkRandomParts(file:read('x'), x)
   end)
   torch.setnumthreads(cores)
end)

t.test('tables are groups, and strings and Cuda tensors are stored', function()
   require 'cutorch'
   local path = saved{a = {b = {torch.CudaTensor{1}}, none = {}}, name = 'naïve', names = {'x', ''},
      bytes = {'\255\0a', 'b'}, empty = torch.IntTensor()}
   with(path, nil, function(file)
      file:write('/a//deep/er', torch.Tensor{2})
      file:read('a'):write({'b', 'c'}, 'text')
      t.close(file:read('/a'):read('deep/er'):all(), {2})
   end)
   local all = contents(path)
   t.close({all.a.b['1'][1], all.a.deep.er[1]}, {1, 2})
   t.equal(all.name .. all.a.b.c .. table.concat(all.names, ',') .. table.concat(all.bytes), 'naïvetextx,\255\0ab')
   t.equal(next(all.a.none), nil)
   t.equal(all.empty:type() .. all.empty:dim(), 'torch.IntTensor0')
end)

t.test('scripts list a group by its children', function()
   with(saved{a = torch.ones(1), b = {}}, 'r+', function(file)
      t.equal(torch.type(file._rootGroup._children.a), 'hdf5.HDF5DataSet')
      t.equal(file._rootGroup._children.c, nil)
      file:write('c', {})
      t.equal(torch.type(file._rootGroup._children.c), 'hdf5.HDF5Group')
   end)
end)

t.test('appends of any length and type add rows, through closings and with compression', function()
   for _, options in ipairs{false, chunked(3, 2), chunked(4, 3):setDeflate()} do
      local path, want = saved{}, torch.FloatTensor()
      for _ = 1, 4 do
         with(path, 'r+', function(file)
            for step = 1, 5 do
               local rows = torch.FloatTensor(3, between(1, 9)):random(100):t()
               local class = want:dim() > 0 and TYPES[between(1, #TYPES)] or 'Float'
               file:append('/', {rows = rows:type('torch.' .. class .. 'Tensor'), names = 'n' .. step})
               file:append('packed', rows, options)
               want = torch.cat(want, rows, 1)
               checkRandomParts(file:read('packed'), want)
            end
         end)
      end
      local all = contents(path)
      t.close(all.rows, want)
      t.close(all.packed, want)
      t.equal(table.concat(all.names), ('n1n2n3n4n5'):rep(4))
   end
end)

t.test('what cannot be done is an error, which changes nothing', function()
   local path, loop = saved{x = grid(), group = {}}, {}
   loop.loop = loop
   with(path, 'r+', function(file)
      file:write('rows', torch.ones(2, 3), chunked(2, 3))
      local x = file:read('x')
      for _, row in ipairs{
         {function() file:read('x/y') end, "no such child '/x/y'"},
         {function() x:partial(1, 1) end, 'expected 3 ranges, got 2'},
         {function() x:partial({1, 5}, 1, 1) end, '/x in ' .. path, '1 to 5 is outside dimension 1, which has size 4'},
         {function() x:partial(1, 0, 1) end, 'outside dimension 2'},
         {function() x:partial(1, 1, {4, 2}) end, 'outside dimension 3'},
         {function() x:partial(1, 1, 0 / 0) end, 'outside dimension 3'},
         {function() x:partial(1, {}, 1) end, 'expected {first, last}'},
         {function() file:write('x', grid()) end, 'exists already'},
         {function() file:write('x/y', grid()) end, '/x is a dataset'},
         {function() file:write('y', print) end, 'got a function'},
         {function() file:write('y', 'a\0') end, 'zero byte'},
         {function() file:write('new/y', grid(), chunked(2)) end, 'chunks have 1 dimensions, and the data 3'},
         {function() file:write('y', grid(), {}) end, 'expected an hdf5.DataSetOptions'},
         {function() file:write('group', loop) end, 'contain themselves'},
         {function() file:append('x', grid()) end, 'setChunked'},
         {function() file:append('group', grid()) end, 'it is a group'},
         {function() file:append('rows', torch.ones(1, 4)) end, 'cannot append 1x4 to 2x3'},
         {function() file:append('rows', torch.ones(3)) end, 'cannot append 3 to 2x3'},
         {function() chunked(0) end, 'at least 1'},
         {function() chunked(1):setDeflate(11) end, 'from 0 to 9'},
         {function() hdf5.open(path, 'w-') end, 'exists'},
         {function() hdf5.open(path, 'rw') end, "unknown mode 'rw'"},
         {function() hdf5.open(t.temporary('missing.h5'), 'r') end, 'missing.h5', 'No such file'},
         {function() hdf5.open(t.temporary('missing.h5'), 'r+') end, 'No such file'},
         {function() hdf5.open(t.writeFile(t.temporary('page.h5'), '<html>')) end, 'page.h5', 'not an HDF5 file'},
         {function() with(path, 'r', function(reader) reader:write('y', grid()) end) end, 'only for reading'},
         {function() with(path, 'r', function(reader) return reader:read('x') end):all() end, 'the file is closed'},
      } do
         t.raises(unpack(row))
      end
   end)
   with(path, 'r', function(file)
      t.equal(table.concat(require 'torch.sortedKeys'(file._children), ' '), 'group rows x')
      t.close(file:read('x'):all(), grid())
      t.close(file:read('rows'):all(), torch.ones(2, 3))
   end)
end)

-- Handles -------------------------------------------------------------------------------------------------------------

t.test('a file that is only read is left as it was, and open to other processes, in any mode', function()
   local path = saved{x = grid()}
   local bytes = t.readFile(path)
   with(path, nil, function(file)
      t.close(file:read('x'):all(), grid())
      t.equal(run(("io.write(hdf5.open(%q):read('x'):all():size(1))"):format(path)), '4')
   end)
   t.equal(t.readFile(path), bytes)
end)

t.test('a write is refused while another process has the file, and reading goes on', function()
   with(saved{x = grid()}, 'r', function(file)
      t.contains(run(([[
         local file = hdf5.open(%q)
         print(pcall(file.write, file, 'y', torch.ones(1)))
         assert(file:read('x'):all():sum() == 7260 and not pcall(hdf5.open, file:filename(), 'w'))
         assert(file:read('x'):all():sum() == 7260)
         io.write('intact')
      ]]):format(file:filename())), 'conflicting lock\nintact')
   end)
end)

t.test('handles on one file see what each writes, and a closed writer leaves it complete', function()
   local path = saved{x = torch.ones(1)}
   with(path, 'r', function(reader)
      with(path, 'r+', function(writer)
         writer:write('y', torch.ones(2))
         t.close(reader:read('y'):all(), {1, 1})
      end)
      t.equal(run(("io.write(hdf5.open(%q, 'r'):read('y'):all():size(1))"):format(path)), '2')
      t.close(reader:read('x'):all(), {1})
      t.close(contents(saved{z = torch.ones(3)}).z, {1, 1, 1})
   end)
end)

t.test('a file that was overwritten under a forgotten handle is read afresh', function()
   local bytes = t.readFile(saved{new = grid()})
   with(saved{old = torch.ones(1)}, 'r', function(forgotten)
      forgotten:all()
      t.close(contents(t.writeFile(forgotten:filename(), bytes)).new, grid())
   end)
end)

for name, ending in pairs{
   ['its end'] = '', ['os.exit'] = 'os.exit(3)', ['an error'] = "error('failed')",
   ['os.exit while a thread works'] = "require('threads').Thread('while true do end') os.exit(3)",
} do
   t.test('a file that a script leaves open is completed at ' .. name, function()
      run(("hdf5.open(%q, 'w'):append('x', torch.ones(2)) %s"):format(t.temporary('open.h5'), ending))
      t.close(contents(t.temporary('open.h5')).x, {1, 1})
   end)
end

t.test('threads read and append through copies of one handle, and through their own', function()
   local path = saved({x = grid()}, chunked(1, 2, 3):setDeflate())
   threads.serialization('threads.serialize')
   with(path, 'r+', function(file)
      local pool, want = threads(4, function() require 'hdf5' end), grid()
      for number = 1, 40 do
         pool:addjob(function(dataset)
            for row = 1, 4 do
               assert(dataset:partial(row, {1, 5}, {1, 6})[1]:equal(want[row]))
               local own = require('hdf5').open(path, row == 1 and 'a' or 'r')
               assert(own:read('x'):all():equal(want))
               own:close()
            end
            file:append('log', torch.Tensor{number})
         end, nil, file:read('x'))
      end
      pool:terminate()
   end)
   t.close(contents(path).log:sort(), torch.range(1, 40))
end)

t.test('a handle that another process saved is closed', function()
   with(saved{x = grid()}, 'r', function(file)
      local path = t.temporary('loader.t7')
      torch.save(path, file)
      t.contains(run(('hdf5.open(%q) torch.load(%q):all()'):format(file:filename(), path)), 'the file is closed')
   end)
end)

-- h5py ----------------------------------------------------------------------------------------------------------------

testWithH5py("h5py's numbers are read in either byte order, and from every kind of storage", function(file)
   local classes = {i1 = 'Char', u1 = 'Byte', i2 = 'Short', u2 = 'Short', i4 = 'Int', u4 = 'Int', i8 = 'Long',
      u8 = 'Long', f2 = 'Half', f4 = 'Float', f8 = 'Double', g = 'Double'}
   local count = 0
   for _, group in ipairs{'little', 'big', 'storage'} do
      for name, dataset in pairs(file:read(group)._children) do
         count = count + 1
         t.equal(dataset:all():type(), 'torch.' .. (classes[name] or 'Int') .. 'Tensor')
         t.close(dataset:all(), grid())
         checkRandomParts(dataset, grid())
      end
   end
   t.equal(count, 35)
end)

testWithH5py('no number changes its sign', function(file)
   local extreme = file:read('extreme'):all()
   for name, want in pairs{i1 = {-128, 127}, u2 = {0, 65535}, u4 = {0, 2^32 - 1}, u8 = {0, 2^64}} do
      t.close(extreme[name], want)
   end
   t.close(extreme.g:narrow(1, 1, 2), {0, -0.1})
   assert(extreme.g[3] == math.huge and extreme.g[4] ~= extreme.g[4])
end)

testWithH5py("h5py's strings are read, in any encoding", function(file)
   local text = file:read('text'):all()
   t.equal(text.one .. table.concat(text.list, ',') .. table.concat(text.bytes), 'naïvea,,naïvea\255\254c')
   t.equal(table.concat(text.fixed[1], ',') .. table.concat(text.fixed[2], ','), 'ab,c,\255z')
   t.equal(table.concat(file:read('text/list'):partial{2, 3}, ','), ',naïve')
   t.equal(table.concat(file:read('text/bytes'):partial{2, 3}), '\255\254c')
   t.equal(file:read('text/fixed'):partial(2, 2)[1][1], '\255z')
end)

testWithH5py("h5py's other types are read, also while the file is being written", function(file)
   for pass = 1, 2 do
      local other = file:read('other'):all()
      local wanted = {scalar = {2.5}, mask = {1, 0}, enum = {7, -1}, unwritten = {9, 9}, empty = {}, null = {}}
      for name, want in pairs(wanted) do t.close(other[name], want) end
      t.equal(other.mask:type(), 'torch.ByteTensor')
      t.equal(other.datatype or other.dangling, nil)
      t.close(torch.cat(other.complex.r, other.complex.i), {1, 3, 2, -4})
      t.close(other.records.b, {{2, 3}, {5, 6}})
      local record = file:read('other/records'):partial(2)
      t.equal(record.a[1] .. record.c[1], '4yz')
      t.close(torch.cat(other.ragged), {1, 2, 3})
      t.close(file:read('other/ragged'):partial(3)[1], {3})
      t.equal(table.concat(other.references, ' '), '/text /text/one')
      file:write('pass' .. pass, grid())
   end
end)

t.test('groups that contain themselves can be read, but not all at once', function()
   h5py('write', t.temporary(''))
   with(t.temporary('other.h5'), 'r', function(file)
      t.close(file:read('loop/back/loop/back/grid'):all(), grid())
      t.raises(function() file:all() end, 'contain themselves')
   end)
end)

t.test('h5py reads our files', function()
   local data = {text = 'naïve', list = {'a', 'b'}, bytes = {'\255', 'ab'}}
   for _, name in ipairs(TYPES) do data[name] = torch[name .. 'Tensor']{1, 2} end
   local path = saved(data)
   with(path, 'a', function(file)
      file:write('a/b', torch.IntTensor{{1, 2}, {3, 4}}, chunked(9, 1):setDeflate())
      file:append('a/b', torch.IntTensor{{5, 6}})
   end)
   t.equal(h5py('dump', path, table.concat(TYPES, ' '), 'text list bytes a/b'), [=[
|u1 None None [1, 2] {}
|i1 None None [1, 2] {}
<i2 None None [1, 2] {}
<i4 None None [1, 2] {}
<i8 None None [1, 2] {}
<f2 None None [1.0, 2.0] {}
<f4 None None [1.0, 2.0] {}
<f8 None None [1.0, 2.0] {}
|O None None b'na\xc3\xafve' {}
|O None None [b'a', b'b'] {}
|S2 None None [b'\xff', b'ab'] {}
<i4 (2, 1) gzip [[1, 2], [3, 4], [5, 6]] {}
]=])
end)

testWithH5py("adding to h5py's file keeps all that it had", function(file)
   local path, kept = file:filename(), 'big/f4 storage/szip storage/virtual storage/external text/list other/records'
   local before = h5py('dump', path, kept)
   file:append('storage/growing', torch.Tensor(1, 5, 6):fill(7))
   file:write('other/new', torch.IntTensor{8})
   file:close()
   t.equal(h5py('dump', path, kept), before)
   t.contains(h5py('dump', path, 'storage/growing'), '119, 120]], [[7, 7, 7, 7, 7, 7], [7')
   t.equal(h5py('dump', path, 'other/new'), "<i4 None None [8] {'note': 'kept'}\n")
end)

-- Damage --------------------------------------------------------------------------------------------------------------

-- Reads the start of each dataset, since a damaged size may be too large to read whole. Errors go into `problems`.
local function explore(object, problems, depth)
   local finished, problem = pcall(function()
      if object.partial then
         local ranges = object:dataspaceSize()
         for dim, size in ipairs(ranges) do ranges[dim] = {1, math.min(size, 6)} end
         return object:partial(unpack(ranges))
      end
      for _, child in pairs(depth < 4 and object._children or {}) do explore(child, problems, depth + 1) end
   end)
   if not finished then problems[#problems + 1] = problem end
   return problems
end

local function checkDamage(bytes, rounds)
   local path = t.temporary('damaged.h5')
   for _ = 1, rounds do
      local cut = bytes:sub(1, between(0, #bytes - 1))
      t.raises(function() with(t.writeFile(path, cut), 'r', function() end) end, 'damaged.h5')

      local damaged = bytes
      for _ = 1, between(1, 8) do
         local at, byte = between(1, #bytes), ({0, 255, between(0, 255)})[between(1, 3)]
         damaged = damaged:sub(1, at - 1) .. string.char(byte) .. damaged:sub(at + 1)
      end
      t.writeFile(path, damaged)
      local opened, problems = pcall(with, path, 'r', function(file) return explore(file, {}, 1) end)
      for _, problem in ipairs(opened and problems or {problems}) do
         assert(problem:find('damaged.h5', 1, true) or problem:find('out of memory'), problem)
      end
   end
end

t.test('a cut file is refused, and a damaged one gives values or errors that name it', function()
   local path = saved{x = grid():byte(), a = {names = {'a', 'bc'}}}
   with(path, 'a', function(file) file:write('a/packed', grid(), chunked(2, 5, 3):setDeflate()) end)
   checkDamage(t.readFile(path), 1000)
end)

testWithH5py("so it is with h5py's files", function(file) checkDamage(t.readFile(file:filename()), 200) end)
