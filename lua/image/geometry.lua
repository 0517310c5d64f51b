--- Scaling, cropping, mirroring and warping. Each function may be given its result as a first argument.
local native = require 'torch7rs.image'

local geometry = {flip = native.flip, warp = native.warp}

local function fail(name, format, ...) error(('image.%s: ' .. format):format(name, ...), 0) end

--- Declares `body(result, source, ...)`, where the result is nil if the caller gave none.
local function define(name, body)
   local function checked(result, source, ...)
      if not (torch.isTensor(source) and (source:dim() == 2 or source:dim() == 3)) then
         fail(name, 'expected a picture of 2 or 3 dimensions, got a %s', torch.type(source))
      end
      return body(result, source, ...)
   end
   geometry[name] = function(first, second, ...)
      if torch.isTensor(second) then return checked(first, second, ...) end
      return checked(nil, first, second, ...)
   end
end

local function sides(picture) return picture:size(picture:dim()), picture:size(picture:dim() - 1) end

define('hflip', function(result, source) return native.flip(result, source, source:dim()) end)

define('vflip', function(result, source) return native.flip(result, source, source:dim() - 1) end)

-- The width and height that a size stands for: 'WxH', the longer side, '^' and the shorter side, or '*' and a factor.
local function requested(size, width, height)
   local text = tostring(size)
   local columns, rows = text:match('^(%d+)x(%d+)$')
   if columns then return tonumber(columns), tonumber(rows) end
   local times, over = text:match('^%*(%d+)/(%d+)$')
   local mark, number = text:match('^([*^]?)(.*)$')
   times = tonumber(size) or tonumber(times or number)
   over = tonumber(over) or mark == '*' and 1 or (mark == '^' and math.min or math.max)(width, height)
   if not times then fail('scale', "expected a size such as 64, '^64', '64x48', '*2' or '*2/3', got %s", text) end
   return width * times / over, height * times / over
end

--- scale(source, width, height [, mode]), scale(source, size [, mode]) or scale(result, source [, mode])
define('scale', function(result, source, width, height, mode)
   if result then return native.scale(result, source, width) end
   if not tonumber(height) then
      mode = height
      width, height = requested(width, sides(source))
   end
   if not tonumber(width) then fail('scale', 'expected a width, got a %s', torch.type(width)) end
   local sizes = source:size()
   sizes[#sizes - 1], sizes[#sizes] = math.max(height, 1), math.max(width, 1)
   return native.scale(source.new(sizes), source, mode)
end)

-- How much of the spare width and height lies to the left of a crop, and above it.
local ANCHORS = {c = {0.5, 0.5}, tl = {0, 0}, tr = {1, 0}, bl = {0, 1}, br = {1, 1}}

local function window(source, left, top, width, height)
   local columns, rows = sides(source)
   if not (left >= 0 and top >= 0 and width >= 1 and height >= 1)
      or math.floor(left) + math.floor(width) > columns or math.floor(top) + math.floor(height) > rows then
      fail('crop', '%gx%g at (%g, %g) does not lie within %dx%d', width, height, left, top, columns, rows)
   end
   return source:narrow(source:dim(), left + 1, width):narrow(source:dim() - 1, top + 1, height)
end

--- crop([result,] source, anchor, width, height), crop([result,] source, x1, y1, x2, y2) or
-- crop(result, source, x1, y1). Positions count from 0, and (x2, y2) is excluded. A crop is scaled to fit the result.
define('crop', function(result, source, a, b, c, d)
   local part
   if type(a) == 'string' and c then
      local anchor = ANCHORS[a] or fail('crop', "expected 'c', 'tl', 'tr', 'bl' or 'br', got '%s'", a)
      local columns, rows = sides(source)
      part = window(source, math.floor((columns - b) * anchor[1]), math.floor((rows - c) * anchor[2]), b, c)
   elseif d then
      part = window(source, a, b, c - a, d - b)
   elseif result and b then
      result:copy(window(source, a, b, sides(result)))
      return -- nothing, as in Torch7
   else
      fail('crop', 'expected two corners, or an anchor and a size')
   end
   return result and native.scale(result, part) or part:clone()
end)

return geometry
