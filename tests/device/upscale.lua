--- The example upscaler and its trainer, on small models made here.
local t = ...
package.path = t.root .. '/examples/?.lua;' .. package.path
require 'cunn'
require 'image'
require 'paths'
local Model = require 'upscaler.model'
local picture = require 'upscaler.picture'
local resample = require 'upscaler.resample'
local w2nn = require 'upscaler.w2nn'

local function noise(...) return torch.rand(...):float() end

local function saved(net, format)
   local path = t.temporary('model.t7')
   torch.save(path, net, format)
   return path
end

local function loaded(net) return Model.load(saved(net), 'torch.CudaTensor') end

-- A 3x3 box blur of each channel.
local function blur(channels)
   local layer = nn.SpatialConvolutionMM(channels, channels, 3, 3):noBias()
   layer.weight:zero()
   for i = 1, channels do layer.weight[i]:narrow(1, 9 * i - 8, 9):fill(1 / 9) end
   return layer
end

-- As in the oldest files, neither has `w2nn_` fields. The first wants its input already enlarged.
local function blurring(channels)
   local leaky = w2nn.LeakyReLU()
   leaky.negative_scale = 0.1
   return nn.Sequential():add(blur(channels)):add(leaky):add(nn.View(-1):setNumInputDims(3))
end

local function enlarging()
   return nn.Sequential():add(nn.SpatialConvolution(3, 4, 3, 3)):add(nn.SpatialFullConvolution(4, 3, 4, 4, 2, 2, 3, 3))
end

local function run(script, environment, ...)
   local words = {environment, t.interpreter(), t.quote(t.root .. '/examples/' .. script)}
   for _, word in ipairs{...} do words[#words + 1] = t.quote(word) end
   return t.shell(table.concat(words, ' '))
end

local function succeed(...)
   local output, status = run(...)
   assert(status == 0, output)
   return output
end

local function savedPicture(name, planes)
   local path = t.temporary(name)
   image.save(path, planes)
   return path
end

t.test('resampling keeps pixel centres aligned', function()
   local function ramp(count) return torch.range(1, count):view(1, 1, count):expand(1, 2, count) end
   t.close(resample.bicubic(ramp(8))[1][1]:narrow(1, 5, 8), torch.linspace(2.75, 6.25, 8), 1e-12)
   t.close(resample.shrink(ramp(16))[1][1]:narrow(1, 3, 4), {5.5, 7.5, 9.5, 11.5}, 1e-12)
   t.close(resample.nearest(torch.Tensor{{1, 2}}), {{1, 1, 2, 2}, {1, 1, 2, 2}})
end)

for name, build in pairs{
   ['a model that enlarges'] = enlarging,
   ['a model that does not'] = function() return blurring(3) end,
   ['a model with valid sizes'] = function()
      local net = enlarging()
      net.w2nn_valid_input_size = {20, 24, 28, 100}
      return net
   end,
} do
   t.test('tiles give what one piece gives, with ' .. name, function()
      local model, planes, tiles = loaded(build()), noise(3, 41, 29), 0
      local tiled = model:double(planes, 24, function() tiles = tiles + 1 end)
      assert(tiles >= 4)
      t.close(tiled, model:double(planes, 100), 1e-5)
      t.close(model:double(noise(3, 1, 1), 24):size():totable(), {3, 2, 2})
   end)
end

t.test('tiles of a model that takes means are faded together', function()
   local mean = nn.Sequential():add(nn.Mean(-1)):add(nn.Mean(-1)):add(nn.View(-1, 1, 1, 1))
   local net = nn.Sequential():add(blur(1)):add(nn.ConcatTable():add(nn.Identity()):add(mean)):add(w2nn.ScaleTable())
   local planes = torch.FloatTensor(1, 4, 60):fill(0.5)
   planes:narrow(3, 51, 10):fill(1) -- brightens the second of two tiles, by about 0.08
   local row = loaded(net):double(planes, 70)[1][1]
   assert(row[90] - row[1] > 0.05)
   t.close(row:narrow(1, 2, 89), row:narrow(1, 1, 89), 0.02)
end)

for _, channels in ipairs{1, 3} do
   t.test(('a %d-channel model takes grey and colour pictures'):format(channels), function()
      local model = loaded(blurring(channels))
      for _, colour in ipairs{{0.3}, {0.9, 0.5, 0.1}} do
         local flat = torch.FloatTensor(colour):view(-1, 1, 1)
         t.close(picture.double(model, flat:expand(#colour, 5, 6), nil, 64), flat:expand(#colour, 10, 12), 1e-5)
      end
   end)
end

t.test('alpha is kept, and invisible black leaves no fringe', function()
   local planes, out = torch.zeros(4, 12, 12), t.temporary('out.png')
   planes[{{}, {4, 9}, {4, 9}}] = 1
   succeed('upscale.lua', '', savedPicture('in.png', planes), out, '-model', saved(blurring(3)))
   local result = image.load(out, nil, 'byte')
   t.close(result[4][12]:narrow(1, 1, 12), {0, 0, 0, 0, 0, 52, 203, 255, 255, 255, 255, 255})
   for channel = 1, 3 do t.equal(result[channel][result[4]:gt(0)]:min(), 255) end
end)

t.test('a grey JPEG stays grey, and the device and progress are shown', function()
   local out = t.temporary('out.jpg')
   local output = succeed('upscale.lua', '', savedPicture('in.jpg', noise(1, 9, 70)), out,
                          '-tile', '64', '-model', saved(enlarging()))
   t.contains(output, cutorch.isStandIn() and 'Running on the CPU' or 'Running on the GPU')
   t.contains(output, 'Tile 2 of 2')
   t.close(image.load(out):size():totable(), {1, 18, 140})
end)

t.test('an ascii model of CudaTensors runs where there is no GPU', function()
   local net, input, out = enlarging():cuda(), savedPicture('in.png', noise(3, 6, 5)), t.temporary('out.png')
   local output = succeed('upscale.lua', 'env -u CUTORCH_DEVICE CUDA_VISIBLE_DEVICES=', input, out,
                          '-model', saved(net, 'ascii'))
   t.contains(output, 'Running on the CPU')
   t.close(image.load(out), loaded(net):double(picture.load(input), 64):clamp(0, 1), 0.51 / 255)
end)

local function withField(name, value)
   local net = enlarging()
   net[name] = value
   return saved(net)
end

-- Each case replaces some of a good command's `input`, `output` and `model`.
local BAD_INPUT = {
   {'a missing picture', 'none.png', function(c) c.input = t.temporary('none.png') end},
   {'a picture that is not one', 'in.png', function(c) t.writeFile(c.input, '<html>Not found</html>') end},
   {'a cut-off picture', 'in.png', function(c) t.writeFile(c.input, t.readFile(c.input):sub(1, 60)) end},
   {'an unknown output format', 'must end in .png', function(c) c.output = t.temporary('out.doc') end},
   {'a missing output folder', 'no such folder', function(c) c.output = t.temporary('none/out.png') end},
   {'alpha into JPEG', 'transparency', function(c)
      c.input, c.output = savedPicture('in.png', noise(4, 5, 5)), t.temporary('out.jpg')
   end},
   {'a missing model', 'none.t7', function(c) c.model = t.temporary('none.t7') end},
   {'a cut-off model', 'model.t7', function(c) t.writeFile(c.model, t.readFile(c.model):sub(1, 900)) end},
   {'a file with no network', 'not a network', function() saved{1, 2} end},
   {'a network of another kind', 'no convolutions', function() saved(nn.Linear(2, 2)) end},
   {'a 4x model', 'enlarges 4 times', function() withField('w2nn_scale_factor', 4) end},
   {'a model with a wrong offset', 'scale and offset', function() withField('w2nn_offset', 2) end},
   {'a model with NaN weights', 'not numbers', function()
      local net = enlarging()
      net:get(2).bias:fill(0 / 0)
      saved(net)
   end},
}

for _, case in ipairs(BAD_INPUT) do
   local name, says, spoil = unpack(case)
   t.test(name .. ' is a one-line error, and nothing is written', function()
      local c = {input = savedPicture('in.png', noise(3, 5, 5)), output = t.temporary('out.png')}
      c.model = saved(enlarging())
      spoil(c)
      local output, status = run('upscale.lua', '', c.input, c.output, '-model', c.model)
      t.equal(status, 1)
      t.contains(output:match('upscale: ([^\n]*)\n$') or error(output), says)
      assert(not paths.filep(c.output))
   end)
end

t.test('a moment of training writes a small model that starts from bicubic interpolation', function()
   local folder, model = t.temporary('pictures'), t.temporary('trained.t7')
   for _, part in ipairs{'train', 'test'} do
      paths.mkdir(folder .. '/' .. part)
      image.save(('%s/%s/noise.png'):format(folder, part), noise(3, 80, 80))
   end
   local output = succeed('train.lua', '', folder, '-output', model, '-seconds', '0.01', '-patches', '2', '-batch', '1',
                          '-rate', '1e-6')
   local ours, bicubic = output:match('noise.png +(%S+) +(%S+)')
   t.close(tonumber(ours), tonumber(bicubic), 0.015)
   assert(#t.readFile(model) < 1e6)
end)
