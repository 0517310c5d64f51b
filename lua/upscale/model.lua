--- Reads one of waifu2x's model files, as a table of its network on the host and these facts:
--   channels   3, or 1 if it knows only luma
--   scale      how much it enlarges; 1 if it denoises, or sharpens a picture that is already enlarged
--   offset     the pixels that its output lacks on each side, since it pads nothing
--   sizes      the sides of the tiles that it takes, if not any
--   isLocal    whether a pixel's result depends on its neighbours alone, and so not on the tiling
--   planes     the sum of its convolutions' output planes, which is what its memory grows with
require 'nn'
require 'upscale.w2nn'
local serialize = require 'torch.serialize'

-- Files from before the `w2nn_` fields hold a plain chain of convolutions, from which the same facts follow.
local function measureChain(convolutions)
   local scale, offset, planes = 1, 0, 0
   for _, layer in ipairs(convolutions) do
      local padding = layer.padW or layer.padding or 0
      if torch.type(layer):find('Full') then
         scale, offset = scale * layer.dW, offset * layer.dW + padding - (layer.kW - layer.dW) / 2
      else
         offset = offset + (layer.kW - 1) / 2 - padding
      end
      planes = planes + layer.nOutputPlane
   end
   return scale, offset, planes
end

local function layersOf(layer, found)
   found[#found + 1] = layer
   for _, child in ipairs(layer.modules or {}) do layersOf(child, found) end
   return found
end

return function(path)
   local function refuse(reason, ...) error(('cannot use %s as a model: ' .. reason):format(path, ...), 0) end
   local net = serialize.loadDataQuietly(path)
   if not torch.isTypeOf(net, 'nn.Module') then refuse('it holds a %s, not a network', torch.type(net)) end

   local convolutions, pools = {}, false
   for _, layer in ipairs(layersOf(net, {})) do
      if not torch.isTypeOf(layer, 'nn.Module') then refuse('its layer %s is unknown', tostring(layer.__typename)) end
      if layer.nInputPlane and layer.kW then convolutions[#convolutions + 1] = layer end
      pools = pools or torch.type(layer) == 'nn.Mean' or torch.type(layer):find('Pooling') ~= nil
      layer.gradWeight, layer.gradBias = nil, nil
      layer.negval = layer.negval or layer.negative_scale -- waifu2x once had an nn.LeakyReLU of its own
   end
   if #convolutions == 0 then refuse('it has no convolutions') end

   local scale, offset, planes = measureChain(convolutions)
   local sizes = net.w2nn_input_size and {net.w2nn_input_size} or net.w2nn_valid_input_size
   local model = {
      path = path, net = net, channels = convolutions[1].nInputPlane, planes = planes,
      scale = net.w2nn_scale_factor or scale, offset = net.w2nn_offset or offset,
      sizes = sizes, isLocal = not (sizes or pools),
   }
   if model.channels ~= 1 and model.channels ~= 3 then refuse('it takes %d channels', model.channels) end
   if model.offset < 0 or model.offset % model.scale ~= 0 then
      refuse('an offset of %g does not suit a scale of %g', model.offset, model.scale)
   end
   net:clearState():float():evaluate()
   return model
end
