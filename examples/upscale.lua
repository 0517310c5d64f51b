--- Doubles the size of a picture with the package `upscale`. The command th-upscale does this and more.
-- usage: th examples/upscale.lua IN OUT [-model FILE.t7] [-tile PIXELS]
local here = arg[0]:match('^(.*)/') or '.'
package.path = package.path .. ';' .. here .. '/?.lua' -- last, or `upscale` would find the example

local script = require 'upscaler.script'
local upscale = require 'upscale'

local cmd = torch.CmdLine()
cmd:text('Doubles the size of a picture.')
cmd:argument('input', 'a picture')
cmd:argument('output', 'the picture to write: .png, .jpg or .webp')
cmd:option('-model', here .. '/models/photo2x.t7', 'any waifu2x 2x model')
cmd:option('-tile', 256, 'the side of the pieces that the model sees; less needs less memory')
local options = cmd:parse(arg)

script.run('upscale', function()
   local upscaler = upscale.new{model = options.model, scale = 2, tile = math.floor(options.tile)}
   print('Running on ' .. upscaler.description)
   print(('Wrote %s, %dx%d'):format(options.output, upscaler:file(options.input, options.output)))
end)
