--- Loads a waifu2x model, and doubles pictures with it a tile at a time, so that its memory use has a bound.
-- Such a model pads nothing: each side of its output lacks `offset` pixels, and tiles overlap to make up for that.
require 'nn'
require 'upscaler.w2nn'
local resample = require 'upscaler.resample'

local Model = {}
Model.__index = Model

local function findConvolutions(net)
   local found = {}
   net:apply(function(layer) found[#found + 1] = layer.nInputPlane and layer.kW and layer or nil end)
   return found
end

-- Files from before the `w2nn_` fields hold a plain chain of convolutions, from which the same facts follow.
local function measureChain(convolutions)
   local scale, offset = 1, 0
   for _, layer in ipairs(convolutions) do
      if torch.type(layer) == 'nn.SpatialFullConvolution' then
         scale, offset = scale * layer.dW, offset * layer.dW + layer.padW - (layer.kW - layer.dW) / 2
      else
         offset = offset + (layer.kW - 1) / 2 - layer.padW
      end
   end
   return scale, offset
end

local function prepare(layer)
   layer.gradWeight, layer.gradBias = nil, nil
   layer.negval = layer.negval or layer.negative_scale -- waifu2x once had an nn.LeakyReLU of its own
end

--- Reads the model at `path` and casts it to `tensorType`.
function Model.load(path, tensorType)
   local function refuse(reason) error(('cannot use %s as a model: %s'):format(path, reason), 0) end
   local net = torch.load(path)
   if not torch.isTypeOf(net, 'nn.Module') then refuse(('it holds a %s, not a network'):format(torch.type(net))) end
   local convolutions = findConvolutions(net)
   if #convolutions == 0 then refuse('it has no convolutions') end

   local scale, offset = measureChain(convolutions)
   local model = setmetatable({
      net = net,
      tensorType = tensorType,
      channels = convolutions[1].nInputPlane,
      scale = net.w2nn_scale_factor or scale, -- 1 if it only sharpens a picture that is already enlarged
      offset = net.w2nn_offset or offset,
      validSizes = net.w2nn_valid_input_size or {},
      -- Means over the whole input shade each tile a little differently, so such tiles are faded together.
      fade = #net:findModules('nn.Mean') > 0 and 8 or 0,
   }, Model)
   if model.scale ~= 1 and model.scale ~= 2 then refuse(('it enlarges %g times, not 2'):format(model.scale)) end
   if model.channels ~= 1 and model.channels ~= 3 then refuse(('it takes %d channels'):format(model.channels)) end

   net:clearState():apply(prepare)
   net:type(tensorType):evaluate()
   return model
end

-- Covers `length` with equal tiles of about `limit` at most, as few and as small as will do. Returns their size, with
-- margins, and the position of each one's first useful pixel.
function Model:layOut(length, limit)
   local margins, sizes = 2 * self.offset / self.scale, self.validSizes
   local longestStep = math.max(math.min(limit, sizes[#sizes] or limit) - margins - self.fade, 2 * self.fade, 1)
   local count = math.max(math.ceil((length - self.fade) / longestStep), 1)
   local size = math.max(math.ceil((length - self.fade) / count), 1) + self.fade + margins
   for _, valid in ipairs(sizes) do
      if valid >= size then size = valid break end
   end
   local starts = {1}
   while starts[#starts] + size - margins <= length do
      starts[#starts + 1] = starts[#starts] + size - margins - self.fade
   end
   return size, starts
end

function Model:forward(tile)
   local height, width = self.scale * tile:size(2) - 2 * self.offset, self.scale * tile:size(3) - 2 * self.offset
   local output = self.net:forward(tile:type(self.tensorType):contiguous():view(1, -1, tile:size(2), tile:size(3)))
   if not torch.isTensor(output) or output:nElement() ~= self.channels * height * width then
      error(('the model does not turn a %dx%d tile into the %dx%d pixels that its scale and offset imply'):format(
         tile:size(3), tile:size(2), width, height), 0)
   end
   return torch.FloatTensor(self.channels, height, width):copy(output)
end

-- Over the first `count` positions of `dim`, turns `fresh` gradually from `old` into itself.
local function fadeIn(fresh, old, dim, count)
   for i = 1, math.min(count, fresh:size(dim)) do
      local share = (i - 0.5) / count
      fresh:select(dim, i):mul(share):add(1 - share, old:select(dim, i))
   end
end

--- Doubles a FloatTensor of `self.channels` x height x width. Calls `progress(done, total)` after each tile.
function Model:double(planes, tileSize, progress)
   local result = torch.FloatTensor(self.channels, 2 * planes:size(2), 2 * planes:size(3))
   if self.scale == 1 then planes = resample.nearest(planes) end
   local scale, margin = self.scale, self.offset / self.scale
   local height, tops = self:layOut(planes:size(2), tileSize)
   local width, lefts = self:layOut(planes:size(3), tileSize)
   for row, top in ipairs(tops) do
      local strip = resample.window(planes, 2, top - margin, height)
      for column, left in ipairs(lefts) do
         local fresh = self:forward(resample.window(strip, 3, left - margin, width))
         local y, x = (top - 1) * scale, (left - 1) * scale
         local rows, columns = math.min(fresh:size(2), result:size(2) - y), math.min(fresh:size(3), result:size(3) - x)
         local place = result:narrow(2, y + 1, rows):narrow(3, x + 1, columns)
         fresh = fresh:narrow(2, 1, rows):narrow(3, 1, columns)
         if row > 1 then fadeIn(fresh, place, 2, self.fade * scale) end
         if column > 1 then fadeIn(fresh, place, 3, self.fade * scale) end
         place:copy(fresh)
         if progress then progress((row - 1) * #lefts + column, #tops * #lefts) end
      end
   end
   return result
end

return Model
