--- The package `upscale`, on small models made here: tiles, passes, alpha, and what a file says of its pixels.
local t = ...
require 'cunn'
local pictures = require 'lib.pictures'
local upscale = require 'upscale'
local upscaling = require 'lib.upscaling'(t)
local w2nn = require 'upscale.w2nn'
local filtering, repeating, repeated = upscaling.filtering, upscaling.repeating, upscaling.repeated

local function noise(...) return torch.rand(...):float() end

local function upscaler(net, options)
   options = options or {}
   options.model = upscaling.saved(net)
   return upscale.new(options)
end

local function enlarging()
   local net = nn.Sequential():add(nn.SpatialConvolution(3, 4, 3, 3))
   net:add(nn.SpatialFullConvolution(4, 3, 4, 4, 2, 2, 3, 3)):get(2).bias:fill(0.5)
   return net
end

-- Each tile is scaled by its own mean.
local function pooling()
   local mean = nn.Sequential():add(nn.Mean(-1)):add(nn.Mean(-1)):add(nn.View(-1, 3, 1, 1))
   return repeating():add(nn.ConcatTable():add(nn.Identity()):add(mean)):add(w2nn.ScaleTable())
end

-- The net on the whole picture at once.
local function whole(net, planes, margin, scale)
   local padded = nn.SpatialReplicationPadding(margin, margin, margin, margin):float():forward(planes)
   return net:clone():float():forward(padded):view(-1, scale * planes:size(2), scale * planes:size(3)):clamp(0, 1)
end

for _, device in ipairs{'cpu', 1} do
   for name, case in pairs{
      ['a model that enlarges'] = {enlarging, 2, function(net, planes) return whole(net, planes, 2, 2) end},
      ['a model that needs its input enlarged'] =
         {function() return filtering(3) end, 2, function(net, planes) return whole(net, repeated(planes), 1, 1) end},
      ['a model that denoises'] =
         {function() return filtering(3) end, 1, function(net, planes) return whole(net, planes, 1, 1) end},
      ['two passes'] = {enlarging, 4, function(net, planes) return whole(net, whole(net, planes, 2, 2), 2, 2) end},
   } do
      t.test(('on device %s, tiles give what one piece gives, with %s'):format(device, name), function()
         local net = case[1]()
         local tiling = upscaler(net, {scale = case[2], tile = 32, device = device})
         for _, planes in ipairs{noise(3, 71, 45), noise(3, 1, 1), noise(3, 28, 56)} do
            t.close(tiling:tensor(planes), case[3](net, planes), 1e-5)
         end
      end)
   end
end

t.test('a model that takes means gets tiles of the nearest valid size, from the top left', function()
   local net, planes = pooling(), torch.FloatTensor(3, 4, 60):fill(0.5)
   net.w2nn_valid_input_size = {32, 42, 52}
   planes:narrow(3, 41, 20):fill(1)
   local row = upscaler(net, {tile = 44}):tensor(planes)[1][1]
   t.close(row, torch.cat(torch.Tensor(80):fill(0.25), torch.ones(40)), 1e-5)
end)

for name, build in pairs{['a local model'] = enlarging, ['a model that takes means'] = pooling} do
   t.test('TTA is the mean over mirrored and turned pictures, with ' .. name, function()
      local net, planes, sum = build(), noise(3, 41, 70), 0
      local plain = upscaler(net, {tile = 32})
      local function same(x) return x end
      local function turned(x) return x:transpose(2, 3):contiguous() end
      for _, a in ipairs{same, image.hflip} do
         for _, b in ipairs{same, image.vflip} do
            for _, c in ipairs{same, turned} do sum = a(b(c(plain:tensor(c(b(a(planes))))))) + sum end
         end
      end
      t.close(upscaler(net, {tile = 32, tta = true}):tensor(planes), sum / 8, 1e-5)
   end)
end

t.test('any scale keeps pixel centres aligned', function()
   local function ramp(count) return torch.range(0.5, count):div(count):view(1, 1, count):expand(3, count, count) end
   for scale, side in pairs{[0.5] = 30, [1.5] = 90, [3] = 180} do
      local result = upscaler(repeating(), {scale = scale, tile = 32}):tensor(ramp(60))
      -- The model makes stairs of the ramp, which stay within half a source pixel of it.
      t.close(result:narrow(3, 6, side - 10), ramp(side):narrow(3, 6, side - 10), 0.5 / 60)
      t.close(result:narrow(3, 6, side - 10):mean(), 0.5, 1e-5)
   end
end)

t.test("a luma model changes only the brightness, and keeps a grey picture's one channel", function()
   local net, planes = filtering(1), noise(3, 40, 9):mul(0.2):add(0.4)
   local yuv, got = image.rgb2yuv(planes), image.rgb2yuv(upscaler(net, {scale = 1, tile = 32}):tensor(planes))
   t.close(got:narrow(1, 1, 1), whole(net, yuv:narrow(1, 1, 1), 1, 1), 1e-4)
   t.close(got:narrow(1, 2, 2), yuv:narrow(1, 2, 2), 1e-4)
   for _, colour in ipairs{{0.3}, {0.9, 0.5, 0.1}} do
      local flat = torch.FloatTensor(colour):view(-1, 1, 1)
      t.close(upscaler(net):tensor(flat:expand(#colour, 5, 6)), flat:expand(#colour, 10, 12), 1e-4)
   end
end)

t.test('alpha goes through the model, and invisible black leaves no fringe', function()
   local net, planes = filtering(3), torch.FloatTensor(4, 50, 12):zero()
   planes[{{}, {14, 31}, {4, 9}}] = 1
   local result = upscaler(net, {tile = 32}):tensor(planes)
   t.close(result[4], image.rgb2y(whole(net, repeated(planes[4]:repeatTensor(3, 1, 1)), 1, 1))[1], 1e-5)
   for channel = 1, 3 do t.close(result[channel][result[4]:gt(0)]:min(), 1, 1e-5) end
end)

-- Each model adds its own amount. The files, the options, and what is then added to colour and to alpha.
local SHIFTS = {noise0 = 0.01, noise2 = 0.02, ['scale2.0x'] = 0.04, ['noise2_scale2.0x'] = 0.16}
for name, case in pairs{
   ['the scale model alone, without noise'] = {'noise0 scale2.0x', {noise = -1}, 0.04, 0.04},
   ['level 0 unless told'] = {'noise0 scale2.0x', {}, 0.05, 0.04},
   ['no level where it has none'] = {'scale2.0x', {}, 0.04, 0.04},
   ['a combined model, but not for alpha'] = {'noise2 scale2.0x noise2_scale2.0x', {noise = 2}, 0.16, 0.04},
   ['a combined model for alpha if need be'] = {'noise2_scale2.0x', {noise = 2}, 0.16, 0.16},
   ['a combined model only once'] = {'scale2.0x noise2_scale2.0x', {noise = 2, scale = 4}, 0.2, 0.08},
   ['the noise model at a scale of 1'] = {'noise2 noise2_scale2.0x', {noise = 2, scale = 1}, 0.02, 0},
} do
   t.test('a folder gives ' .. name, function()
      for file in case[1]:gmatch('%S+') do
         local net = file:find('scale') and repeating(SHIFTS[file]) or filtering(3):add(nn.AddConstant(SHIFTS[file]))
         upscaling.saved(net, ('models/%s_model.t7'):format(file))
      end
      case[2].model = t.temporary('models')
      local result = upscale.new(case[2]):tensor(torch.FloatTensor(4, 3, 3):fill(0.5))
      t.equal(result:size(2), 3 * (case[2].scale or 2))
      t.close({result[1]:mean(), result[4]:mean()}, {0.5 + case[3], 0.5 + case[4]}, 1e-5)
   end)
end

-- Files ---------------------------------------------------------------------------------------------------------------

local function enlargedFile(bytes, name, options)
   local output = t.temporary(name or 'out.png')
   upscaler(repeating()):file(t.writeFile(t.temporary('in'), bytes), output, options)
   return output
end

local function jpeg(planes) return image.compressJPG(planes, 100):storage():string() end

t.test('each EXIF orientation is applied', function()
   local bytes = jpeg(noise(3, 3, 5))
   local stored = image.load(t.writeFile(t.temporary('plain.jpg'), bytes), 3, 'byte')
   local turned, h, v = stored:transpose(2, 3):contiguous(), image.hflip, image.vflip
   for orientation, upright in ipairs{
      stored, h(stored), v(h(stored)), v(stored), turned, h(turned), v(h(turned)), v(turned),
   } do
      local exif = pictures.segment(0xe1, 'Exif\0\0' .. pictures.exif(orientation))
      t.close(image.load(enlargedFile(pictures.withSegments(bytes, exif)), 3, 'byte'), repeated(upright))
   end
end)

t.test('the colour profile passes through every format, and gamma through PNG', function()
   local profile = ('p'):rep(16) .. 'RGB ' .. torch.ByteTensor(70000):random():storage():string()
   local pieces = pictures.segment(0xe2, 'ICC_PROFILE\0\2\2' .. profile:sub(60001))
      .. pictures.segment(0xe2, 'ICC_PROFILE\0\1\2' .. profile:sub(1, 60000))
   local bytes = pictures.withSegments(jpeg(noise(3, 2, 2)), pieces)
   for _, name in ipairs{'out.png', 'out.webp', 'out.jpg'} do bytes = t.readFile(enlargedFile(bytes, name)) end
   t.contains(bytes, 'ICC_PROFILE\0\1\2' .. profile:sub(1, 65519))
   t.contains(bytes, 'ICC_PROFILE\0\2\2' .. profile:sub(65520))
   local gamma = 'gAMA' .. pictures.bigEndian(100000, 4)
   t.contains(t.readFile(enlargedFile(pictures.png(1, 1, 8, 0, '\3', gamma))), pictures.chunk(gamma))
end)

t.test('16 bits are kept in a PNG, and rounded in a WebP', function()
   local bytes = pictures.png(2, 1, 16, 2, '\0\1\127\255\128\0\255\255\200\3\0\0')
   local want = repeated(torch.Tensor{{{1, 65535}}, {{32767, 51203}}, {{32768, 0}}})
   t.close(image.load(enlargedFile(bytes)) * 65535, want, 1e-6)
   t.close(image.load(enlargedFile(bytes, 'out.webp'), 3, 'byte'), want / 257, 0.5)
end)

t.test('a colour key becomes alpha, opaque alpha is dropped, and CMYK becomes RGB', function()
   local function loaded(bytes) return image.load(enlargedFile(bytes), nil, 'byte') end
   t.close(loaded(pictures.png(2, 1, 8, 0, '\3\200', 'tRNS\0\3'))[2][1], {0, 0, 255, 255})
   t.close(loaded(pictures.png(1, 1, 8, 6, '\1\2\3\255'))[{{}, 1, 1}], {1, 2, 3})
   t.close(loaded(pictures.cyan())[{{}, 1, 1}], {2, 253, 253})
end)

t.test('quality shrinks a JPEG and a WebP', function()
   local bytes = jpeg(image.scale(noise(3, 8, 8), 40, 40))
   for _, name in ipairs{'out.jpg', 'out.webp'} do
      local best, want = #t.readFile(enlargedFile(bytes, name)), image.load(t.temporary(name))
      assert(#t.readFile(enlargedFile(bytes, name, {quality = 60})) < 0.6 * best)
      assert((image.load(t.temporary(name)) - want):abs():mean() < 0.03)
   end
end)

t.test('pixels cross to the card as bytes', function()
   local enlarger, planes = upscaler(repeating()), torch.ByteTensor(3, 200, 300):random()
   local before = cutorch.memoryStats().transferred
   t.close(enlarger:tensor(planes), repeated(planes))
   assert(cutorch.memoryStats().transferred - before < 1.05 * 5 * planes:nElement())
end)
