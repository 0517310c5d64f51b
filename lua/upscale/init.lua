--- upscale: enlarges and denoises pictures with waifu2x's models. docs/upscale.md describes it.
require 'torch'

local upscale = {}

--- An upscaler, with the methods `file` and `tensor`. The options are model, noise, scale, tile, tta and device.
function upscale.new(options)
   options = options or {}
   return require('upscale.Upscaler').new(require 'upscale.recipe'(options), options)
end

--- What th-upscale does: a file or a folder, on several threads and cards.
function upscale.run(options) return require 'upscale.batch'(options) end

return upscale
