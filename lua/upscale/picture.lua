--- Picture files as the upscaler needs them. A picture has `pixels`, as upscale.samples takes them, and the strings
-- `profile` and `pngChunks`, which say what its colours mean, and the `resultClass` that its output can hold.
local files = require 'image.files'
local native = require 'torch7rs.image'
local paths = require 'paths'
local system = require 'torch7rs.system'

local picture = {}

--- The suffixes that are read, and the formats of those that are written.
picture.READ = {}
for suffix in ('png jpg jpeg jpe jfif webp bmp tif tiff gif'):gmatch('%S+') do picture.READ[suffix] = true end
picture.WRITTEN = {png = 'png', jpg = 'jpeg', jpeg = 'jpeg', webp = 'webp'}

local JPEG_QUALITY = 95
local FULL_CHROMA_QUALITY = 90 -- from which a JPEG's chroma is not subsampled

function picture.suffix(path) return (path:match('[^/]%.(%w+)$') or ''):lower() end

--- The format in which `path` is written, with the suffix `chosen` in place of its own if that is given.
function picture.formatOf(path, chosen)
   return picture.WRITTEN[chosen or picture.suffix(path)]
      or error(('cannot write %s: the name must end in .png, .jpg or .webp'):format(path), 0)
end

--- Refuses, before any work, an output that has no folder or that is the input.
function picture.checkTarget(input, output)
   local function refuse(reason) error(('cannot write %s: %s'):format(output, reason), 0) end
   if not paths.dirp(paths.dirname(output)) then refuse('there is no such folder') end
   if paths.filep(input) and system.identity(input) == system.identity(output) then refuse('it is the input') end
end

local function isGrey(pixels)
   local function agree(rows) return rows:narrow(3, 1, 2):equal(rows:narrow(3, 2, 2)) end
   -- One row settles it for most pictures.
   return agree(pixels:narrow(1, math.ceil(pixels:size(1) / 2), 1)) and agree(pixels)
end

-- Leaves out alpha that is opaque all over, and makes grey of RGB that has no colour, as waifu2x does.
local function simplified(pixels, hasProfile)
   local channels = pixels:size(3)
   local white = pixels:type() == 'torch.ByteTensor' and 255 or -1
   local kept = channels >= 3 and (hasProfile or not isGrey(pixels)) and {1, 2, 3} or {1}
   if channels % 2 == 0 and pixels:select(3, channels):ne(white):any() then kept[#kept + 1] = channels end
   return #kept == channels and pixels or pixels:index(3, torch.LongTensor(kept))
end

--- Reads a picture that is to be written in `format`, and refuses one that this cannot hold.
function picture.load(path, format)
   local loaded = native.loadRaster(path, (rawget(_G, 'image') or files).maxPixels or math.huge)
   loaded.pixels = simplified(loaded.pixels, loaded.profile ~= '')
   if format == 'jpeg' and loaded.pixels:size(3) % 2 == 0 then
      error(('%s: JPEG cannot hold the transparency of this picture; use PNG or WebP'):format(path), 0)
   end
   loaded.resultClass = format == 'png' and loaded.pixels:type() or 'torch.ByteTensor'
   return loaded
end

function picture.save(path, saved, format, quality)
   quality = quality or format == 'jpeg' and JPEG_QUALITY or nil
   local subsampled = quality ~= nil and quality < FULL_CHROMA_QUALITY
   native.saveRaster(path, saved.pixels, saved.profile, saved.pngChunks, format, subsampled, quality)
end

return picture
