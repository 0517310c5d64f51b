--- Small models and pictures for the upscaler's suites, and a way to run its command.
require 'image'
require 'nn'
local w2nn = require 'upscale.w2nn'

return function(t)
   local upscaling = {}

   function upscaling.saved(net, name, format)
      local path = t.temporary(name or 'model.t7')
      paths.mkdir(paths.dirname(path))
      torch.save(path, net, format)
      return path
   end

   --- A random filter whose weights sum to 1. As in the oldest files, it has no `w2nn_` fields.
   function upscaling.filtering(channels)
      local layer, leaky = nn.SpatialConvolutionMM(channels, channels, 3, 3):noBias(), w2nn.LeakyReLU()
      layer.weight:uniform():cdiv(layer.weight:sum(2):expandAs(layer.weight))
      leaky.negative_scale = 0.1
      return nn.Sequential():add(layer):add(leaky):add(nn.View(-1):setNumInputDims(3))
   end

   --- Repeats each pixel twice each way, and adds `shift`.
   function upscaling.repeating(shift)
      local layer = nn.SpatialFullConvolution(3, 3, 4, 4, 2, 2, 3, 3)
      layer.weight:zero()
      layer.bias:fill(shift or 0)
      for channel = 1, 3 do layer.weight[{channel, channel, {2, 3}, {2, 3}}] = 1 end
      return nn.Sequential():add(layer)
   end

   --- What `repeating` makes of a picture.
   function upscaling.repeated(planes) return image.scale(planes, '*2', 'simple') end

   function upscaling.picture(name, planes)
      local path = t.temporary(name)
      paths.mkdir(paths.dirname(path))
      image.save(path, planes or torch.ByteTensor(3, 5, 6):random())
      return path
   end

   --- Runs th-upscale in the test's folder, after the shell words `prelude`. Returns all it printed, and its status.
   function upscaling.runAfter(prelude, ...)
      local command = paths.concat(t.launcher():sub(2, -2)) .. '-upscale'
      local words = {'cd', t.quote(t.temporary('')), '&&', prelude, t.quote(command)}
      for _, word in ipairs{...} do words[#words + 1] = t.quote(tostring(word)) end
      return t.shell(table.concat(words, ' '))
   end

   function upscaling.run(...) return upscaling.runAfter('', ...) end

   function upscaling.succeed(...)
      local output, status = upscaling.run(...)
      assert(status == 0, output)
      return output
   end

   return upscaling
end
