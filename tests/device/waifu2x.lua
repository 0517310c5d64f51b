--- waifu2x's trained models, under its own unmodified script and th-upscale, against what the original Torch7 computed.
-- TORCH7_WAIFU2X_DATA names the folder of models and expected results.
-- TORCH7_WAIFU2X_SOURCE names a checkout of waifu2x, whose graphicsmagick rock must be on LUA_PATH.
local t = ...
require 'cunn'
require 'image'
require 'paths'
require 'upscale.w2nn'
local upscaling = require 'lib.upscaling'(t)

local MODELS = {'upconv_7/photo', 'cunet/art'}
local COMMANDS = 4

local function folder(variable) return paths.concat(os.getenv(variable) or t.skip(variable .. ' is not set')) end

for _, name in ipairs(MODELS) do
   t.test(name .. ' gives the recorded tile', function()
      local data = folder('TORCH7_WAIFU2X_DATA')
      local model = torch.load(('%s/models/%s/scale2.0x_model.t7'):format(data, name), 'ascii')
      local tile = torch.load(('%s/expected/%s_scale2.0x.tile.t7'):format(data, (name:gsub('/', '_'))))
      t.close(model:forward(tile.input:cuda()), tile.output, 1e-4)
   end)
end

-- The arguments of a recorded command, and the file of its result.
local function recorded(data, index)
   local lines = t.readFile(data .. '/expected/commands.txt'):gmatch('waifu2x%.lua ([^\n]*) %-o (%S+)')
   for _ = 2, index do lines() end
   return lines()
end

local function checkPicture(path, expected)
   t.close(image.load(path, nil, 'byte'), image.load(expected, nil, 'byte'), 1)
end

for index = 1, COMMANDS do
   t.test(('waifu2x.lua gives the picture of command %d'):format(index), function()
      local data, source = folder('TORCH7_WAIFU2X_DATA'), folder('TORCH7_WAIFU2X_SOURCE')
      local arguments, expected = recorded(data, index)
      local function absolute(word) return t.quote(word:find('/') and data .. '/' .. word or word) end

      local out = t.temporary('out.png')
      local output, status = t.shell(('%s %s %s -o %s'):format(
         t.interpreter(), t.quote(source .. '/waifu2x.lua'), arguments:gsub('%S+', absolute), t.quote(out)))
      assert(status == 0, output)
      checkPicture(out, data .. '/' .. expected)
   end)

   t.test(('th-upscale gives the picture of command %d'):format(index), function()
      local data = folder('TORCH7_WAIFU2X_DATA')
      local arguments, expected = recorded(data, index)
      local models, input = arguments:match('%-model_dir (%S+) %-i (%S+)')
      upscaling.succeed('-i', data .. '/' .. input, '-o', 'out.png', '-m', data .. '/' .. models)
      checkPicture(t.temporary('out.png'), data .. '/' .. expected)
   end)
end
