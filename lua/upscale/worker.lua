--- What the threads of upscale.Crew do. A model stays on the thread that runs it, and only host tensors are shared.
-- A step empties the pixels that it has used up, which frees them without waiting for every thread's collector.
local paths = require 'paths'
local picture = require 'upscale.picture'

local worker = {}
local device, upscaler

--- Starts the device, which takes long enough to read the models meanwhile. Returns its description.
function worker.open(choice, precision, threads)
   require 'upscale.Upscaler'
   device = choice
   local opened = require('upscale.devices').open(choice)
   local onCard = opened.freeBytes()
   if onCard and precision then cutorch.setPrecision(precision) end
   -- A card would stand idle while its thread queued behind the encoders for the CPU's pool.
   if onCard and not cutorch.isStandIn() then torch.setnumthreads(1) end
   if threads and not onCard then torch.setnumthreads(threads) end
   return opened.description
end

function worker.prepare(recipe, tile, tta)
   upscaler = require('upscale.Upscaler').new(recipe, {device = device, tile = tile, tta = tta})
end

function worker.load(job)
   local loaded = picture.load(job.input, job.format)
   collectgarbage()
   return loaded
end

--- `share` is a tensor of one element, in which the share that is done is kept.
function worker.enlarge(loaded, share)
   local pixels = loaded.pixels
   loaded.progress = share and function(done) share[1] = done end
   loaded.pixels, loaded.progress = upscaler:pixels(pixels, loaded), nil
   pixels:set()
   return loaded
end

function worker.save(job, enlarged, quality)
   paths.mkdir(paths.dirname(job.output))
   local saved, problem = pcall(picture.save, job.output, enlarged, job.format, quality)
   local height, width = enlarged.pixels:size(1), enlarged.pixels:size(2)
   enlarged.pixels:set()
   return saved and ('%dx%d'):format(width, height) or error(problem, 0)
end

return worker
