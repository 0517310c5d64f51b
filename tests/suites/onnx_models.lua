--- Whole models in ONNX Runtime, and `th --export` to ONNX.
-- TORCH7_WAIFU2X_DATA names the folder of waifu2x's models and recorded tiles.
local t = ...
require 'cudnn'
require 'nngraph'
local models = require 'lib.models'
local onnx = require 'onnx'
local runtime = require 'lib.runtime'

local R, chain = models.random, models.chain

-- The command runs with no GPU and no stand-in.
local function export(source, options)
   local target = t.temporary('out.onnx')
   local output, status = t.shell(('cd %s && CUTORCH_DEVICE= %s --export %s %s %s'):format(t.quote(t.temporary('')),
      t.shell('realpath ' .. t.launcher()):gsub('\n', ''), t.quote(source), t.quote(target), options))
   return output, status, target
end

local function saved(value)
   torch.save(t.temporary('model.t7'), value)
   return t.temporary('model.t7')
end

local function exported(value, options)
   runtime.need(t)
   local output, status, target = export(type(value) == 'string' and value or saved(value), options)
   assert(status == 0, output)
   return target, output
end

local function count(text, part) return select(2, text:gsub(part, '')) end

for _, name in ipairs{'upconv_7/photo', 'cunet/art'} do
   t.test(name .. ' of waifu2x gives the recorded tile, and ours at another size', function()
      local data = paths.concat(os.getenv('TORCH7_WAIFU2X_DATA') or t.skip('TORCH7_WAIFU2X_DATA is not set'))
      local source = ('%s/models/%s/scale2.0x_model.t7'):format(data, name)
      local tile = torch.load(('%s/expected/%s_scale2.0x.tile.t7'):format(data, (name:gsub('/', '_'))))
      local path, output = exported(source, '--input ' .. table.concat(tile.input:size():totable(), 'x'))
      t.contains(output, 'input: float[batch, 3, height, width]')
      t.close(runtime.run(t, path, tile.input)[1], tile.output, 1e-4)
      require 'upscale.w2nn'
      runtime.compare(t, path, torch.load(source), torch.rand(2, 3, 80, 92):cuda(), 1e-4)
   end)
end

-- A style network's own layers. The normalisation is a batch norm, in training, over the planes of all samples.
local STYLE_LAYERS = [[
   require 'nn'
   local Norm = torch.class('project.PlaneNorm', 'nn.Module', {})
   function Norm:__init(planes)
      nn.Module.__init(self)
      self.weight, self.bias = torch.rand(planes), torch.randn(planes)
   end
   function Norm:updateOutput(x)
      local samples, planes, height, width = unpack(x:size():totable())
      if self.samples ~= samples then
         self.samples, self.inner = samples, nn.SpatialBatchNormalization(samples * planes):type(x:type())
      end
      for _, name in ipairs{'weight', 'bias'} do self.inner[name]:repeatTensor(self[name], samples) end
      self.inner:training()
      self.output = self.inner:forward(x:view(1, samples * planes, height, width)):viewAs(x)
      return self.output
   end
   local Crop = torch.class('project.BorderCrop', 'nn.Module', {})
   function Crop:updateOutput(x)
      self.output:resize(x:size(1), x:size(2), x:size(3) - 4, x:size(4) - 4)
      return self.output:copy(x[{{}, {}, {3, x:size(3) - 2}, {3, x:size(4) - 2}}])
   end
   return Norm.new, Crop.new
]]

t.test('a style network with instance normalisation and residual crops', function()
   local Norm, Crop = assert(loadstring(STYLE_LAYERS))()
   local function unit(convolution) return chain(convolution, Norm(convolution.nOutputPlane), nn.ReLU(true)) end
   local function residual()
      local inner = chain(unit(nn.SpatialConvolution(8, 8, 3, 3)), nn.SpatialConvolution(8, 8, 3, 3), Norm(8))
      return chain(nn.ConcatTable():add(inner):add(Crop()), nn.CAddTable())
   end
   local model = chain(nn.SpatialReflectionPadding(8), unit(nn.SpatialConvolution(3, 4, 9, 9, 1, 1, 4, 4)),
      unit(nn.SpatialConvolution(4, 8, 3, 3, 2, 2, 1, 1)), residual(), residual(),
      unit(nn.SpatialFullConvolution(8, 4, 3, 3, 2, 2, 1, 1, 1, 1)), nn.SpatialConvolution(4, 3, 9, 9, 1, 1, 4, 4),
      nn.Tanh(), nn.MulConstant(150)):float()
   model:forward(R(4, 3, 16, 16):float())
   local source = saved{model = model, opt = {size = 32}}

   local output, status = export(source, '--input 1x3x32x32')
   t.contains(output, 'layer 2.2 of nn.Sequential (project.PlaneNorm)')
   t.contains(output, 'with -l')
   t.equal(status, 1)

   t.writeFile(t.temporary('style.lua'), STYLE_LAYERS)
   local path, summary = exported(source, '--input 1x3x32x32 -l style')
   t.contains(summary, 'input: float[batch, 3, height, width]')
   for _, x in ipairs{R(1, 3, 32, 32), R(3, 3, 21, 45)} do runtime.compare(t, path, model, x:float(), 1e-4) end
   t.equal(count(runtime.listing(t, path), 'InstanceNormalization='), 7)
end)

-- A U-Net whose activations work in place, so that each skip connection carries what the layer after it has left.
local function generator(library, dropout)
   local input, widths = nn.Identity()(), {4, 8, 8, 8}
   local skips = {library.SpatialConvolution(3, 4, 4, 4, 2, 2, 1, 1)(input)}
   for level = 2, #widths do
      local down = library.SpatialConvolution(widths[level - 1], widths[level], 4, 4, 2, 2, 1, 1)
      skips[level] = down(nn.LeakyReLU(0.2, true)(skips[level - 1]))
      if level < #widths then skips[level] = library.SpatialBatchNormalization(widths[level])(skips[level]) end
   end
   local x, planes = skips[#widths], widths[#widths]
   for level = #widths - 1, 1, -1 do
      x = library.SpatialFullConvolution(planes, widths[level], 4, 4, 2, 2, 1, 1)(library.ReLU(true)(x))
      x = nn.Dropout(dropout)(library.SpatialBatchNormalization(widths[level])(x))
      x, planes = nn.JoinTable(2){x, skips[level]}, 2 * widths[level]
   end
   x = library.SpatialFullConvolution(planes, 3, 4, 4, 2, 2, 1, 1)(library.ReLU(true)(x)):annotate{name = 'last'}
   local model = nn.gModule({input}, {library.Tanh()(x)}):cuda()
   model:forward(R(2, 3, 16, 16):cuda())
   return model
end

t.test('a pix2pix generator from a cudnn checkpoint', function()
   local model = generator(cudnn, 0.5)
   local path, summary = exported(model, '--input 1x3x16x16')
   t.contains(summary, 'input: float[batch, 3, height, width]\n  output: float[batch, 3, ')
   model:evaluate()
   for _, x in ipairs{R(1, 3, 16, 16), R(3, 3, 48, 32)} do runtime.compare(t, path, model, x:cuda()) end
   local listing = runtime.listing(t, path)
   assert(listing:find(' ConvTranspose=%d+:last/nn.SpatialFullConvolution/ConvTranspose '), listing)
   t.contains(listing, 'initializer=2/nn.SpatialConvolution/weight')
   t.equal(count(listing, 'Concat=') + count(listing, 'Reshape=') + count(listing, 'Slice='), 3)
end)

t.test('with --keep-mode, batch norm uses the statistics of the batch', function()
   local model = generator(nn, 0)
   local path = exported(model, '--input 1x3x32x32 --keep-mode')
   for _, x in ipairs{R(1, 3, 32, 32), R(3, 3, 48, 32)} do runtime.compare(t, path, model, x:cuda(), 1e-4) end
end)

-- Takes its classes as floats, and keeps an identity matrix for them.
local ONE_HOT = [[
   local Rows = torch.class('project.UnitRows', 'nn.Module', {})
   function Rows:updateOutput(x)
      self.eye = self.eye or torch.eye(7):typeAs(self.output)
      self.output:resize(x:size(1), 7):zero()
      return self.output:copy(self.eye:index(1, x:long()))
   end
   return Rows.new
]]

t.test('a char-rnn cell, among the other things of its checkpoint', function()
   local Rows = assert(loadstring(ONE_HOT))()
   local inputs, outputs, width = {nn.Identity()()}, {}, 5
   local x, size = Rows()(inputs[1]), 7
   for _ = 1, 2 do
      local cell, hidden = nn.Identity()(), nn.Identity()()
      local sums = nn.CAddTable(){nn.Linear(size, 4 * width)(x), nn.Linear(width, 4 * width)(hidden)}
      local gates = {nn.SplitTable(2)(nn.Reshape(4, width)(sums)):split(4)}
      for i, gate in ipairs(gates) do gates[i] = nn[i < 4 and 'Sigmoid' or 'Tanh']()(gate) end
      local nextCell = nn.CAddTable(){nn.CMulTable(){gates[2], cell}, nn.CMulTable(){gates[1], gates[4]}}
      x, size = nn.CMulTable(){gates[3], nn.Tanh()(nextCell)}, width
      inputs[#inputs + 1], inputs[#inputs + 2], outputs[#outputs + 1], outputs[#outputs + 2] = cell, hidden, nextCell, x
   end
   outputs[5] = nn.LogSoftMax()(nn.Linear(width, 7)(nn.Dropout(0.5)(x)))
   local model = nn.gModule(inputs, outputs)
   t.writeFile(t.temporary('rows.lua'), "require 'nn' " .. ONE_HOT)
   local source = saved{protos = {rnn = model, criterion = nn.ClassNLLCriterion()}, vocab = {a = 1}, epoch = 2}
   model:evaluate()
   for _, classes in ipairs{'1', '1:long'} do
      local path, summary = exported(source, '-l rows --input ' .. classes .. (' --input 1x5'):rep(4))
      t.contains(summary, 'input.5: float[batch, 5]\n  output.1: float[batch, 5]')
      for _, batch in ipairs{1, 6} do
         local function state() return R(batch, width) end
         runtime.compare(t, path, model, {torch.Tensor(batch):random(7), state(), state(), state(), state()})
      end
   end
end)

t.test('a classifier that drops a batch of one still leaves the batch free, and says so', function()
   local model = chain(nn.SpatialConvolution(1, 2, 3, 3), nn.SpatialMaxPooling(2, 2), nn.View(18), nn.Linear(18, 4))
   local summary = runtime.check(t, model, R(1, 1, 8, 8), R(5, 1, 8, 8))
   t.equal(summary.inputs[1].sizes[1], 'batch')
   t.contains(table.concat(summary.notes), 'where batch is 1, the output keeps a dimension that the model drops')
end)

t.test('unpooling follows its pooling', function()
   for family, size in pairs{Spatial = {2, 2}, Volumetric = {2, 3, 2, 2, 3, 2, 1, 1, 0}} do
      local pool = nn[family .. 'MaxPooling'](unpack(size))
      local model = chain(pool, nn.Tanh(), nn[family .. 'MaxUnpooling'](pool))
      local function planes(batch, ...) return R(batch, 2, select(family == 'Spatial' and 2 or 1, ...)) end
      runtime.check(t, model, planes(2, 4, 6, 4), planes(3, 5, 7, 9))
   end
end)

t.test('shared and transposed weights are stored once', function()
   local first, tied = nn.Linear(20, 20), nn.Linear(20, 20, false)
   tied.weight = first.weight:t()
   local _, path = runtime.check(t, chain(first, first:clone('weight', 'bias'), first, tied), R(2, 20))
   t.equal(count(runtime.listing(t, path), 'initializer='), 2)
end)

t.test('weights past the limit go to a second file', function()
   runtime.need(t)
   local model, path = chain(nn.Linear(30, 40), nn.View(-1, 8), nn.Linear(8, 50)), t.temporary('large.onnx')
   t.equal(onnx.export(model, R(2, 30), path, {externalAbove = 4000}).data, path .. '.data')
   assert(#t.readFile(path) < 2000)
   runtime.compare(t, path, model, R(3, 30))
end)

t.test("a recurrent stack is ONNX's own, with free time and batch, and takes states from another", function()
   local Pair = torch.class('models.Pair', 'nn.Container', {})
   function Pair:updateOutput(input)
      local encoder, decoder = unpack(self.modules)
      encoder:forward(input[1])
      decoder.hiddenInput, decoder.cellInput = encoder.hiddenOutput, encoder.cellOutput
      return decoder:forward(input[2])
   end
   local model = Pair.new():add(cudnn.LSTM(3, 4, 2)):add(cudnn.LSTM(2, 4, 2)):cuda()
   local _, path = runtime.check(t, model, {R(5, 2, 3):cuda(), R(4, 2, 2):cuda()},
      {R(2, 7, 3):cuda(), R(9, 7, 2):cuda()})
   t.equal(count(runtime.listing(t, path), 'LSTM='), 4)
end)

t.test('a recurrent stack that remembers its states takes and gives them', function()
   local model = chain(cudnn.GRU(3, 4, 2, false, 0, true))
   local path, summary = exported(model, '--input 5x2x3')
   t.contains(summary, '1.hidden.next: float[2, ')
   local state = torch.zeros(2, 3, 4)
   for _ = 1, 2 do
      local x = R(6, 3, 3)
      local got = runtime.run(t, path, {x, state})
      t.close(got[1], model:forward(x:cuda()), 1e-5)
      state = got[2]
   end
end)

t.test('the command lists the models of a checkpoint, and takes a path, nested inputs and --fixed', function()
   local second = chain(nn.FlattenTable(), nn.CAddTable())
   local source = saved{nets = {nn.Tanh(), ['a.b'] = second}}
   local output, status = export(source, '--input 2')
   t.contains(output, 'it has 2 models. Choose one:\n  --model nets.1  <nn.Tanh>\n  --model nets.a.b  <nn.Sequential>')
   t.equal(status, 1)
   t.contains(export(source, '--input 2 --model nets.3'), 'there is no model at nets.3')
   local path, summary = exported(source, "--model nets.a.b --input 2x3 --input='{2x3, 2x3}' --fixed")
   t.contains(summary, 'input.2.2: float[2, 3]')
   runtime.compare(t, path, second, {R(2, 3), {R(2, 3), R(2, 3)}})
   t.contains(export(saved{1, 2}, '--input 2'), 'there is no model in it')
end)

t.test('the list of models gives paths that can be typed', function()
   local output = export(saved{['net é'] = nn.Tanh(), ['\27[2J\194\155'] = nn.Abs()}, '--input 2')
   t.contains(output, "--model '?[2J?'  <nn.Abs>\n  --model 'net é'  <nn.Tanh>")
end)

t.test('an input of longs has the sizes that were given', function()
   local model = chain(nn.LookupTable(9, 4), nn.Sum(2))
   local path, summary = exported(model, '--input 1x5:long')
   t.contains(summary, 'input: int64[batch, input_dim2]')
   runtime.compare(t, path, model, torch.LongTensor(3, 7):random(9))
end)

t.test("an example of doubles serves a model of floats", function()
   local model, path = nn.Linear(3, 2):float(), t.temporary('out.onnx')
   onnx.export(model, torch.DoubleTensor(4, 3):uniform(), path)
   runtime.compare(t, path, model, R(5, 3):float())
end)

t.test('the command runs no function of the file, and does not put the method in its place', function()
   local layer = nn.Tanh()
   layer.updateOutput = assert(loadstring(('io.open(%q, "w"):close()'):format(t.temporary('ran'))))
   local output, status, target = export(saved(chain(nn.Copy(), layer)), '--input 2x3')
   t.contains(output, 'layer 2 of nn.Sequential (nn.Tanh)')
   t.contains(output, 'loaded as data')
   t.equal(status, 1)
   t.equal(io.open(t.temporary('ran')) or io.open(target), nil)
end)

t.test('a rule can stand for a class that is not defined', function()
   local layer = torch.class('models.Doubler', 'nn.Module', {}).new()
   t.writeFile(t.temporary('rules.lua'), "require('onnx').register('models.Doubler', function(_, x) return x * 2 end)")
   t.close(runtime.run(t, exported(chain(layer), '-l rules --input 2'), torch.Tensor{1, 2})[1], {2, 4})
end)

t.test('a bad command line is refused', function()
   for options, says in pairs{
      [''] = 'needs the size of each input', ['--input 1x0'] = 'such as 1x3x256x256', ['--input 2:text'] = 'got 2:text',
      ['--input'] = 'needs an argument', ['--input 2 --opset 9'] = 'unknown option --opset',
      ['--input 99999x99999'] = 'more than 2^31',
   } do
      local output, status = export(saved(nn.Tanh()), options)
      t.contains(output, says)
      t.equal(status, 2)
   end
end)
