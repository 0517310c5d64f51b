--- The workloads that run a network forward. inference.py has the same ones.
local networks = require 'networks'
local shell = require 'shell'

local function forward(model, input, class)
   model, input = networks.randomise(model:type(class)), input:type(class)
   model:evaluate()
   return {inputs = {input}, weights = model:parameters(), step = function() return model:forward(input) end}
end

local function waifu2x(name, batch)
   return function(size, class)
      local side = size(256, 76)
      return forward(networks[name](), torch.rand(size(batch, 1), 3, side, side), class)
   end
end

local function resnet50(batch)
   return function(size, class)
      local side = size(224, 64)
      return forward(networks.resnet50(side), torch.randn(size(batch, math.min(batch, 2)), 3, side, side), class)
   end
end

local function style(size, class)
   return forward(networks.style(1), torch.rand(1, 3, size(720, 36), size(1280, 64)), class)
end

local function start()
   return {inputs = {}, step = function()
      local pipe = io.popen(shell.lua 'start.lua')
      local result = pipe:read('*n')
      pipe:close()
      return torch.Tensor{(assert(result, 'start.lua gave no result'))}
   end}
end

return {
   upconv_7 = waifu2x('upconv_7', 1), upcunet = waifu2x('upcunet', 1), vgg_7 = waifu2x('vgg_7', 8),
   resnet_64 = resnet50(64), resnet_1 = resnet50(1), style = style, start = start,
}
