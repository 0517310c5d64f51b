--- Picture files: what loads and with which pixels, and what is written.
local t = ...
require 'image'
local pictures = require 'lib.pictures'
local bigEndian, segment, stored = pictures.bigEndian, pictures.segment, pictures.stored

local function png(...) return t.writeFile(t.temporary('picture.png'), pictures.png(...)) end

-- Two pixels each: bits, colour type, row, the planes as bytes, and a further chunk.
for name, row in pairs{
   ['1-bit grey'] = {1, 0, '\64', {{{0, 255}}}},
   ['2-bit grey'] = {2, 0, '\96', {{{85, 170}}}},
   ['4-bit grey'] = {4, 0, '\31', {{{17, 255}}}},
   ['8-bit grey'] = {8, 0, '\3\200', {{{3, 200}}}},
   ['grey and alpha'] = {8, 4, '\10\20\30\40', {{{10, 30}}, {{20, 40}}}},
   ['RGBA'] = {8, 6, '\90\90\90\1\7\7\7\2', {{{90, 7}}, {{90, 7}}, {{90, 7}}, {{1, 2}}}},
   ['palette'] = {1, 3, '\128', {{{9, 5}}, {{9, 5}}, {{9, 5}}}, 'PLTE\5\5\5\9\9\9'},
   ['grey with a colour key'] = {8, 0, '\3\200', {{{3, 200}}}, 'tRNS\0\3'},
   ['RGB with a colour key'] = {8, 2, '\9\9\9\5\5\5', {{{9, 5}}, {{9, 5}}, {{9, 5}}}, 'tRNS\0\9\0\9\0\9'},
   ['palette with a colour key'] = {1, 3, '\128', {{{9, 5}}, {{9, 5}}, {{9, 5}}}, 'PLTE\5\5\5\9\9\9', 'tRNS\0'},
   ['grey with a colour profile'] = {8, 0, '\3\200', {{{3, 200}}}, 'iCCPown\0\0' .. stored('a profile')},
   ['grey with a gamma'] = {8, 0, '\3\200', {{{3, 200}}}, 'gAMA' .. bigEndian(100000, 4)},
} do
   t.test(name .. ' loads at each depth and type', function()
      local path, planes = png(2, 1, row[1], row[2], row[3], unpack(row, 5)), torch.Tensor(row[4])
      t.close(image.getSize(path), planes:size():totable())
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

for _, suffix in ipairs{'png', 'ppm', 'JPG', 'webp', 'bmp', 'tif'} do
   local tolerance = suffix == 'JPG' and 0.03 or 1 / 255
   t.test(suffix .. ' is saved by its suffix, and loaded by its content', function()
      local path, misnamed = t.temporary('picture.' .. suffix), t.temporary('misnamed.jpeg')
      image.save(path, gradient())
      t.close(image.loadPNG(t.writeFile(misnamed, t.readFile(path))), gradient(), tolerance)
      t.close(image.getSize(path), {3, 16, 24})
   end)
end

for _, suffix in ipairs{'png', 'ppm', 'webp', 'bmp', 'tif', 'gif'} do
   t.test(suffix .. ' that is cut off is an error naming the file', function()
      local path = t.temporary('picture.' .. suffix)
      image.save(path, gradient())
      local bytes = t.readFile(path)
      for length = 0, #bytes - 21, 7 do -- the last 20 bytes of a PNG hold no pixels
         t.raises(function() image.load(t.writeFile(path, bytes:sub(1, length))) end, path)
      end
   end)
end

t.test('a CMYK JPEG loads as its four inks', function()
   local path = t.writeFile(t.temporary('cyan.jpg'), pictures.cyan())
   t.close(image.load(path, nil, 'byte'), torch.Tensor{2, 254, 254, 254}:view(4, 1, 1):expand(4, 8, 8))
end)

-- What a program prints, given the file `input`.
local function tool(command, input)
   if not paths.findprogram(command:match('%S+')) then t.skip(command:match('%S+') .. ' is not installed') end
   local output = t.temporary('output')
   t.shell(('%s <%s >%s'):format(command, t.quote(input), t.quote(output)))
   return t.readFile(output)
end

local function textured()
   local path = t.temporary('textured.ppm')
   image.save(path, image.scale(torch.rand(3, 12, 15), 45, 37))
   return path
end

-- What loading a JPEG says, its pixels, and those that libjpeg's own program gives.
local function loadJpeg(bytes)
   local path, copy = t.writeFile(t.temporary('picture.jpg'), bytes), t.temporary('copy.t7')
   local script = ("torch.save(%q, require('image').load(%q))"):format(copy, path)
   local notice, status = t.shell(('%s -l torch -e %s'):format(t.interpreter(), t.quote(script)))
   assert(status == 0, notice)
   return notice, torch.load(copy), image.load(t.writeFile(t.temporary('want.pnm'), tool('djpeg', path)))
end

for _, options in ipairs{
   '-arithmetic', '-progressive', '-arithmetic -progressive', '-grayscale', '-rgb', '-restart 1', '-quality 1',
   '-sample 2x2', '-sample 1x2', '-sample 3x1', '-sample 4x2', '-sample 2x2,2x1,1x2', '-sample 1x1,2x2,2x2',
} do
   t.test(("a JPEG made with %s has libjpeg's pixels"):format(options), function()
      local notice, got, want = loadJpeg(tool('cjpeg ' .. options, textured()))
      t.equal(notice, '')
      t.close(got, want)
   end)
end

local function beforeLastScan(bytes) return bytes:match('^(.*)\255\218') end

-- The options, what is kept of the file, and whether pixels are then missing.
for name, case in pairs{
   ['its closing marker'] = {'', function(bytes) return bytes:sub(1, -3) end, false},
   ['its closing marker, after several scans'] = {'-progressive', function(bytes) return bytes:sub(1, -3) end, false},
   ['its last rows'] = {'', function(bytes) return bytes:sub(1, -200) end, true},
   ['the end of its arithmetic code'] = {'-arithmetic', function(bytes) return bytes:sub(1, -200) end, true},
   ['its last scan'] = {'-progressive', beforeLastScan, true},
} do
   t.test(('a JPEG that lacks %s loads, with a notice if pixels are missing'):format(name), function()
      local notice, got, want = loadJpeg(case[2](tool('cjpeg ' .. case[1], textured())))
      t.close(got, want)
      if case[3] then t.contains(notice, 'picture.jpg: some pixels are missing') else t.equal(notice, '') end
   end)
end

t.test('a JPEG that ends before its pixels is an error naming the file', function()
   local path, bytes = t.temporary('picture.jpg'), image.compressJPG(gradient()):storage():string()
   for length = 0, bytes:find('\255\218', 1, true), 7 do
      t.raises(function() image.load(t.writeFile(path, bytes:sub(1, length))) end, path)
   end
end)

t.test("a JPEG is written as libjpeg's defaults write it, with 4:2:0 chroma", function()
   local path = textured()
   for _, quality in ipairs{5, 75, 100} do
      local bytes = image.compressJPG(image.load(path, 3, 'byte'), quality):storage():string()
      assert(bytes == tool('cjpeg -quality ' .. quality, path))
   end
   t.contains(image.compressJPG(gradient()):storage():string(), '\3\1\34\0\2\17\1\3\17\1')
end)

for _, options in ipairs{
   'bmp -pix_fmt bgr24', 'bmp -pix_fmt pal8', 'bmp -pix_fmt monob', 'gif', 'libwebp -lossless 1', 'png -flags +ildct',
   'tiff -pix_fmt rgb24 -compression_algo lzw', 'tiff -pix_fmt rgb48le -compression_algo deflate', 'tiff -pix_fmt gray',
   'tiff -pix_fmt pal8', 'tiff -pix_fmt monob', 'tiff -pix_fmt ya8',
} do
   t.test(("a picture made by ffmpeg's %s has its pixels"):format(options), function()
      local convert = 'ffmpeg -v error -i /dev/stdin -f image2pipe -c:v %s pipe:'
      local path = t.writeFile(t.temporary('picture'), tool(convert:format(options), textured()))
      local want = image.load(t.writeFile(t.temporary('want'), tool(convert:format('ppm'), path)))
      t.close(image.load(path, 3), want, 1e-12)
   end)
end

t.test('a TIFF in YCbCr has the colours that it was made from', function()
   local convert = 'ffmpeg -v error -i /dev/stdin -f image2pipe -c:v tiff -pix_fmt yuv444p pipe:'
   local source = textured()
   local path = t.writeFile(t.temporary('picture'), tool(convert, source))
   -- ffmpeg codes luma from 16 to 235, and declares 15 to 235.
   t.close(image.load(path, 3), image.load(source, 3), 4 / 255)
end)

t.test('a PNG of many strips is the same on any number of threads, and other programs read it', function()
   local picture, path = torch.ByteTensor(3, 700, 800):fill(7), t.temporary('picture.png')
   picture:narrow(2, 1, 300):random()
   image.save(path, picture)
   local threads = torch.getnumthreads()
   torch.setnumthreads(threads == 1 and 3 or 1)
   local again = image.compressPNG(picture):storage():string()
   torch.setnumthreads(threads)
   assert(again == t.readFile(path))
   assert(image.load(path, 3, 'byte'):equal(picture))
   local copy = tool('ffmpeg -v error -err_detect crccheck+explode -i pipe: -f image2pipe -c:v ppm pipe:', path)
   assert(image.load(t.writeFile(t.temporary('copy.ppm'), copy), 3, 'byte'):equal(picture))
end)

-- The bytes that zlib's level 6 takes for each, with a filter chosen for each row.
for name, case in pairs{
   photograph = {function() return image.load(t.root .. '/examples/pictures/demo.png', 3, 'byte') end, 93481},
   gradient = {function() return torch.linspace(0, 1, 3e6):view(1000, 1000, 3):permute(3, 1, 2) end, 6252},
   ['repeated noise'] = {function() return torch.ByteTensor(3, 4, 1000):random():repeatTensor(1, 250, 1) end, 37243},
   ['flat colour'] = {function() return torch.ByteTensor(3, 1000, 1000):fill(9) end, 5085},
} do
   t.test(('the PNG of a %s is at most 15%% larger than usual'):format(name), function()
      local size = image.compressPNG(case[1]()):nElement()
      assert(size <= 1.15 * case[2], size)
   end)
end

for name, header in pairs{
   ['an EXIF rotation'] = segment(0xe1, 'Exif\0\0' .. pictures.exif(6)),
   ['a colour profile'] = segment(0xe2, 'ICC_PROFILE\0\1\1' .. ('a profile'):rep(7000)):rep(2),
} do
   t.test(name .. ' leaves the pixels of a JPEG as they are', function()
      local path = t.temporary('picture.jpg')
      image.save(path, gradient())
      local plain = image.load(path)
      t.close(image.load(t.writeFile(path, pictures.withSegments(t.readFile(path), header))), plain)
   end)
end

t.test('the limit on pixels is checked before a file is read, and can be changed', function()
   local path = t.writeFile(t.temporary('vast.pgm'), 'P5 1000000 100000 255\n' .. ('x'):rep(200000))
   local output = t.shell(('cat %s | (%s -e "require(\'image\').load(\'/dev/stdin\')"; wc -c)'):format(
      t.quote(path), t.interpreter()))
   t.contains(output, '1000000x100000; the limit is 268435456 pixels, which IMAGE_MAX_PIXELS')
   assert(tonumber(output:match('(%d+)%s*$')) > 100000, output)

   image.save(path, torch.zeros(3, 4))
   local function loads(limit, script)
      script = ("require 'image' %s print(image.load(%q):nElement())"):format(script or '', path)
      return (t.shell(('IMAGE_MAX_PIXELS=%s %s -e %s'):format(limit, t.interpreter(), t.quote(script))))
   end
   t.contains(loads('11'), 'the limit is 11 pixels')
   t.equal(tonumber(loads('11', 'image.maxPixels = 12')), 12)
   t.equal(tonumber(loads('11', 'image.maxPixels = nil')), 12)
   t.contains(loads('many'), 'IMAGE_MAX_PIXELS: expected a number')
end)

t.test('a script may add a format', function()
   local path = t.temporary('picture.own')
   image.supported_filetypes.own = {saver = torch.save, loader = torch.load}
   image.save(path, gradient())
   t.close(image.load(path), gradient())
   image.supported_filetypes.own = nil
   assert(not image.is_supported('own') and image.is_supported('Png'))
end)

t.test('the sample pictures have the sizes of Torch7, and survive a PNG', function()
   for name, sizes in pairs{lena = {3, 512, 512}, fabio = {257, 271}} do
      local picture = image[name]()
      t.close(picture:size():totable(), sizes)
      t.close(image.decompress(image.compressPNG(picture)):viewAs(picture), picture, 1e-12)
      assert(picture:std() > 0.1)
   end
end)

t.test('pictures pass through ByteTensors', function()
   local picture = torch.ByteTensor(4, 5, 3):random():transpose(2, 3)
   t.close(image.decompress(image.compressPNG(picture), nil, 'byte'), picture)
   assert(image.compressJPG(gradient(), 50):nElement() < image.compressJPG(gradient(), 100):nElement())
end)

t.test('what is not a picture is an error naming the file', function()
   local path = t.temporary('picture.png')
   t.raises(function() image.load(path) end, path, 'No such file')
   t.raises(function() image.load(t.writeFile(path, '<html>')) end, path, 'not a PNG, JPEG')
   t.raises(function() image.load(t.writeFile(path, 'qoif')) end, path, 'image/x-qoi')
   t.raises(function() image.load(png(20000, 20000, 8, 0, '')) end, path, 'the limit is 268435456 pixels')
end)

t.test('a save that fails leaves the earlier file', function()
   local path = t.writeFile(t.temporary('picture.jpg'), 'earlier')
   t.raises(function() image.save(path, torch.zeros(4, 2, 2)) end, path, '1 or 3 channels')
   t.raises(function() image.save(path .. '.xyz', gradient()) end, 'ends in .png')
   t.equal(t.readFile(path), 'earlier')
end)
