--- waifu2x's upconv_7 and upcunet, layer for layer. networks.py lists the same parameters in the same order.
require 'nn'
local w2nn = require 'upscaler.w2nn'

local function filled(container, ...)
   for _, layer in ipairs{...} do container:add(layer) end
   return container
end

local function chain(...) return filled(nn.Sequential(), ...) end
local function fork(...) return filled(nn.ConcatTable(), ...) end
local function crop(border) return nn.SpatialZeroPadding(-border) end
local function leaky() return nn.LeakyReLU(0.1, true) end

local function conv(inputs, outputs, size, stride)
   return nn.SpatialConvolutionMM(inputs, outputs, size, size, stride, stride)
end

local function enlargeToPicture(planes) return nn.SpatialFullConvolution(planes, 3, 4, 4, 2, 2, 3, 3) end

-- 3x3 convolutions from each number of planes to the next.
local function stack(...)
   local layers, planes = chain(), {...}
   for i = 2, #planes do filled(layers, conv(planes[i - 1], planes[i], 3), leaky()) end
   return layers
end

-- A stack, then squeeze and excitation: each plane is scaled by a gate computed from the means of all.
local function gatedStack(inputs, middle, planes)
   local means = chain(nn.Mean(-1, -1), nn.Mean(-1, -1), nn.View(-1, planes, 1, 1))
   local gate = chain(means, conv(planes, planes / 8, 1), nn.ReLU(true), conv(planes / 8, planes, 1), nn.Sigmoid())
   return filled(stack(inputs, middle, planes), fork(nn.Identity(), gate), w2nn.ScaleTable())
end

-- Runs `inner` at half the resolution, and adds the result to what is left of the input without `border`.
local function detour(planes, border, inner)
   local enlarge = nn.SpatialFullConvolution(planes, planes, 2, 2, 2, 2)
   return chain(fork(chain(conv(planes, planes, 2, 2), leaky(), inner, enlarge, leaky()), crop(border)), nn.CAddTable())
end

-- waifu2x does not run this last activation in place.
local function unet(middle, last) return chain(stack(3, 32, 64), middle, conv(64, 64, 3), nn.LeakyReLU(0.1), last) end

local networks = {}

function networks.upconv_7()
   return filled(stack(3, 16, 32, 64, 128, 128, 256),
                 enlargeToPicture(256):noBias(), w2nn.InplaceClip01(), nn.View(-1):setNumInputDims(3))
end

function networks.upcunet()
   local enlarge = unet(detour(64, 4, gatedStack(64, 128, 64)), enlargeToPicture(64))
   local deep = chain(gatedStack(64, 64, 128), detour(128, 4, gatedStack(128, 256, 128)), gatedStack(128, 64, 64))
   local refine = unet(detour(64, 16, deep), conv(64, 3, 3))
   local pictures = fork(chain(nn.CAddTable(), w2nn.InplaceClip01()), chain(nn.SelectTable(2), w2nn.InplaceClip01()))
   return chain(enlarge, fork(refine, crop(20)), pictures, w2nn.AuxiliaryLossTable())
end

return networks
