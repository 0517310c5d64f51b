--- The image package: geometry, colours, filters, drawing and display.
local t = ...
require 'image'

local function gradient() return torch.linspace(0, 1, 3 * 16 * 24):view(3, 16, 24) end

-- Geometry ------------------------------------------------------------------------------------------------------------

for _, row in ipairs{
   {'simple', {1, 2, 3}, {1, 1, 2, 2, 3, 3}},
   {'bilinear', {0, 4, 12}, {0, 2, 4, 8, 12}},
   {'bilinear', {0, 3, 9}, {1, 7}},
   {'bicubic', {0, 16, 64, 144}, {0, 6, 16, 36, 64, 102, 144}},
   {'bicubic', {5}, {5, 5, 5}},
} do
   local mode, from, to = unpack(row)
   t.test(('%s scales %d samples to %d, along either axis'):format(mode, #from, #to), function()
      t.close(image.scale(torch.Tensor{from}, #to, 1, mode), {to}, 1e-6)
      t.close(image.scale(torch.ByteTensor(#to, 1), torch.ByteTensor{from}:t(), mode):t(), {to})
   end)
end

t.test('a size may be given in five ways', function()
   for size, expected in pairs{[12] = '8 12', ['^12'] = '12 18', ['5x7'] = '7 5', ['*1.5'] = '6 9', ['*1/2'] = '2 3'} do
      t.equal(table.concat(image.scale(torch.ones(3, 4, 6), size):size():totable(), ' '), '3 ' .. expected)
   end
end)

t.test('crops are copies, by corners or by anchor', function()
   local picture = torch.range(1, 12):view(3, 4)
   t.close(image.crop(picture, 1, 0, 3, 2), {{2, 3}, {6, 7}})
   for anchor, value in pairs{c = 6, tl = 1, tr = 4, bl = 9, br = 12} do
      t.close(image.crop(picture, anchor, 1, 1), {{value}})
   end
   image.crop(picture, 0, 0, 4, 3):zero()
   t.equal(picture:sum(), 78)
end)

t.test('a flip may be in place', function()
   local picture = torch.LongTensor{{{1, 2}, {3, 4}}}
   t.close(image.vflip(picture), {{{3, 4}, {1, 2}}})
   t.equal(image.hflip(picture, picture), picture)
   t.close(picture, {{{2, 1}, {4, 3}}})
end)

for mode, halfway in pairs{simple = 16, bilinear = 12.5, bicubic = 12.25, lanczos = 12.25} do
   t.test(mode .. ' warps by offsets and by positions, and clamps or pads', function()
      local picture = torch.range(0, 7):pow(2):repeatTensor(7, 1)
      t.close(image.warp(picture, torch.zeros(2, 7, 8), mode), picture, 1e-12)
      local field = torch.Tensor{{{3, 3, 3}}, {{3.5, -2, 100}}}
      t.close(image.warp(picture, field, mode, false), {{halfway, 0, 49}}, mode == 'lanczos' and 0.2 or 0)
      t.close(image.warp(picture, field, mode, false, 'pad', -1):narrow(2, 2, 2), {{-1, -1}})
      t.close(image.warp(picture, field:fill(0 / 0), mode, false, 'pad'), {{0, 0, 0}})
   end)
end

t.test('a picture moves and turns in place', function()
   local picture = torch.range(1, 9):view(3, 3)
   t.close(image.translate(picture, 3, 0), torch.zeros(3, 3))
   for _, mode in ipairs{'simple', 'bilinear'} do
      local turned = picture:clone()
      t.equal(image.rotate(turned, turned, math.pi / 2, mode), turned)
      t.close(turned, {{3, 6, 9}, {2, 5, 8}, {1, 4, 7}}, 1e-5)
      t.close(image.affinetransform(picture, torch.Tensor{{0, 1}, {-1, 0}}, mode), turned, 1e-5)
   end
   t.equal(image.translate(picture, picture, 1, -1), picture)
   t.close(picture, {{0, 4, 5}, {0, 7, 8}, {0, 0, 0}})
end)

for _, name in ipairs{'polar', 'logpolar'} do
   t.test(name .. ' takes a picture of two dimensions, and has defaults', function()
      local grey = torch.rand(1, 6, 9)
      for _, reach in ipairs{'valid', 'full'} do
         t.close(image[name](grey[1], 'bilinear', reach), image[name](grey, 'bilinear', reach)[1])
      end
      t.close(image[name](grey), image[name](grey.new(1, 9, 9), grey, 'simple', 'valid'))
   end)
end

for name, row in pairs{
   ['a cubic rotation'] = {function() image.rotate(gradient(), 1, 'bicubic') end, "'simple' or 'bilinear'"},
   ['an unknown reach'] = {function() image.polar(gradient(), 'simple', 'all') end, "'valid' or 'full'"},
   ['a move without a distance'] = {function() image.translate(gradient(), 1) end, 'expected a distance'},
   ['a matrix of 3 x 3'] = {function() image.affinetransform(gradient(), torch.eye(3)) end, '2 x 2'},
   ['YUV into bytes'] = {function() image.rgb2yuv(gradient():byte()) end, 'do not fit in bytes'},
   ['YUV from bytes'] = {function() image.yuv2rgb(gradient():byte()) end, 'do not fit in bytes'},
   ['floats converted into bytes'] = {function() image.rgb2y(torch.ByteTensor(), gradient()) end, 'a source of bytes'},
   ['Lab in bytes'] = {function() image.rgb2lab(gradient():byte()) end, 'do not fit in bytes'},
   ['a level of 0'] = {function() image.y2jet(torch.range(0, 3)) end, 'levels from 1 up'},
   ['an even kernel'] = {function() image.erode(gradient(), torch.ones(2, 3)) end, 'odd sides'},
   ['an empty kernel'] = {function() image.gaussian(0) end, 'a size of 1 or more'},
   ['a colour of two numbers'] = {function() image.drawText(gradient(), 'a', 0, 0, {color = {1, 2}}) end, 'three'},
   ['a batch of two channels'] = {function() image.toDisplayTensor(torch.ones(2, 2, 2, 2)) end, '1 or 3 channels'},
   ['an unknown mode'] = {function() image.scale(gradient(), 2, 2, 'sinc') end, "unknown mode 'sinc'"},
   ['an unknown size'] = {function() image.scale(gradient(), 'big') end, 'expected a size'},
   ['a result of another depth'] = {function() image.scale(torch.Tensor(1, 2, 2), gradient()) end, 'do not match'},
   ['a crop outside the picture'] = {function() image.crop(gradient(), 20, 0, 30, 2) end, 'within 24x16'},
   ['a field of three planes'] = {function() image.warp(gradient(), gradient()) end, 'got 3x16x24'},
   ['a vector for a picture'] = {function() image.hflip(torch.ones(3)) end, '2 or 3 dimensions'},
   ['grey for colours'] = {function() image.rgb2yuv(torch.ones(1, 2, 2)) end, '3 x height x width'},
} do
   t.test(name .. ' is an error', function() t.raises(unpack(row)) end)
end

-- Colours -------------------------------------------------------------------------------------------------------------

t.test('colours convert on the host and on a device, also in place', function()
   require 'cutorch'
   for _, class in ipairs{'torch.DoubleTensor', 'torch.CudaTensor'} do
      local red = torch.Tensor{1, 0, 0}:view(3, 1, 1):type(class)
      t.close(image.rgb2yuv(red):view(3), {0.299, -0.14713, 0.615}, 1e-6)
      local picture = gradient():type(class)
      t.equal(image.yuv2rgb(picture, image.rgb2yuv(picture, picture)):type(), class)
      t.close(picture, gradient(), 1e-4)
   end
   t.close(image.rgb2y(torch.ByteTensor{{{255, 0}}, {{255, 100}}, {{255, 0}}}), {{{255, 59}}})
end)

for space, orange in pairs{hsv = {1 / 12, 1, 1}, hsl = {1 / 12, 1, 0.5}, lab = {66.96, 43.07, 73.96}} do
   t.test(space .. ' gives a known colour, and goes there and back in place', function()
      local converted = image['rgb2' .. space](torch.Tensor{1, 0.5, 0}:view(3, 1, 1))
      t.close(converted:view(3), orange, space == 'lab' and 0.01 or 0)
      require 'cutorch'
      local colors = torch.rand(3, 9, 7):transpose(2, 3)
      local picture = colors:cuda()
      image[space .. '2rgb'](picture, image['rgb2' .. space](picture, picture))
      t.close(picture, colors, space == 'lab' and 1e-3 or 1e-6)
   end)
end

for _, name in ipairs{'rgb2y', 'rgb2hsv', 'hsv2rgb', 'rgb2hsl', 'hsl2rgb', 'rgb2nrgb'} do
   t.test(name .. ' of bytes is that of floats, rounded', function()
      local bytes = torch.ByteTensor(3, 40, 50):random()
      t.close(image[name](bytes), image[name](bytes:double() / 255) * 255, 0.51)
   end)
end

t.test('colour maps give their first colours', function()
   t.close(image.colormap(2), {{0.65, 0.35, 0.35}, {127 / 180, 101.1 / 180, 53 / 180}}, 1e-12)
   t.close(image.y2jet(torch.ByteTensor{1, 4}), {{{0, 128}}, {{128, 0}}, {{255, 0}}})
end)

-- Filters -------------------------------------------------------------------------------------------------------------

t.test('a pyramid of bytes keeps its brightness, and reuses its levels', function()
   local levels = {torch.ByteTensor()}
   local first = levels[1]
   t.equal(image.gaussianpyramid(levels, torch.ByteTensor(8, 8):fill(200), {1, 0.5})[1], first)
   t.close(levels[2]:sub(2, 4, 2, 4), torch.Tensor(3, 3):fill(200))
end)

t.test('erosion undoes the dilation of a dot, with more ones than a byte can count', function()
   local dot, shape = torch.ByteTensor(21, 21):zero(), torch.ones(17, 17)
   dot[11][11] = 1
   t.equal(image.dilate(dot, shape):sum(), 289)
   t.close(image.erode(image.dilate(dot, shape), shape), dot)
end)

-- Drawing and display -------------------------------------------------------------------------------------------------

local function written(width, height, ...)
   return image.drawText(torch.ByteTensor(3, height, width):zero(), ...)
end

t.test('each printable character has a shape of its own, and any other is one box', function()
   local seen = {}
   for code = 32, 127 do
      local shape = table.concat(written(7, 8, string.char(code), 0, 0)[1]:view(-1):totable())
      assert(not seen[shape], code)
      seen[shape] = true
   end
   t.close(written(20, 8, '\195\169!', 0, 0), written(20, 8, '\127!', 0, 0))
end)

t.test('text is coloured, enlarged, broken, wrapped and clipped', function()
   local letter = written(7, 8, 'L', 0, 0)[1]:narrow(2, 1, 6) / 255
   t.close(letter:sum(1), {{7, 1, 1, 1, 1, 0}})
   local large = written(13, 16, 'L', 0, 0, {size = 2, color = {0, 9, 0}, bg = {0, 4, 0}})[2]:narrow(2, 1, 12)
   t.close(large, image.scale(letter * 5 + 4, '*2', 'simple'))
   t.close(written(9, 16, 'L\r\nL', 2, 0)[1]:sub(9, 16, 3, 8) / 255, letter)
   t.close(written(9, 16, 'LL', 2, 0)[1]:sub(9, 16, 1, 6) / 255, letter)
   t.close(written(3, 3, 'LL', -1, -5, {wrap = false})[1] / 255, letter:sub(6, 8, 2, 4))
end)

t.test('drawing changes a copy unless it is in place', function()
   local picture = torch.zeros(3, 3, 4)
   t.close(image.drawRect(picture, 2, 1, 9, 3)[1], {{0, 1, 1, 1}, {0, 1, 0, 0}, {0, 1, 1, 1}})
   t.equal(picture:sum(), 0)
   t.equal(image.drawRect(picture, 1, 1, 1, 1, {inplace = true}), picture)
   t.equal(picture:sum(), 1)
end)

t.test('pictures are placed side by side in one window', function()
   local window = image.display{image = torch.Tensor{{0, 4}}, offscreen = true, zoom = 2}
   t.equal(image.display{image = torch.Tensor{{1}}, win = window, x = 4, min = 0, max = 2, offscreen = true}, window)
   t.close(window.image[2], {{0, 0, 1, 1, 0.5}, {0, 0, 1, 1, 0}})
   t.equal(window.path, nil)
end)

t.test('a window is a file, which is opened once and drawn again', function()
   local opened, viewer = t.temporary('opened'), t.temporary('xdg-open')
   t.writeFile(viewer, ('#!/bin/sh\necho "$1" >> %s\n'):format(t.quote(opened)))
   local script = "require 'image' image.display{image = torch.eye(2), win = image.display{image = torch.eye(3)}}"
   local output = t.shell(('chmod +x %s; PATH=%s:$PATH DISPLAY=none %s -e %s; %s'):format(
      t.quote(viewer), t.quote(t.temporary('')), t.interpreter(), t.quote(script),
      ('for i in $(seq 99); do [ -s %s ] || sleep 0.05; done'):format(t.quote(opened))))
   local path = output:match('^The picture is drawn in (%S+)%s*$')
   t.equal(t.readFile(opened), path .. '\n')
   t.close(image.load(path)[1], torch.eye(2))
   os.remove(path)
end)

t.test('a picture is convolved in place', function()
   local picture, kernel = torch.rand(3, 8, 6), torch.rand(3, 3)
   local want = image.convolve(picture, kernel, 'same')
   t.close(image.convolve(picture, picture, kernel, 'same'), want)
end)

t.test('bytes are convolved with a kernel of fractions in floats, and rounded', function()
   local picture, kernel, result = torch.ByteTensor{{10, 21, 200}}, torch.Tensor{{0.5, 0.5}}, torch.ByteTensor()
   t.equal(image.convolve(picture, kernel):type(), 'torch.ByteTensor')
   t.close(image.convolve(picture, kernel, 'same'), {{5, 16, 111}})
   t.equal(image.convolve(result, picture, kernel * 4), result)
   t.close(result, {{62, 255}})
end)

t.test("the package's own test runs this suite", function()
   local script = "require 'image' image.test('drawing changes a copy')"
   t.contains(t.shell(('%s -e %s'):format(t.interpreter(), t.quote(script))), '1 passed, 0 failed')
end)
