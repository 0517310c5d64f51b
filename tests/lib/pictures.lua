--- Picture files and their parts, put together by hand for what image.save does not write.
local pictures = {}

function pictures.bigEndian(number, width)
   return width == 0 and '' or pictures.bigEndian(math.floor(number / 256), width - 1) .. string.char(number % 256)
end
local bigEndian = pictures.bigEndian

local function xor(a, b) return a + b > 0 and 2 * xor(math.floor(a / 2), math.floor(b / 2)) + (a + b) % 2 or 0 end

function pictures.chunk(body)
   local crc = 2^32 - 1
   for position = 1, #body do
      crc = xor(crc, body:byte(position))
      for _ = 1, 8 do crc = xor(math.floor(crc / 2), crc % 2 * 0xedb88320) end
   end
   return bigEndian(#body - 4, 4) .. body .. bigEndian(2^32 - 1 - crc, 4)
end

--- A zlib stream of up to 255 bytes.
function pictures.stored(bytes)
   local sum, sumOfSums = 1, 0
   for position = 1, #bytes do
      sum = sum + bytes:byte(position)
      sumOfSums = sumOfSums + sum
   end
   return string.char(0x78, 1, 1, #bytes, 0, 255 - #bytes, 255) .. bytes .. bigEndian(sumOfSums, 2) .. bigEndian(sum, 2)
end

--- A PNG of one row, with a further chunk for each of the remaining arguments.
function pictures.png(width, height, bits, colorType, row, ...)
   local chunks = {'IHDR' .. bigEndian(width, 4) .. bigEndian(height, 4) .. string.char(bits, colorType, 0, 0, 0), ...}
   chunks[#chunks + 1] = 'IDAT' .. pictures.stored('\0' .. row)
   chunks[#chunks + 1] = 'IEND'
   for i, body in ipairs(chunks) do chunks[i] = pictures.chunk(body) end
   return '\137PNG\r\n\26\n' .. table.concat(chunks)
end

--- A segment of a JPEG.
function pictures.segment(marker, body) return string.char(255, marker) .. bigEndian(#body + 2, 2) .. body end

function pictures.withSegments(jpeg, segments) return jpeg:sub(1, 2) .. segments .. jpeg:sub(3) end

--- EXIF data that holds only an orientation, from 1 to 8.
function pictures.exif(orientation)
   return 'MM\0*\0\0\0\8\0\1\1\18\0\3\0\0\0\1' .. bigEndian(orientation, 2) .. '\0\0\0\0\0\0'
end

--- An 8x8 CMYK JPEG of cyan, with a flat block for each ink. Adobe stores them inverted, so it holds 2, 254, 254, 254.
function pictures.cyan()
   local segment, oneCode = pictures.segment, '\1' .. ('\0'):rep(15)
   return table.concat{
      '\255\216', segment(0xee, 'Adobe\0\100\0\0\0\0\0'), segment(0xdb, '\0' .. ('\16'):rep(64)),
      segment(0xc0, '\8\0\8\0\8\4\1\17\0\2\17\0\3\17\0\4\17\0'),
      segment(0xc4, '\0' .. oneCode .. '\6'), segment(0xc4, '\16' .. oneCode .. '\0'),
      segment(0xda, '\4\1\0\2\0\3\0\4\0\0\63\0'), '\0\126\126\126\255\217',
   }
end

return pictures
