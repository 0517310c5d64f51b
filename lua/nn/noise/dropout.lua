--- Layers that zero a random share `p` of their input while training, or always with `stochastic_inference`.
-- With `v2`, what survives is scaled up by 1 / (1 - p). Without it, the output in evaluation is scaled down instead.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local refuse = require 'nn.support.refuse'

local function isRandom(self) return self.p > 0 and (self.train or self.stochastic_inference) end

-- The layer is linear, so one function serves both directions.
local function mask(self, source, result)
   if self.inplace then result:set(source) end
   if isRandom(self) then
      local noise = self.noise
      return result:cmul(source, noise:nElement() == source:nElement() and noise or noise:expandAs(source))
   end
   if self.v2 and self.inplace then return result end
   return result:mul(source, self.v2 and 1 or 1 - self.p)
end

-- The last `planeDims` dimensions make up a plane, which is dropped whole.
local function resizeNoise(self, input, planeDims)
   if planeDims == 0 then return self.noise:resizeAs(input) end
   local size, rank = input:size(), dims.expectSamples(self, input, planeDims + 1)
   for dim = rank - planeDims + 1, rank do size[dim] = 1 end
   return self.noise:resize(size)
end

local function dropout(name, planeDims, init)
   local class = define(name, {
      scratch = {'noise'},
      init = function(self, p, ...)
         self.p, self.train, self.noise = p or 0.5, true, torch.Tensor()
         if self.p < 0 or self.p >= 1 then refuse(self, 'expected a probability from 0 to below 1, got %g', p) end
         init(self, ...)
      end,
      forward = function(self, input, output)
         if isRandom(self) then
            resizeNoise(self, input, planeDims):bernoulli(1 - self.p)
            if self.v2 then self.noise:div(1 - self.p) end
         end
         return mask(self, input, output)
      end,
      backward = function(self, _, gradOutput, gradInput) return mask(self, gradOutput, gradInput) end,
   })

   function class:setp(p) self.p = p end
   function class:__tostring__() return ('%s(%f)'):format(torch.type(self), self.p) end
end

local function setStochastic(self, stochastic) self.stochastic_inference = stochastic or false end

dropout('nn.Dropout', 0, function(self, v1, inplace, stochastic)
   self.v2, self.inplace = not v1, inplace
   setStochastic(self, stochastic)
end)

dropout('nn.SpatialDropout', 2, setStochastic)
dropout('nn.VolumetricDropout', 3, setStochastic)
