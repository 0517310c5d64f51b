--- The image package: decoding, saving, geometry and colours.
local t = ...
require 'image'

-- A PNG encoder of our own, for the depths and colour types that image.save does not write.

local function bigEndian(number, width)
   return width == 0 and '' or bigEndian(math.floor(number / 256), width - 1) .. string.char(number % 256)
end

local function xor(a, b) return a + b > 0 and 2 * xor(math.floor(a / 2), math.floor(b / 2)) + (a + b) % 2 or 0 end

local function chunk(body)
   local crc = 2^32 - 1
   for position = 1, #body do
      crc = xor(crc, body:byte(position))
      for _ = 1, 8 do crc = xor(math.floor(crc / 2), crc % 2 * 0xedb88320) end
   end
   return bigEndian(#body - 4, 4) .. body .. bigEndian(2^32 - 1 - crc, 4)
end

local function stored(bytes)
   local sum, sumOfSums = 1, 0
   for position = 1, #bytes do
      sum = sum + bytes:byte(position)
      sumOfSums = sumOfSums + sum
   end
   return string.char(0x78, 1, 1, #bytes, 0, 255 - #bytes, 255) .. bytes .. bigEndian(sumOfSums, 2) .. bigEndian(sum, 2)
end

local function png(width, height, bits, colorType, row, palette)
   local header = chunk('IHDR' .. bigEndian(width, 4) .. bigEndian(height, 4) .. string.char(bits, colorType, 0, 0, 0))
   local body = (palette and chunk('PLTE' .. palette) or '') .. chunk('IDAT' .. stored('\0' .. row)) .. chunk('IEND')
   return t.writeFile(t.temporary('picture.png'), '\137PNG\r\n\26\n' .. header .. body)
end

-- Files ---------------------------------------------------------------------------------------------------------------

-- Two pixels each: bits, colour type, row, the planes as bytes, and a palette.
for name, row in pairs{
   ['1-bit grey'] = {1, 0, '\64', {{{0, 255}}}},
   ['2-bit grey'] = {2, 0, '\96', {{{85, 170}}}},
   ['4-bit grey'] = {4, 0, '\31', {{{17, 255}}}},
   ['grey and alpha'] = {8, 4, '\10\20\30\40', {{{10, 30}}, {{20, 40}}}},
   ['RGBA'] = {8, 6, '\90\90\90\1\7\7\7\2', {{{90, 7}}, {{90, 7}}, {{90, 7}}, {{1, 2}}}},
   ['palette'] = {1, 3, '\128', {{{9, 5}}, {{9, 5}}, {{9, 5}}}, '\5\5\5\9\9\9'},
} do
   t.test(name .. ' loads at each depth and type', function()
      local path, planes = png(2, 1, row[1], row[2], row[3], row[5]), torch.Tensor(row[4])
      for typeName, unit in pairs{byte = 1, float = 255, double = 255} do
         t.equal(image.load(path, nil, typeName):type():lower(), 'torch.' .. typeName .. 'tensor')
         t.close(image.load(path, nil, typeName), planes / unit, 1e-6)
         t.close(image.load(path, 1, typeName):view(2), planes[1][1] / unit, 1e-6)
         t.close(image.load(path, 3, typeName), planes[1]:repeatTensor(3, 1, 1) / unit, 1e-6)
      end
   end)
end

t.test('16 bits are scaled by 65,535, or cut to their high byte', function()
   local path = png(2, 1, 16, 0, '\1\2\255\255')
   t.close(image.load(path), {{{258 / 65535, 1}}}, 1e-15)
   t.close(image.load(path, 1, 'byte'), {{{1, 255}}})
end)

local function gradient() return torch.linspace(0, 1, 3 * 16 * 24):view(3, 16, 24) end

for suffix, tolerance in pairs{png = 1 / 255, ppm = 1 / 255, JPG = 0.03} do
   t.test(suffix .. ' is saved by its suffix, and loaded by its content', function()
      local path, misnamed = t.temporary('picture.' .. suffix), t.temporary('misnamed.jpeg')
      image.save(path, gradient())
      t.close(image.loadPNG(t.writeFile(misnamed, t.readFile(path))), gradient(), tolerance)
      t.close(image.getSize(path), {3, 16, 24})
   end)

   t.test(suffix .. ' that is cut off is an error naming the file', function()
      local path = t.temporary('picture.' .. suffix)
      image.save(path, gradient())
      local bytes = t.readFile(path)
      for length = 0, #bytes - 21, 3 do -- the last 20 bytes of a PNG hold no pixels
         t.raises(function() image.load(t.writeFile(path, bytes:sub(1, length))) end, path)
      end
   end)
end

t.test('pictures pass through ByteTensors', function()
   local picture = torch.ByteTensor(4, 5, 3):random():transpose(2, 3)
   t.close(image.decompress(image.compressPNG(picture), nil, 'byte'), picture)
   assert(image.compressJPG(gradient(), 10):nElement() < image.compressJPG(gradient(), 100):nElement())
end)

t.test('what is not a picture is an error naming the file', function()
   local path = t.temporary('picture.png')
   t.raises(function() image.load(path) end, path, 'No such file')
   t.raises(function() image.load(t.writeFile(path, '<html>')) end, path, 'not a PNG, JPEG or PNM')
   t.raises(function() image.load(t.writeFile(path, 'GIF89a')) end, path, 'image/gif')
   t.raises(function() image.load(png(20000, 20000, 8, 0, '')) end, path, 'the limit is 268435456 pixels')
end)

t.test('a save that fails leaves the earlier file', function()
   local path = t.writeFile(t.temporary('picture.jpg'), 'earlier')
   t.raises(function() image.save(path, torch.zeros(4, 2, 2)) end, path, '1 or 3 channels')
   t.raises(function() image.save(path .. '.xyz', gradient()) end, 'ends in .png')
   t.equal(t.readFile(path), 'earlier')
end)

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

for name, row in pairs{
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
