--- `th --inspect` and `th --export`, which run in a process that has no model code.
local t = ...
require 'cunn'
require 'nngraph'

local Gate = torch.class('checkpoint.Gate', 'nn.Module', {})

local function th(command, ...)
   local words = {t.launcher(), command}
   for i, word in ipairs{...} do words[2 + i] = t.quote(word) end
   return t.shell(table.concat(words, ' '))
end

local function saved(value)
   torch.save(t.temporary('model.t7'), value)
   return t.temporary('model.t7')
end

local ELEMENTS = {U8 = 'Byte', I8 = 'Char', I16 = 'Short', I32 = 'Int', I64 = 'Long', F16 = 'Half', F32 = 'Float',
   F64 = 'Double'}

-- The tensors of a value's export by name, and its metadata.
local function exported(value)
   local found, json = pcall(require, 'cjson')
   if not found then t.skip('lua-cjson is not installed') end
   local path = t.temporary('out.safetensors')
   local output, status = th('--export', saved(value), path)
   assert(status == 0, output)
   local file, bytes = torch.DiskFile(path):binary(), 0
   local start = 8 + file:readLong()
   local header, tensors = json.decode(file:readChar(start - 8):string()), {}
   for name, entry in pairs(header) do
      if name ~= '__metadata__' then
         local element, first, last = ELEMENTS[entry.dtype], unpack(entry.data_offsets)
         local x = torch[element .. 'Tensor']():resize(unpack(entry.shape))
         file['read' .. element](file:seek(start + first + 1), x:storage())
         t.equal(file:position(), start + last + 1)
         t.equal((start + first) % x:elementSize(), 0)
         tensors[name], bytes = x, bytes + last - first
      end
   end
   t.equal(file:seekEnd():position(), start + bytes + 1)
   file:close()
   return tensors, header.__metadata__
end

local function checkExport(value, want)
   local got, metadata = exported(value)
   for name, x in pairs(want) do t.close(assert(got[name], name .. ' is missing'), x) end
   for name in pairs(got) do assert(want[name], name .. ' is one too many') end
   return metadata
end

local function used(model, input)
   model:backward(input, model:forward(input))
   return model
end

t.test('inspect shows structure, settings, shapes and the classes as they were saved', function()
   local layer = nn.Linear(3, 2):cuda()
   local path = saved{epoch = 7, note = 'a\27[2J', net = nn.Sequential():add(layer):add(layer), hook = function() end}
   local output, status = th('--inspect', path)
   t.equal(status, 0)
   t.contains(output, path .. ": table epoch=7 note='a\\027[2J'\n  hook: function\n  net: nn.Sequential")
   t.contains(output, "\n      1: nn.Linear _type='torch.CudaTensor'\n        bias: torch.CudaTensor 2\n")
   t.contains(output, 'weight: torch.CudaTensor 2x3\n      2: nn.Linear, the same as net.modules.1\n')
   t.equal(output:find('torch.load'), nil)
end)

t.test('inspect abridges long lists and deep nests', function()
   local chain = {}
   for _ = 1, 5000 do chain = {chain} end
   local output = th('--inspect', saved{chain = chain, list = torch.range(1, 1000):totable()})
   t.contains(output, '24=24 and 976 more\n')
   t.contains(output, 'too deep to show\n')
end)

local function series(format, ...)
   local file = torch.DiskFile(t.temporary('series.t7'), 'w')
   file[format](file)
   for i = 1, select('#', ...) do file:writeObject((select(i, ...))) end
   file:close()
   return t.temporary('series.t7')
end

for _, format in ipairs{'binary', 'ascii'} do
   t.test('inspect and export take every value in a row: ' .. format, function()
      local layer = nn.Linear(3, 2)
      local path = series(format, torch.Tensor(), layer, nil, 'end', layer)
      local output, status = th('--inspect', path)
      t.equal(status, 0)
      t.contains(output, path .. ': 5 values in a row\n  1: torch.DoubleTensor')
      t.contains(output, "weight: torch.DoubleTensor 2x3\n  4: 'end'\n  5: nn.Linear, the same as 2\n")
      t.equal(output:find('th: '), nil)
      t.equal(th('--export', path, t.temporary('out')), t.temporary('out') .. ': 2 tensors\n')
      t.contains(t.readFile(t.temporary('out')), '"2.weight"')
   end)
end

t.test('inspect says where a row of values breaks off, and when a class may have written the rest', function()
   local bytes = t.readFile(series('binary', 7, torch.ones(40)))
   local output = th('--inspect', t.writeFile(t.temporary('cut.t7'), bytes:sub(1, -9)))
   t.contains(output, 'offset 12: the rest of the file is left out')
   t.contains(output, 'cut.t7: 7\n')
   output = th('--inspect', series('binary', torch.factory('checkpoint.Gate')(), 7))
   t.contains(output, 'perhaps <checkpoint.Gate>')
   t.contains(output, '2: 7\n')
end)

t.test('export keeps weights and running statistics, and leaves out gradients and buffers', function()
   local convolution, norm = nn.SpatialConvolution(1, 2, 3, 3):noBias(), nn.SpatialBatchNormalization(2)
   local left, right = nn.CMul(1, 2, 1, 1), nn.PReLU()
   local net = nn.Sequential():add(convolution):add(norm):add(nn.SpatialMaxPooling(2, 2)):add(nn.Dropout())
      :add(nn.ConcatTable():add(left):add(right)):add(nn.CAddTable()):add(nn.View(-1))
   local metadata = checkExport(used(net, torch.randn(2, 1, 6, 6)), {
      ['modules.1.weight'] = convolution.weight,
      ['modules.2.weight'] = norm.weight, ['modules.2.bias'] = norm.bias,
      ['modules.2.running_mean'] = norm.running_mean, ['modules.2.running_var'] = norm.running_var,
      ['modules.5.modules.1.weight'] = left.weight, ['modules.5.modules.2.weight'] = right.weight,
   })
   t.equal(metadata['modules.2'], 'nn.SpatialBatchNormalization')
end)

t.test('export takes cudnn layers and custom classes, inside a checkpoint table', function()
   require 'cudnn'
   local convolution, gate = cudnn.SpatialConvolution(1, 2, 1, 1):cuda(), torch.factory('checkpoint.Gate')()
   local net = nn.Sequential():add(convolution):add(gate)
   gate.noise, gate.gradScale, gate.banks, gate.output = torch.randn(2), torch.randn(1), {torch.randn(3)}, nn.Mul()
   checkExport({model = net, last = gate, output = torch.Tensor{5}}, {
      ['model.modules.1.weight'] = convolution.weight, ['model.modules.1.bias'] = convolution.bias,
      ['model.modules.2.noise'] = gate.noise, ['model.modules.2.gradScale'] = gate.gradScale,
      ['model.modules.2.banks.1'] = gate.banks[1], ['model.modules.2.output.weight'] = gate.output.weight,
      output = {5},
   })
   t.equal(getmetatable(gate), Gate)
end)

t.test('export gives shared weights and repeated layers under each path, and ends on cycles', function()
   local layer = nn.Linear(2, 2):noBias()
   local net = nn.Sequential():add(layer):add(layer:clone('weight', 'gradWeight')):add(layer)
   net:getParameters()
   net.modules[4], layer.owner = net, net
   checkExport(net, {
      ['modules.1.weight'] = layer.weight, ['modules.2.weight'] = layer.weight, ['modules.3.weight'] = layer.weight,
   })
end)

t.test('export finds a table that is also some output', function()
   local layer, data = nn.Identity(), {torch.Tensor{1, 2}}
   layer:forward(data)
   checkExport({layer, {{{data}}}}, {['2.1.1.1.1'] = {1, 2}})
end)

for name, age in pairs{['an nngraph'] = function() end, ['an old nngraph'] = function(net) net.modules = nil end} do
   t.test('export names the layers of ' .. name .. ' in the order of evaluation', function()
      local first, second, x = nn.Mul(), nn.Add(2), nn.Identity()()
      local net = used(nn.gModule({x}, {nn.CAddTable(){x, second(first(x))}}), torch.randn(2))
      age(net)
      checkExport(net, {['modules.2.weight'] = first.weight, ['modules.3.bias'] = second.bias})
   end)
end

t.test('export looks inside nn.GPU and nn.DataParallelTable', function()
   local inner, replicated = nn.Mul(), nn.Mul():cuda()
   local got = exported{nn.GPU(inner, 2):cuda(), nn.DataParallelTable(1):add(replicated, {1, 2})}
   t.close(got['1.modules.1.weight'], inner.weight)
   t.close(got['2.modules.1.weight'], replicated.weight)
end)

t.test('export keeps each element type, and the order of a view', function()
   local value = {}
   for _, element in pairs(ELEMENTS) do value[element] = torch[element .. 'Tensor']{{1, 2, 3}, {4, 5, 6}}:t() end
   local got = exported(value)
   for element, x in pairs(value) do
      t.equal(got[element]:type(), x:type())
      t.close(got[element], x)
   end
end)

t.test('export has a name for every key', function()
   local function one(value) return torch.Tensor{value} end
   checkExport({
      one(1), ['1'] = one(2), ['"\\\n'] = one(3), ['\195\169'] = one(4), ['\233'] = one(5), __metadata__ = one(6),
      [{one(7)}] = torch.FloatStorage{8},
   }, {
      ['1'] = {1}, ['1#2'] = {2}, ['"\\\n'] = {3}, ['\195\169'] = {4}, ['%E9'] = {5}, ['__metadata__#2'] = {6},
      ['key#1.1'] = {7}, ['value#1'] = {8},
   })
   checkExport(one(9), {tensor = {9}})
end)

local function doubling(levels)
   local net = nn.Mul()
   for _ = 1, levels do net = nn.Sequential():add(net):add(net) end
   return net
end

for says, make in pairs{
   ['there is no tensor to export'] = function() return {1} end,
   ['x repeats 1 elements into'] = function() return {x = torch.ones(1):expand(2^40)} end,
   ['more names than a safetensors file can hold'] = function() return {[('k'):rep(1e6)] = doubling(60)} end,
} do
   t.test('export says: ' .. says, function()
      local target = t.writeFile(t.temporary('out'), 'earlier')
      local output, status = th('--export', saved(make()), target)
      t.contains(output, says)
      t.equal(status, 1)
      t.equal(t.readFile(target), 'earlier')
   end)
end

t.test('a bad file or command line gives a message, and no traceback', function()
   local page = t.writeFile(t.temporary('page.t7'), '<html>')
   t.equal(th('--inspect', page),
      'th: ' .. page .. ', offset 0: this is not a Torch7 file: it looks like a web page\n')
   local path = saved(nn.Mul())
   t.contains(th('--export', path, t.temporary('./model.t7')), 'would replace the file itself')
   t.contains(th('--export', path, page), 'would replace a checkpoint')
   t.equal(t.readFile(page), '<html>')
   t.contains(th('--export', 'absent.t7', t.temporary('out')), 'th: cannot open <absent.t7>')
   t.contains(th('--export', path, '/dev/full'), 'No space left')
   t.equal(select(2, th('--export', path)), 2)
   t.equal(select(2, th('--inspect')), 2)
end)
