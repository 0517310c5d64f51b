--- Picks the models for a noise level and a scale, as waifu2x does, and loads them.
-- A recipe has the `scale` of the result, and `passes`. Each pass has a `model`, the whole `factor` by which it
-- enlarges, and perhaps the `alphaPath` of a model that enlarges alpha in place of its own.
-- The passes overshoot a scale that they cannot reach exactly.
local loadModel = require 'upscale.model'
local paths = require 'paths'

local DEFAULT_MODEL = paths.thisfile('photo2x.t7')

local function fail(format, ...) error(format:format(...), 0) end

-- Adds passes until they enlarge `scale` times or more.
local function reach(scale, passes, makePass)
   local reached = 1
   for _, pass in ipairs(passes) do reached = reached * pass.factor end
   while reached < scale do
      passes[#passes + 1] = makePass()
      reached = reached * passes[#passes].factor
   end
   return {scale = scale, passes = passes}
end

local function fromFile(path, noise, scale)
   if noise and noise >= 0 then fail("a noise level picks among the files of a folder, and %s is one model", path) end
   local model = loadModel(path)
   scale = scale or paths.basename(path):find('^noise%d_model') and 1 or math.max(model.scale, 2)
   local pass = {model = model, factor = math.max(model.scale, scale > 1 and 2 or 1)}
   return reach(scale, {pass}, function() return pass end)
end

local function fromFolder(folder, noise, scale)
   local loaded = {}
   local function pathOf(name) return ('%s/%s_model.t7'):format(folder, name) end
   local function has(name) return paths.filep(pathOf(name)) end
   local function need(name)
      if not has(name) then fail('%s has no %s_model.t7', folder, name) end
      loaded[name] = loaded[name] or loadModel(pathOf(name))
      return loaded[name]
   end

   local factor = scale % 1 == 0 and scale > 1 and has(('scale%.1fx'):format(scale)) and scale or 2
   local level = ('noise%d'):format(noise or 0)
   local enlarging = ('scale%.1fx'):format(factor)
   local both = level .. '_' .. enlarging
   local passes = {}
   if noise ~= -1 and scale > 1 and has(both) then
      passes[1] = {model = need(both), factor = factor, alphaPath = has(enlarging) and pathOf(enlarging) or nil}
   elseif noise ~= -1 and (noise or has(level)) then
      passes[1] = {model = need(level), factor = 1}
   end
   return reach(scale, passes, function() return {model = need(enlarging), factor = factor} end)
end

--- Takes the options `model`, `noise` and `scale` of upscale.new.
return function(options)
   local path, noise, scale = options.model or DEFAULT_MODEL, options.noise, options.scale
   if noise and not (type(noise) == 'number' and noise >= -1 and noise <= 3 and noise % 1 == 0) then
      fail('expected a noise level of -1, 0, 1, 2 or 3, got %s', tostring(noise))
   end
   if scale and not (type(scale) == 'number' and scale > 0 and scale < math.huge) then
      fail('expected a scale above 0, got %s', tostring(scale))
   end
   if not options.model and (noise or -1) >= 0 then
      fail("the bundled model has no noise levels; name one of waifu2x's model folders")
   end
   if not (paths.dirp(path) or paths.filep(path)) then fail('%s: there is no such model file or folder', path) end
   return paths.dirp(path) and fromFolder(path, noise, scale or 2) or fromFile(path, noise, scale)
end
