--- The benchmark's feed-forward networks, for any Torch7. networks.py lists the same parameters in the same order.
require 'nngraph'
local w2nn = require 'upscale.w2nn'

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

local function clipped(layers) return filled(layers, w2nn.InplaceClip01(), nn.View(-1):setNumInputDims(3)) end

function networks.upconv_7_unclipped()
   return filled(stack(3, 16, 32, 64, 128, 128, 256), enlargeToPicture(256):noBias())
end

function networks.upconv_7() return clipped(networks.upconv_7_unclipped()) end

function networks.vgg_7() return clipped(filled(stack(3, 32, 32, 64, 64, 128, 128), conv(128, 3, 3))) end

function networks.upcunet()
   local enlarge = unet(detour(64, 4, gatedStack(64, 128, 64)), enlargeToPicture(64))
   local deep = chain(gatedStack(64, 64, 128), detour(128, 4, gatedStack(128, 256, 128)), gatedStack(128, 64, 64))
   local refine = unet(detour(64, 16, deep), conv(64, 3, 3))
   local pictures = fork(chain(nn.CAddTable(), w2nn.InplaceClip01()), chain(nn.SelectTable(2), w2nn.InplaceClip01()))
   return chain(enlarge, fork(refine, crop(20)), pictures, w2nn.AuxiliaryLossTable())
end

local function normalised(layers, inputs, outputs, size, stride, gain)
   local border, norm = math.floor(size / 2), nn.SpatialBatchNormalization(outputs)
   norm.weight:fill(gain or 1)
   local convolution = nn.SpatialConvolution(inputs, outputs, size, size, stride, stride, border, border)
   return filled(layers, convolution:noBias(), norm)
end

-- The branch starts with a small gain, or else rounding errors would swamp the gradients that are compared.
local function bottleneck(inputs, planes, stride)
   local branch = chain()
   normalised(branch, inputs, planes, 1, 1):add(nn.ReLU(true))
   normalised(branch, planes, planes, 3, stride):add(nn.ReLU(true))
   normalised(branch, planes, 4 * planes, 1, 1, 0.1)
   local shortcut = inputs == 4 * planes and nn.Identity() or normalised(chain(), inputs, 4 * planes, 1, stride)
   return chain(fork(branch, shortcut), nn.CAddTable(true), nn.ReLU(true))
end

--- For square pictures whose side is a multiple of 32.
function networks.resnet50(side)
   local model = filled(normalised(chain(), 3, 64, 7, 2), nn.ReLU(true), nn.SpatialMaxPooling(3, 3, 2, 2, 1, 1))
   local inputs, planes = 64, 64
   for stage, blocks in ipairs{3, 4, 6, 3} do
      for block = 1, blocks do
         model:add(bottleneck(inputs, planes, stage > 1 and block == 1 and 2 or 1))
         inputs = 4 * planes
      end
      planes = 2 * planes
   end
   return filled(model, nn.SpatialAveragePooling(side / 32, side / 32),
                 nn.View(inputs):setNumInputDims(3), nn.Linear(inputs, 1000))
end

--- pix2pix's U-Net, which halves a picture `depth` times. Also returns its layers in order, in a container.
function networks.pix2pix(depth, planes)
   local layers, skips = nn.Sequential(), {}
   local function through(node, ...)
      for _, layer in ipairs{...} do node = layer(node) end
      filled(layers, ...)
      return node
   end
   local function width(level) return level == 0 and 3 or planes * math.min(2 ^ (level - 1), 8) end
   local picture = nn.Identity()()
   local x = picture
   for level = 1, depth do
      if level > 1 then x = through(x, nn.LeakyReLU(0.2, true)) end
      x = through(x, nn.SpatialConvolution(width(level - 1), width(level), 4, 4, 2, 2, 1, 1))
      if level > 1 and level < depth then x = through(x, nn.SpatialBatchNormalization(width(level))) end
      skips[level] = x
   end
   for level = depth, 1, -1 do
      local inputs, outputs = level == depth and width(level) or 2 * width(level), width(level - 1)
      if level < depth then x = nn.JoinTable(2){x, skips[level]} end
      x = through(x, nn.ReLU(true), nn.SpatialFullConvolution(inputs, outputs, 4, 4, 2, 2, 1, 1))
      if level > 1 then x = through(x, nn.SpatialBatchNormalization(outputs)) end
      if level > depth - 3 then x = through(x, nn.Dropout(0.5)) end
   end
   return nn.gModule({picture}, {nn.Tanh()(x)}), layers
end

-- nn has no instance normalisation. Scripts get it from a batch normalisation that always trains, and that sees each
-- plane of each sample as a channel.
local InstanceNorm, Module = torch.class('nn.BenchInstanceNorm', 'nn.Module')

function InstanceNorm:__init(planes, batch)
   Module.__init(self)
   self.weight, self.bias = torch.Tensor(planes):uniform(0.5, 1), torch.Tensor(planes):uniform(-0.1, 0.1)
   self.norm = nn.SpatialBatchNormalization(batch * planes)
end

function InstanceNorm:updateOutput(input)
   self.norm.weight:repeatTensor(self.weight, input:size(1))
   self.norm.bias:repeatTensor(self.bias, input:size(1))
   self.output = self.norm:forward(input:view(1, -1, input:size(3), input:size(4))):viewAs(input)
   return self.output
end

--- Johnson's network for style transfer, with instance normalisation, reflected borders and nearest upsampling.
function networks.style(batch)
   local function reflected(inputs, outputs, size, stride)
      local border = math.floor(size / 2)
      return chain(nn.SpatialReflectionPadding(border, border, border, border), conv(inputs, outputs, size, stride))
   end
   local function unit(inputs, outputs, ...)
      return reflected(inputs, outputs, ...):add(nn.BenchInstanceNorm(outputs, batch))
   end
   local function rectified(...) return unit(...):add(nn.ReLU(true)) end
   local model = chain(rectified(3, 32, 9), rectified(32, 64, 3, 2), rectified(64, 128, 3, 2))
   for _ = 1, 5 do
      filled(model, fork(chain(rectified(128, 128, 3), unit(128, 128, 3)), nn.Identity()), nn.CAddTable())
   end
   return filled(model, nn.SpatialUpSamplingNearest(2), rectified(128, 64, 3),
                 nn.SpatialUpSamplingNearest(2), rectified(64, 32, 3), reflected(32, 3, 9))
end

function networks.mlp()
   return chain(nn.Linear(784, 1024), nn.ReLU(true), nn.Dropout(0.5),
                nn.Linear(1024, 1024), nn.ReLU(true), nn.Dropout(0.5), nn.Linear(1024, 10))
end

--- Draws the weights of every convolution by He's rule, which keeps activations of one size from layer to layer. Those
-- that make a picture take a noisy average instead, so that the final clip to [0, 1] does not hide what came before.
function networks.randomise(model)
   model:apply(function(layer)
      if not layer.nInputPlane then return end
      local fanIn = layer.nInputPlane * layer.kW * layer.kH
      if torch.type(layer) == 'nn.SpatialFullConvolution' then fanIn = fanIn / (layer.dW * layer.dH) end
      if layer.nOutputPlane == 3 then
         layer.weight:normal(1 / fanIn, 0.2 / math.sqrt(fanIn))
      else
         layer.weight:normal(0, math.sqrt(2 / fanIn))
      end
      if layer.bias then layer.bias:normal(0, 0.02) end
   end)
   return model
end

return networks
