--- A recipe on a device: builds the stages that enlarge a picture, and runs them.
local Network = require 'upscale.Network'
local devices = require 'upscale.devices'
local lanczos = require 'upscale.lanczos'
local loadModel = require 'upscale.model'
local picture = require 'upscale.picture'
local samples = require 'upscale.samples'
local stages = require 'upscale.stages'
local tiled = require 'upscale.tiled'

local Upscaler = {}
Upscaler.__index = Upscaler

local MOST_PIXELS = 2^32
local LANCZOS_RINGS = 8 -- of invisible pixels that a resize alone may mix in

local ALL_VIEWS = {}
for bits = 0, 7 do
   ALL_VIEWS[bits + 1] = {flipColumns = bits % 2 == 1, flipRows = bits % 4 >= 2, transpose = bits >= 4}
end

--- Takes the options `device`, `tile` and `tta` of upscale.new.
function Upscaler.new(recipe, options)
   local tile = options.tile
   if tile and not (type(tile) == 'number' and tile >= 32 and tile % 1 == 0) then
      error('expected a tile of 32 pixels or more, got ' .. tostring(tile), 0)
   end
   local device = devices.open(options.device)
   local self = setmetatable({
      recipe = recipe, device = device, description = device.description, tile = tile, networks = {},
      views = options.tta and ALL_VIEWS or {{}},
   }, Upscaler)
   device.use(function()
      for _, pass in ipairs(recipe.passes) do self:network(pass.model.path, pass.model) end
   end)
   return self
end

-- Without a `model`, the file is read the first time.
function Upscaler:network(path, model)
   self.networks[path] = self.networks[path]
      or Network.new(model or loadModel(path), self.device.class, self.device.freeBytes(), self.tile)
   return self.networks[path]
end

-- One pass over a stage of three channels. Luma's chroma is resized plainly.
local function enlarged(source, network, factor, views, shared)
   local results = {}
   for i, view in ipairs(views) do
      if network.model.channels == 3 then
         results[i] = tiled(source, network, factor, view, shared)
      else
         local luma = tiled(stages.luma(source), network, factor, view, shared)
         results[i] = stages.relit(lanczos(source, luma.height, luma.width, view.transpose), luma)
      end
   end
   return #results == 1 and results[1] or stages.mean(results)
end

function Upscaler:colourStage(source)
   local passes, stage = self.recipe.passes, source
   if source.channels % 2 == 0 then
      local rings = self.recipe.scale ~= 1 and LANCZOS_RINGS
      for i = #passes, 1, -1 do rings = passes[i].factor > 1 and passes[i].model.offset or rings end
      stage = rings and stages.bled(source, rings) or stages.greyed(source)
   end
   if source.channels < 3 then stage = stages.coloured(stage) end
   for i, pass in ipairs(passes) do
      stage = enlarged(stage, self:network(pass.model.path), pass.factor, self.views, i < #passes)
   end
   return source.channels < 3 and stages.luma(stage) or stage
end

-- Alpha goes through the models as a grey picture, with no denoising and no TTA.
function Upscaler:alphaStage(source)
   local stage = stages.channels(source, source.channels, 1)
   for i, pass in ipairs(self.recipe.passes) do
      if pass.factor > 1 then
         local network, shared = self:network(pass.alphaPath or pass.model.path), i < #self.recipe.passes
         stage = stages.luma(enlarged(stages.coloured(stage), network, pass.factor, {{isAlpha = true}}, shared))
      end
   end
   return stage
end

--- Enlarges a tensor that upscale.samples reads. The options are `resultClass`, `progress`, and `even` to round the
-- result's sides to even numbers.
function Upscaler:pixels(pixels, options)
   local unit = options.even and 2 or 1
   local function scaled(side) return unit * math.max(math.floor(side * self.recipe.scale / unit + 0.5), 1) end
   local height, width = scaled(pixels:size(1)), scaled(pixels:size(2))
   if height * width > MOST_PIXELS then
      error(('the result would be %.0fx%.0f; the limit is %.0f pixels'):format(width, height, MOST_PIXELS), 0)
   end
   return self.device.use(function()
      local source = samples.read(pixels, self.device.class)
      local parts = {lanczos(self:colourStage(source), height, width)}
      if source.channels % 2 == 0 then parts[2] = lanczos(self:alphaStage(source), height, width) end
      return samples.write(parts, self.device.class, options.resultClass or pixels:type(), options.progress)
   end)
end

--- Enlarges `channels x height x width` as image.load gives it. Bytes give bytes, and anything else floats.
function Upscaler:tensor(planes, progress)
   if not (torch.isTensor(planes) and planes:dim() == 3 and planes:size(1) <= 4) then
      error('expected a tensor of channels x height x width, with 1 to 4 channels', 2)
   end
   local pixels = planes:permute(2, 3, 1)
   pixels = (planes:type():find('Byte') and pixels:byte() or pixels:float()):contiguous()
   return self:pixels(pixels, {progress = progress}):permute(3, 1, 2):contiguous()
end

--- Enlarges one picture file into another, and returns the result's width and height. The options are `quality` and
-- `progress`.
function Upscaler:file(input, output, options)
   options = options or {}
   local format = picture.formatOf(output)
   picture.checkTarget(input, output)
   local loaded = picture.load(input, format)
   loaded.pixels = self:pixels(loaded.pixels, {resultClass = loaded.resultClass, progress = options.progress})
   picture.save(output, loaded, format, options.quality)
   return loaded.pixels:size(2), loaded.pixels:size(1)
end

return Upscaler
