--- Pictures in files and in ByteTensors. A format is read by its content, and written by the file's suffix.
local color = require 'image.color'
local native = require 'torch7rs.image'

local CLASSES = {byte = 'torch.ByteTensor', float = 'torch.FloatTensor', double = 'torch.DoubleTensor'}

local files = {maxPixels = os.getenv('IMAGE_MAX_PIXELS') or 2 ^ 28}
files.maxPixels = tonumber(files.maxPixels) or error('IMAGE_MAX_PIXELS: expected a number, got ' .. files.maxPixels, 0)

local function withDepth(picture, depth)
   local channels = picture:size(1)
   if depth ~= 1 and depth ~= 3 or depth == channels then return picture end
   local opaque = picture:narrow(1, 1, channels < 3 and 1 or 3)
   if opaque:size(1) == depth then return opaque end
   -- Torch7 gave two dimensions for grey that it had made from colours, and scripts count on that.
   return depth == 1 and color.rgb2y(opaque)[1] or opaque:repeatTensor(3, 1, 1)
end

local function reader(decode)
   return function(source, depth, typeName)
      local class = typeName == nil and torch.getdefaulttensortype() or CLASSES[typeName]
      if not class then error(("expected the type 'byte', 'float' or 'double', got '%s'"):format(typeName), 2) end
      return withDepth(decode(source, class, image.maxPixels or math.huge), depth):type(class)
   end
end

-- Floats run from 0 to 1. They are cut off, not rounded, in the default precision, as Torch7 did it.
local function asBytes(picture)
   if not torch.isTensor(picture) then error('expected a picture, got a ' .. torch.type(picture), 3) end
   if picture:type() == CLASSES.byte then return picture end
   local single = torch.getdefaulttensortype() == CLASSES.float
   return (single and torch.FloatTensor or torch.DoubleTensor)(picture:size()):copy(picture):clamp(0, 1):mul(255):byte()
end

local load = reader(native.load)
files.decompress, files.getSize = reader(native.decompress), native.getSize

local function saver(format) return function(path, picture) native.save(path, asBytes(picture), format) end end

for name, format in pairs{PNG = 'png', JPG = 'jpeg', PPM = 'pnm'} do
   files['load' .. name], files['save' .. name] = load, saver(format)
   files['get' .. name .. 'size'] = function(path) return unpack(native.getSize(path):totable()) end
end
files.savePGM = files.savePPM
files.decompressPNG, files.decompressJPG = files.decompress, files.decompress

function files.compressPNG(picture) return native.compress(asBytes(picture), 'png') end

function files.compressJPG(picture, quality) return native.compress(asBytes(picture), 'jpeg', quality) end

-- By suffix. Scripts may add formats of their own.
local handlers = {}
for suffix, format in pairs{
   png = 'png', jpg = 'jpeg', jpeg = 'jpeg', ppm = 'pnm', pgm = 'pnm',
   webp = 'webp', bmp = 'bmp', tif = 'tiff', tiff = 'tiff', gif = 'gif',
} do
   handlers[suffix] = {loader = load, saver = saver(format)}
   handlers[suffix:upper()] = handlers[suffix]
end
files.supported_filetypes = handlers

local function handlerOf(suffix) return suffix and (handlers[suffix] or handlers[suffix:lower()]) end

local function suffixOf(path) return type(path) == 'string' and path:match('%.(%w+)$') end

function files.is_supported(suffix) return handlerOf(tostring(suffix)) ~= nil end

function files.load(path, ...) return ((handlerOf(suffixOf(path)) or {}).loader or load)(path, ...) end

function files.save(path, picture)
   local save = (handlerOf(suffixOf(path)) or {}).saver
   if not save then
      local suffixes = '.png, .jpg, .webp, .bmp, .tif, .gif, .ppm or .pgm'
      error(('image.save: %s: expected a name that ends in %s'):format(tostring(path), suffixes), 2)
   end
   return save(path, picture)
end

return files
