--- Doubles the size of a picture with a neural network.
-- usage: th examples/upscale.lua IN OUT [-model FILE.t7] [-tile PIXELS]
local here = arg[0]:match('^(.*)/') or '.'
package.path = here .. '/?.lua;' .. package.path

require 'paths'
local Model = require 'upscaler.model'
local picture = require 'upscaler.picture'
local script = require 'upscaler.script'

local HOLDS_ALPHA = {png = true, jpg = false, jpeg = false}
local SMALLEST_TILE = 64

local cmd = torch.CmdLine()
cmd:text('Doubles the size of a picture.')
cmd:argument('input', 'a PNG or JPEG picture')
cmd:argument('output', 'the picture to write: .png, .jpg or .jpeg')
cmd:option('-model', here .. '/models/photo2x.t7', 'any waifu2x 2x model')
cmd:option('-tile', 256, 'the side of the pieces that the model sees; less needs less memory')
local options = cmd:parse(arg)

-- Whatever would stop the result from being saved is better found before the work.
local function checkOutput(path, alpha)
   local function refuse(reason) error(('cannot write %s: %s'):format(path, reason), 0) end
   local holdsAlpha = HOLDS_ALPHA[(paths.extname(path) or ''):lower()]
   if holdsAlpha == nil then refuse('the name must end in .png, .jpg or .jpeg') end
   if alpha and not holdsAlpha then refuse('JPEG cannot hold the transparency of this picture; use .png') end
   if not paths.dirp(paths.dirname(path)) then refuse('there is no such folder') end
end

local function showProgress(done, total)
   io.write(('\rTile %d of %d%s'):format(done, total, done == total and '\n' or ''))
   io.flush()
end

script.run('upscale', function()
   if options.tile < SMALLEST_TILE then error('-tile must be at least ' .. SMALLEST_TILE, 0) end
   local colour, alpha = picture.load(options.input)
   checkOutput(options.output, alpha)
   local model = Model.load(options.model, script.chooseDevice())
   colour, alpha = picture.double(model, colour, alpha, math.floor(options.tile), showProgress)
   local total = colour:sum()
   if total ~= total then error(options.model .. ' is damaged: it gives values that are not numbers', 0) end
   picture.save(options.output, colour, alpha)
   print(('Wrote %s, %dx%d'):format(options.output, colour:size(3), colour:size(2)))
end)
