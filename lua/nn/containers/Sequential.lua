--- A chain of layers, each fed the output of the one before. With no layers, it passes its input on.
local locating = require('nn.support.errors').locating
local passBack = require 'nn.support.passBack'

local Sequential = torch.class('nn.Sequential', 'nn.Container')

function Sequential:__len() return #self.modules end

-- Scripts read a model's `output` and `gradInput` before any pass, so they follow the ends of the chain.
local function relink(self)
   local first, last = self.modules[1], self.modules[#self.modules]
   if first then
      self.output, self.gradInput = last.output, first.gradInput
   else
      self.output, self.gradInput = torch.Tensor(), torch.Tensor()
   end
   return self
end

local function checkIndex(index, limit)
   if index < 1 or index > limit then
      error(('nn.Sequential: index %d is out of range, expected 1 to %d'):format(index, limit), 3)
   end
end

function Sequential:insert(layer, index)
   if type(layer) ~= 'table' then error('nn.Sequential: expected a layer, got ' .. torch.type(layer), 2) end
   index = index or #self.modules + 1
   checkIndex(index, #self.modules + 1)
   table.insert(self.modules, index, layer)
   return relink(self)
end

function Sequential:add(layer) return Sequential.insert(self, layer) end

function Sequential:remove(index)
   index = index or #self.modules
   checkIndex(index, #self.modules)
   table.remove(self.modules, index)
   relink(self)
end

Sequential.updateOutput = locating(function(self, input)
   local layers, output = self.modules, input
   for i = 1, #layers do output = self:rethrowErrors(layers[i], i, 'updateOutput', output) end
   self.output = output
   return output
end)

local function inputOf(layers, i, input)
   if i == 1 then return input end
   return layers[i - 1].output
end

for _, method in ipairs{'updateGradInput', 'backward'} do
   Sequential[method] = locating(function(self, input, gradOutput, scale)
      local layers, gradient = self.modules, gradOutput
      for i = #layers, 1, -1 do
         gradient = passBack(self, i, method, inputOf(layers, i, input), gradient, scale)
      end
      self.gradInput = gradient
      return gradient
   end)
end

-- These follow `updateGradInput`, and read the gradients that it left in the layers.
for _, method in ipairs{'accGradParameters', 'accUpdateGradParameters'} do
   Sequential[method] = locating(function(self, input, gradOutput, scale)
      local layers, gradient = self.modules, gradOutput
      for i = #layers, 1, -1 do
         self:rethrowErrors(layers[i], i, method, inputOf(layers, i, input), gradient, scale or 1)
         gradient = layers[i].gradInput
      end
   end)
end

function Sequential:__tostring__()
   local route, listing = '', ''
   for i, layer in ipairs(self.modules) do
      route = ('%s(%d) -> '):format(route, i)
      listing = ('%s\n(%d): %s'):format(listing, i, tostring(layer))
   end
   local body = ('\n[input -> %soutput]%s'):format(route, listing)
   return ('nn.Sequential {%s\n}'):format((body:gsub('\n', '\n  ')))
end
