--- The example upscaler and its trainer.
local t = ...
package.path = package.path .. ';' .. t.root .. '/examples/?.lua'
local resample = require 'upscaler.resample'
local upscaling = require 'lib.upscaling'(t)

local function succeed(script, ...)
   local words = {t.interpreter(), t.quote(t.root .. '/examples/' .. script)}
   for _, word in ipairs{...} do words[#words + 1] = t.quote(word) end
   local output, status = t.shell(table.concat(words, ' '))
   assert(status == 0, output)
   return output
end

t.test('resampling keeps pixel centres aligned', function()
   local function ramp(count) return torch.range(1, count):view(1, 1, count):expand(1, 2, count) end
   t.close(resample.bicubic(ramp(8))[1][1]:narrow(1, 5, 8), torch.linspace(2.75, 6.25, 8), 1e-12)
   t.close(resample.shrink(ramp(16))[1][1]:narrow(1, 3, 4), {5.5, 7.5, 9.5, 11.5}, 1e-12)
end)

t.test('the example doubles a picture, and a grey JPEG stays grey', function()
   local input, out = upscaling.picture('in.jpg', torch.rand(1, 9, 70)), t.temporary('out.jpg')
   local model = upscaling.saved(upscaling.repeating())
   t.contains(succeed('upscale.lua', input, out, '-tile', '64', '-model', model), '140x18')
   t.close(image.load(out), upscaling.repeated(image.load(input)), 0.05)
   t.raises(function() succeed('upscale.lua', input, input) end, 'upscale: cannot write', 'it is the input')
end)

t.test('a moment of training writes a small model that starts from bicubic interpolation', function()
   local folder, model = t.temporary('pictures'), t.temporary('trained.t7')
   for _, part in ipairs{'train', 'test'} do
      paths.mkdir(folder .. '/' .. part)
      image.save(('%s/%s/noise.png'):format(folder, part), torch.rand(3, 80, 80))
   end
   local output = succeed('train.lua', folder, '-output', model, '-seconds', '0.01', '-patches', '2', '-batch', '1',
                          '-rate', '1e-6')
   local ours, bicubic = output:match('noise.png +(%S+) +(%S+)')
   t.close(tonumber(ours), tonumber(bicubic), 0.015)
   assert(#t.readFile(model) < 1e6)
end)
