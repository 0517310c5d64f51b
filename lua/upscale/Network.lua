--- A model on its device: chooses the shape of its tiles, and runs it on one.
local Network = {}
Network.__index = Network

-- waifu2x's, which a model that is not local must have to give waifu2x's results. The first also serves the CPU.
local USUAL_TILE, ALPHA_TILE = 256, 128
local SMALLEST_TILE, LARGEST_TILE = 64, 768
local ALIGNMENT = 16

-- The host holds a band of tiles in floats. One of more pixels than this is made half as tall.
local HOST_BAND_PIXELS = 2^20

-- For each pixel of a tile and plane of a model: a float, thrice over for scratch space and a second model.
local BYTES_PER_PLANE = 12
local SHARE_OF_MEMORY = 0.5

-- A card may time its convolutions for each new shape, which costs as much as dozens of tiles. So a shape that has been
-- used serves again, unless it takes this many times the work of a fitted one.
local MOST_WASTE = 1.5

local function nearestSize(model, tile)
   local nearest
   for _, size in ipairs(model.sizes or {tile}) do
      if not nearest or math.abs(size - tile) < math.abs(nearest - tile) then nearest = size end
   end
   return nearest
end

--- `freeBytes` is nil on the CPU. `tile` is the longest side of a tile, or nil to choose one.
function Network.new(model, class, freeBytes, tile)
   if not tile and freeBytes and model.isLocal then
      local fitting = math.sqrt(SHARE_OF_MEMORY * freeBytes / (BYTES_PER_PLANE * model.planes))
      tile = math.max(math.min(math.floor(fitting / ALIGNMENT) * ALIGNMENT, LARGEST_TILE), SMALLEST_TILE)
   end
   tile = nearestSize(model, tile or USUAL_TILE)
   local margin = math.floor(model.offset / model.scale)
   if tile <= 2 * margin then error(('%s needs tiles of more than %d pixels'):format(model.path, 2 * margin), 0) end
   return setmetatable(
      {model = model, net = model.net:clone():type(class), tile = tile, margin = margin, usedShapes = freeBytes and {}},
      Network)
end

-- The side of the fewest equal tiles that cover `length`.
function Network:fittedSide(length, most)
   local count = math.ceil(length / (most - 2 * self.margin))
   return math.min(math.ceil((length / count + 2 * self.margin) / ALIGNMENT) * ALIGNMENT, most)
end

--- The height and width of the tiles for a picture, margins included.
function Network:tileShape(height, width, isAlpha)
   if not self.model.isLocal then
      local side = isAlpha and nearestSize(self.model, ALPHA_TILE) or self.tile
      return side, side
   end
   local function work(shape)
      local margins = 2 * self.margin
      return math.ceil(height / (shape[1] - margins)) * math.ceil(width / (shape[2] - margins)) * shape[1] * shape[2]
   end
   local isVast = not self.usedShapes and width * self.tile > HOST_BAND_PIXELS
   local tallest = isVast and math.max(math.floor(self.tile / 2), 4 * self.margin) or self.tile
   local fitted = {self:fittedSide(height, math.min(tallest, self.tile)), self:fittedSide(width, self.tile)}
   local best, least = fitted, MOST_WASTE * work(fitted)
   for _, shape in ipairs(self.usedShapes or {}) do
      if work(shape) < least then best, least = shape, work(shape) end
   end
   if best == fitted and self.usedShapes then table.insert(self.usedShapes, fitted) end
   return best[1], best[2]
end

--- Takes and returns `channels x height x width`. The result lasts until the next call.
function Network:forward(tile)
   local model, height, width = self.model, tile:size(2), tile:size(3)
   local output = self.net:forward(tile:contiguous():view(1, model.channels, height, width))
   local rows, columns = model.scale * height - 2 * model.offset, model.scale * width - 2 * model.offset
   if not torch.isTensor(output) or output:nElement() ~= model.channels * rows * columns then
      error(('%s does not turn a %dx%d tile into the %dx%d pixels that its scale and offset imply'):format(
         model.path, width, height, columns, rows), 0)
   end
   return output:contiguous():view(model.channels, rows, columns)
end

return Network
