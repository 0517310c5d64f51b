--- torch.save, torch.load and their relatives: what survives, and what is refused.
local t = ...

local Box = torch.class('serialize.Box', {})
function Box:describe() return 'the class method' end

local function box(fields) return setmetatable(fields, Box) end

local function again(value, format) return torch.deserialize(torch.serialize(value, format)) end

local function model()
   local weights = torch.randn(2, 3):float()
   local layer = box{weight = weights:t(), row = weights[2], empty = torch.Tensor()}
   return {layer, 'a\nname', torch.LongStorage{0, 7}, 0.125}
end

local function checkModel(got, want)
   t.equal(torch.type(got[1]), 'serialize.Box')
   t.close(got[1].weight, want[1].weight)
   t.equal(got[1].weight:stride(2), 3)
   t.equal(torch.pointer(got[1].weight:storage()), torch.pointer(got[1].row:storage()))
   t.equal(got[1].empty:dim(), 0)
   t.equal(got[2] .. got[3][2] .. got[4], 'a\nname70.125')
end

local function saved(bytes) return t.writeFile(t.temporary('model.t7'), bytes) end

local function run(code, prelude)
   return t.shell(('%s %s -e %s'):format(prelude or '', t.interpreter(), t.quote("require 'torch' " .. code)))
end

-- What survives -------------------------------------------------------------------------------------------------------

for _, format in ipairs{'binary', 'ascii'} do
   t.test(format .. ' loads whichever format is named', function()
      local original, path = model(), t.temporary('model.t7')
      torch.save(path, original, format)
      for _, named in ipairs{'binary', 'ascii', 'b64'} do checkModel(torch.load(path, named), original) end
   end)

   t.test(format .. ' keeps every element type, on the host and on a device', function()
      require 'cutorch'
      for element in ('Byte Char Short Int Long Half Float Double'):gmatch('%S+') do
         for _, class in ipairs{element, 'Cuda' .. element:gsub('Float', '')} do
            local copy = again(torch[class .. 'Tensor']{{1, 10, 3}, {13, 32, 6}}:t(), format)
            t.equal(copy:type(), 'torch.' .. class .. 'Tensor')
            t.close(copy, {{1, 13}, {10, 32}, {3, 6}})
         end
      end
   end)

   t.test(format .. ' cut at any byte is an error with the name and an offset', function()
      for _, value in ipairs{model(), {torch.FloatStorage{0, 0}}} do
         local bytes = torch.serialize(value, format)
         for length = 0, #bytes - 1 do
            t.raises(function() torch.load(saved(bytes:sub(1, length))) end, 'model.t7, offset ')
         end
      end
   end)

   t.test(format .. ' with a damaged byte loads or gives an error with the name', function()
      local bytes, refused = torch.serialize(model(), format), 0
      for position = 1, #bytes do
         for byte in ('\0\4\127\255-9'):gmatch('.') do
            local damaged = bytes:sub(1, position - 1) .. byte .. bytes:sub(position + 1)
            local loaded, problem = pcall(torch.deserialize, damaged)
            if not loaded then t.contains(problem, 'data in memory, offset ') end
            refused = refused + (loaded and 0 or 1)
         end
      end
      assert(refused > #bytes)
   end)
end

t.test('the bytes are those of the format', function()
   t.equal(torch.serialize({torch.FloatTensor{0.5, 2}}, 'ascii'), table.concat({
      3, 1, 1, 1, 1, 4, 2, 3, 'V 1', 17, 'torch.FloatTensor', 1, 2, 1, 1, 4, 3, 3, 'V 1', 18, 'torch.FloatStorage', 2,
      '0.5 2\n'}, '\n'))
   t.equal(torch.serialize{[true] = 'a'}, '\3\0\0\0\1\0\0\0\1\0\0\0\5\0\0\0\1\0\0\0\2\0\0\0\1\0\0\0a')
end)

t.test("unused layers are saved with the versions and the buffers that Torch7's code needs", function()
   require 'nn'
   t.contains(torch.serialize(nn.GradientReversal(0.5), 'ascii'), 'V 2\n19\nnn.GradientReversal')
   local pairwise = 'Index MM MV CosineEmbeddingCriterion L1HingeEmbeddingCriterion MarginRankingCriterion'
   for name in pairwise:gmatch('%S+') do assert(torch.isTensor(again(nn[name]()).gradInput[2]), name) end
end)

for name, prepare in pairs{
   ['4-byte longs'] = function(file) return file:longSize(4) end,
   ['the other byte order'] = function(file) return file:bigEndianEncoding() end,
} do
   t.test(name .. ' need no flag', function()
      local original, path = model(), t.temporary('model.t7')
      local file = prepare(torch.DiskFile(path, 'w'):binary())
      file:writeObject(original)
      file:close()
      checkModel(torch.load(path), original)
   end)
end

t.test('b32 and b64 read their own width of long, and refuse the other', function()
   local original, path = model(), t.temporary('model.t7')
   for width, formats in pairs{[4] = {'b32', 'b64'}, [8] = {'b64', 'b32'}} do
      local file = torch.DiskFile(path, 'w'):binary():longSize(width)
      file:writeObject(original)
      file:close()
      checkModel(torch.load(path, formats[1]), original)
      t.raises(function() torch.load(path, formats[2]) end, 'model.t7, offset ')
   end
end)

t.test('a lone storage with 4-byte longs needs b32', function()
   local file = torch.MemoryFile():binary():longSize(4)
   file:writeObject(torch.LongStorage{5, 6})
   t.equal(torch.deserializeFromStorage(file:storage(), 'b32')[2], 6)
   t.raises(function() torch.deserializeFromStorage(file:storage()) end, 'ends too soon')
end)

t.test('ascii loads after an editor gave it CRLF line ends, a byte order mark or a blank line', function()
   local original = model()
   local text = torch.serialize(original, 'ascii')
   for _, edited in ipairs{text:gsub('\n', '\r\n'), '\239\187\191' .. text:gsub('\n', '\r\n'), text .. '\n'} do
      checkModel(torch.load(saved(edited)), original)
   end
end)

local EXACT = [[
   local x = torch.cat(torch.randn(500):mul(300):exp(), torch.Tensor{0.1, -0.5, 5e-324, 1 / 0, -1 / 0, 0 / 0})
   local value = {x, x:float(), x:totable()}
   local copy = torch.deserialize(torch.serialize(value, 'ascii'))
   for i = 1, 3 do
      for j = 1, 505 do assert(copy[i][j] == value[i][j]) end
      assert(copy[i][506] ~= copy[i][506])
   end
   io.write(('%.1f'):format(0.5))
]]

t.test('ascii keeps every float and double, infinities and NaN', function() t.equal(run(EXACT), '0.5') end)

t.test('ascii is exact under a decimal comma too', function()
   local source = t.writeFile(t.temporary('source'), 'LC_NUMERIC\ndecimal_point ","\ngrouping -1\nEND LC_NUMERIC\n')
   t.shell(('localedef -c -i %s %s'):format(t.quote(source), t.quote(t.temporary('comma'))))
   if not paths.filep(t.temporary('comma/LC_NUMERIC')) then t.skip('localedef cannot make a locale') end
   local output = run("assert(os.setlocale('comma', 'numeric')) " .. EXACT, 'LOCPATH=' .. t.quote(t.temporary('')))
   assert(output:find('^0[.,]5$'), output)
end)

t.test('where Lua has integers, sizes and whole numbers load as those, and the elements of floats as floats', function()
   local kindOf = rawget(math, 'type') or t.skip('this Lua has no integers')
   local copy = again{3, 2^60, -0.0, torch.Tensor{2}, torch.LongTensor{2}}
   local kinds = {copy[1], copy[2], copy[3], copy[4]:size(1), copy[4][1], copy[4]:sum(), copy[5][1], copy[5]:sum()}
   for i, number in ipairs(kinds) do kinds[i] = kindOf(number) end
   t.equal(table.concat(kinds, ' '), 'integer float float integer float float integer integer')
end)

t.test('cycles and shared upvalues survive', function()
   local count, loop = 0, {}
   function loop.add() count = count + 1 return count end
   function loop.get() return count, loop end
   local copy = again(loop)
   t.equal(copy.add(), 1)
   t.equal(select(2, copy.get()), copy)
   t.equal(copy.get(), debug.upvaluejoin and 1 or 0) -- Lua 5.1 cannot join upvalues
   t.equal(count, 0)
end)

t.test('an unreferenced file writes an object anew each time', function()
   local file, x = torch.MemoryFile():referenced(false), torch.Tensor{1}
   file:writeObject(x)
   file:writeObject(x:add(1))
   t.close({file:seek(1):readObject()[1], file:readObject()[1]}, {1, 2})
end)

t.test('an unrolled graph of 1,000 steps is far from the limit on nesting', function()
   require 'nngraph'
   local start = nn.Identity()()
   local state = start
   for _ = 1, 1000 do state = nn.Tanh()(nn.CAddTable(){nn.Mul()(state), start}) end
   local net, x = nn.gModule({start}, {state}), torch.Tensor{0.5}
   local nest = net
   for _ = 1, 20000 do nest = {nest} end
   nest = again(nest)
   for _ = 1, 20000 do nest = nest[1] end
   t.close(nest:forward(x), net:forward(x))
end)

t.test('nesting is limited to 50,000 levels', function()
   local chain = {}
   for _ = 2, 50000 do chain = {chain} end
   local link, depth = again(chain), 0
   while link do link, depth = link[1], depth + 1 end
   t.equal(depth, 50000)
   t.raises(function() torch.serialize{chain} end, 'nest more than 50000 deep')

   local levels = {}
   for index = 1, 50001 do levels[index] = ('3\n%d\n1\n1\n1\n'):format(index) end
   t.raises(function() torch.load(saved(table.concat(levels) .. '0\n')) end, 'model.t7', 'nest more than 50000 deep')
end)

-- What is substituted -------------------------------------------------------------------------------------------------

t.test('without cutorch, a Cuda model loads onto the host with one notice', function()
   require 'cunn'
   local net = nn.Sequential():add(nn.SpatialConvolution(1, 2, 3, 3)):add(nn.ReLU()):cuda()
   local input, path = torch.randn(1, 4, 4):cuda(), t.temporary('model.t7')
   torch.save(path, {net, input, net:forward(input):clone(), torch.CudaLongStorage{1}})
   local output = run(([[
      require 'nn'
      local net, input, expected, longs = unpack(torch.load(%q))
      io.write(torch.type(longs), ' ', tostring((net:float():forward(input) - expected):abs():max() < 1e-5))
   ]]):format(path))
   t.equal(output,
      'torch.load: cutorch is not loaded, so Cuda tensors are loaded as CPU tensors\ntorch.LongStorage true')
end)

t.test('such a model follows a script that gives it doubles, unless it is training', function()
   require 'cunn'
   local net, path = nn.Sequential():add(nn.Linear(2, 1)):cuda(), t.temporary('model.t7')
   torch.save(path, net)
   local output = run(([[
      require 'nn'
      local function try(mode, input)
         local net = torch.load(%q)
         net[mode](net)
         local finished, result = pcall(net.forward, net, input)
         return finished and result:type() or 'refused'
      end
      local x = torch.ones(2)
      io.write(try('evaluate', x), ' ', try('evaluate', x:float()), ' ', try('training', x))
   ]]):format(path))
   t.contains(output, 'cast to doubles\ntorch.DoubleTensor torch.FloatTensor refused')
end)

t.test('without cudnn, its layers load as those of nn', function()
   local bytes = torch.serialize(box{output = torch.Tensor()}, 'ascii')
   local path = saved((bytes:gsub('13\nserialize.Box', '10\ncudnn.ReLU')))
   local output = run(("require 'nn' io.write(torch.load(%q):forward(torch.Tensor{-1, 2}):sum(), '!')"):format(path))
   t.contains(output, 'loaded as those of nn')
   t.contains(output, '2!')
end)

-- The start of another Lua's bytecode, with flags that the running one does not have either.
for lua, header in pairs{
   ['LuaJIT 2.0'] = '\27LJ\1', ['another build of LuaJIT'] = '\27LJ\2\127', ['Lua 5.1'] = '\27Lua\81\255',
   ['Lua 5.2'] = '\27Lua\82\255',
} do
   t.test('functions of ' .. lua .. ' give one warning, and yield to class methods', function()
      local layer, shared = require('nn').Linear(1, 1), {}
      layer.accGradParameters = function() return shared end
      local bytes = torch.serialize{layer, function() return layer end, shared, {shared}}
      local output = run(([[
         require 'nn'
         local layer, lost, shared, later = unpack(torch.load(%q))
         layer:zeroGradParameters()
         layer:backward(torch.Tensor{2}, torch.Tensor{3})
         io.write(('%%g %%s '):format(layer.gradWeight:sum(), tostring(later[1] == shared)), select(2, pcall(lost)))
      ]]):format(saved((bytes:gsub('\27L' .. ('.'):rep(#header - 2), header)))))
      t.equal(select(2, output:gsub('torch.load: ', '')), 1)
      assert(output:find('\n6 true .*model.t7, offset %d+: a saved function could not be loaded'), output)
   end)
end

t.test('functions load in the two forms that came before upvalues had names', function()
   local first = 1
   local bytecode = string.dump(function() return first end)
   for _, start in ipairs{'6', '7\n1'} do
      t.equal(torch.load(saved(('%s\n%d\n%s\n3\n2\n1\n1\n1\n1\n5\n'):format(start, #bytecode, bytecode)))(), 5)
   end
end)

-- What is refused -----------------------------------------------------------------------------------------------------

local function tensorFile(header, storage)
   return ('4\n1 3\nV 1\n17\ntorch.FloatTensor\n%s\n4 2 3\nV 1\n18\ntorch.FloatStorage\n%s\n'):format(header, storage)
end

for name, row in pairs{
   ['an empty file'] = {'', 'the file is empty'},
   ['a web page'] = {'\n<!DOCTYPE html>', 'a web page'},
   ['a Git LFS pointer'] = {'version https://git-lfs.example/spec', 'Git LFS pointer'},
   ['a zip archive'] = {'PK\3\4', 'zip archive or a PyTorch checkpoint'},
   ['an xz archive'] = {'\2537zXZ\0', 'xz archive'},
   ['a PyTorch checkpoint'] = {'\128\2\138\10', 'a PyTorch checkpoint'},
   ['safetensors'] = {'\64\1\0\0\0\0\0\0{"a"', 'looks like safetensors'},
   ['a tar archive'] = {'model.t7' .. ('\0'):rep(249) .. 'ustar', 'tar archive'},
   ['text with spaces after its lines'] = {'1 \n5 \n', 'spaces added'},
   ['text without its last newline'] = {'1\n5', 'add a newline'},
   ['a file of zeros'] = {('\0'):rep(100), 'starts with zeros'},
   ['UTF-16'] = {'\255\2544\0\n\0', 'converted to UTF-16'},
   ['too many dimensions'] = {tensorFile('300' .. (' 1'):rep(601), '1 1'), 'a tensor has 300 dimensions'},
   ['prose'] = {'Dear reader', 'not a Torch7 file'},
   ['an unknown class'] = {'4\n1\n3\nV 1\n8\nlmdb.env\n', 'unknown Torch class <lmdb.env>', "require 'lmdb'"},
   ['a huge string'] = {'2\n2000000000\nab\n', 'to hold 2000000000 characters'},
   ['a huge storage'] = {tensorFile('1 2 1 1', '4000000000000 1 2'), 'to hold 4000000000000 elements'},
   ['a negative length'] = {tensorFile('1 2 1 1', '-2 1 2'), 'damaged: -2 elements'},
   ['a negative stride'] = {tensorFile('1 2 -1 2', '2 1 2'), 'a stride of -1'},
   ['a view outside its storage'] = {tensorFile('1 2 5 1', '2 1 2'), 'element 6 of a storage that has 2'},
   ['sizes that overflow'] = {tensorFile('2 4000000000 4000000000 0 0 1', '1 1'), 'too large'},
   ['a key that is nil'] = {'3\n1\n1\n0\n0\n', 'the key nil'},
} do
   t.test(name .. ' is refused', function()
      t.raises(function() torch.load(saved(row[1])) end, 'model.t7, offset ', unpack(row, 2))
   end)
end

t.test('an unknown class comes with the package that defines it, where its name tells that', function()
   for class, advice in pairs{
      ['nn.Linear'] = "require 'nn'", ['nn.gModule'] = "require 'nngraph'", Mine = 'define it',
      ['nn.Sequencer'] = "require 'rnn'",
   } do
      local path = saved(('4\n1\n3\nV 1\n%d\n%s\n3\n2\n0\n'):format(#class, class))
      t.contains(run(('torch.load(%q)'):format(path)), ('<%s>: %s before loading'):format(class, advice))
   end
end)

t.test('a missing file, a directory and an unknown format are refused', function()
   t.raises(function() torch.load(t.temporary('absent')) end, 'absent', 'No such file')
   t.raises(function() torch.load(t.temporary('')) end, t.temporary(''), 'Is a directory')
   t.raises(function() torch.save(t.temporary('absent/x'), 1) end, 'absent/x', 'No such file')
   t.raises(function() torch.serialize(1, 'xml') end, "got 'xml'")
end)

t.test('what cannot be written is named by its place', function()
   t.raises(function() torch.serialize{all = {{log = io.stdout}}} end, 'Unwritable', '<userdata> at <?>.all.1.log')
   local shrunk = torch.Tensor(4)
   shrunk:storage():resize(1)
   t.raises(function() torch.serialize(shrunk) end, 'a storage that has 1')
end)

t.test('text whose lines end in carriage returns alone loads', function()
   t.equal(torch.load(saved((torch.serialize({'a\nb'}, 'ascii'):gsub('\n', '\r'))))[1], 'a\nb')
end)
