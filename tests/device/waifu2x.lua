--- waifu2x's trained models, and its own unmodified script, against what the original Torch7 computed.
-- TORCH7_WAIFU2X_DATA names the folder of models and expected results.
-- TORCH7_WAIFU2X_SOURCE names a checkout of waifu2x, whose graphicsmagick rock must be on LUA_PATH.
local t = ...
package.path = t.root .. '/examples/?.lua;' .. package.path
require 'cunn'
require 'image'
require 'paths'
require 'upscaler.w2nn'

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

for index = 1, COMMANDS do
   t.test(('waifu2x.lua gives the picture of command %d'):format(index), function()
      local data, source = folder('TORCH7_WAIFU2X_DATA'), folder('TORCH7_WAIFU2X_SOURCE')
      local lines = t.readFile(data .. '/expected/commands.txt'):gmatch('waifu2x%.lua ([^\n]*) %-o (%S+)')
      for _ = 2, index do lines() end
      local arguments, expected = lines()
      local function absolute(word) return t.quote(word:find('/') and data .. '/' .. word or word) end

      local out = t.temporary('out.png')
      local output, status = t.shell(('%s %s %s -o %s'):format(
         t.interpreter(), t.quote(source .. '/waifu2x.lua'), arguments:gsub('%S+', absolute), t.quote(out)))
      assert(status == 0, output)
      local got, want = image.load(out, nil, 'byte'):double(), image.load(data .. '/' .. expected, nil, 'byte'):double()
      print(('%s: the largest difference is %d/255'):format(expected, (got - want):abs():max()))
      t.close(got, want, 1)
   end)
end
