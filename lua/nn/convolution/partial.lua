--- Convolutions over `[batch x] nInputPlane x height x width` that join only some planes, or share no weights.
local dims = require 'nn.support.dims'
local defineConvolution = require 'nn.convolution.define'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local weighted = require 'nn.support.weighted'
local window = require('nn.convolution.window').spatial

local PLAIN, LOCAL = {'k', 'd', 'pad'}, {'i', 'k', 'd', 'pad'}

local function fanIn(self) return self.nInputPlane * self.kW * self.kH end

local function store(self, arguments, inputs, outputs, ...)
   weighted.checkSizes(self, inputs, outputs)
   self.nInputPlane, self.nOutputPlane = inputs, outputs
   window:store(self, arguments, ...)
end

-- Gives these sizes to a weight that a script has replaced by one with as many elements.
local function shape(self, sizes)
   for _, x in pairs{self.weight, self.gradWeight} do
      if not x:isSize(sizes) and x:nElement() == dims.product(sizes) then x:view(x:contiguous(), sizes) end
   end
end

local function localSizes(self)
   return torch.LongStorage{self.oH, self.oW, self.nOutputPlane, self.nInputPlane, self.kH, self.kW}
end

-- (nInputPlane, nOutputPlane, kW, kH [, dW, dH, padW, padH]): each input plane gives nOutputPlane planes of its own.
defineConvolution('nn.SpatialDepthWiseConvolution', {
   kernel = 'SpatialDepthWiseConvolution',
   init = function(self, inputs, outputs, ...)
      store(self, PLAIN, inputs, outputs, ...)
      weighted.allocate(self, torch.LongStorage{outputs, inputs}, outputs, fanIn(self))
   end,
   settings = function(self, _, scale)
      -- The weight starts as a matrix, and has four dimensions once it has been used.
      shape(self, torch.LongStorage{self.nOutputPlane, self.nInputPlane, self.kH, self.kW})
      return self.kW, self.kH, self.dW, self.dH, self.padW, self.padH, scale
   end,
   fanIn = fanIn,
   describe = function(self) return weighted.describe(self, window:describe(self, PLAIN)) end,
})

nn.SpatialDepthWiseConvolution.backCompatibility = nn.SpatialConvolutionMM.backCompatibility

-- (nInputPlane, nOutputPlane, iW, iH, kW, kH [, dW, dH, padW, padH]): each output position has its own kernels.
defineConvolution('nn.SpatialConvolutionLocal', {
   kernel = 'SpatialConvolutionLocal',
   init = function(self, inputs, outputs, ...)
      store(self, LOCAL, inputs, outputs, ...)
      weighted.checkSizes(self, self.dW, self.dH)
      self.oW = math.floor((self.iW - self.kW + 2 * self.padW) / self.dW) + 1
      self.oH = math.floor((self.iH - self.kH + 2 * self.padH) / self.dH) + 1
      if math.min(self.oW, self.oH) < 1 then refuse(self, 'the input is too small for the kernel') end
      weighted.allocate(self, torch.LongStorage{outputs, self.oH, self.oW}, localSizes(self))
   end,
   settings = function(self, _, scale)
      shape(self, localSizes(self))
      return self.kW, self.kH, self.dW, self.dH, self.padW, self.padH, self.iW, self.iH, self.oW, self.oH, scale
   end,
   fanIn = fanIn,
   describe = function(self) return ('%s(%s)'):format(torch.type(self), window:describe(self, LOCAL)) end,
})

-- The default bound of an output plane's weights and bias depends on how many planes feed it.
local function resetLinks(self, deviation)
   if deviation then return weighted.reset(self, deviation) end
   local targets, links = self.connTable:select(2, 2):double():totable(), {}
   for _, target in ipairs(targets) do links[target] = (links[target] or 0) + 1 end
   local function bound(target) return 1 / math.sqrt(self.kW * self.kH * (links[target] or 1)) end
   for link, target in ipairs(targets) do self.weight[link]:uniform(-bound(target), bound(target)) end
   for target = 1, self.bias and self.nOutputPlane or 0 do
      self.bias[target] = torch.uniform(-bound(target), bound(target))
   end
   return self
end

-- (connections, kW, kH [, dW, dH]): a kernel for each row `{from, to}` of a table such as `nn.tables` makes.
for _, name in ipairs{'SpatialConvolutionMap', 'SpatialFullConvolutionMap'} do
   defineConvolution('nn.' .. name, {
      kernel = name,
      init = function(self, connections, ...)
         if not torch.isTensor(connections) or connections:dim() ~= 2 or connections:size(2) ~= 2
            or connections:min() < 1 then
            refuse(self, 'expected a matrix of pairs of planes, counted from 1, got %s', connections)
         end
         self.connTable = connections
         store(self, {'k', 'd'}, connections:select(2, 1):max(), connections:select(2, 2):max(), ...)
         weighted.allocate(self, self.nOutputPlane, connections:size(1), self.kH, self.kW)
      end,
      -- A random table may leave the last planes of the input out.
      settings = function(self, input, scale)
         nest.expectTensor(self, input)
         local planes = math.max(self.nInputPlane, input:dim() > 2 and input:size(input:dim() - 2) or 0)
         return self.connTable, planes, self.nOutputPlane, self.dW, self.dH, scale
      end,
   }).reset = resetLinks
end

--- Shrinks the parameters by the given share.
function nn.SpatialConvolutionMap:decayParameters(share)
   for _, parameter in ipairs((self:parameters())) do parameter:mul(1 - share) end
end
