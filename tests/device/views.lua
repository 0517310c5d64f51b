--- Random pointwise ops on views that overlap, repeat or lie in an NHWC value give what they do on the host.
-- All numbers are small integers, so every precision is exact.
local t = ...
require 'cunn'

local BATCH, PLANES, BOUND = 2, 8, 9

local function whole(x) return x end

local VIEWS = {
   whole, whole, whole, whole,
   function(x) return x:narrow(1, torch.random(BATCH), 1) end,
   function(x) return x:narrow(2, torch.random(5), 4) end,
   function(x) return x:narrow(4, torch.random(2), x:size(4) - 1) end,
   function(x) return x:select(2, torch.random(PLANES)) end,
   function(x) return x:transpose(3, 4) end,
   function(x) return x:view(BATCH * PLANES, -1) end,
   function(x) return x:view(BATCH, PLANES, -1) end,
   function(x) return x:view(-1):narrow(1, torch.random(3), x:nElement() - 2) end,
   function(x) return x:view(-1):narrow(1, 1, x:nElement() / 2) end,
}

local OPS = {
   function(out, x, y) out:add(x, y):clamp(-BOUND, BOUND) end,
   function(out, x, y) out:addcmul(x, y):clamp(-BOUND, BOUND) end,
   function(out, x, y) out:cmin(x, y) end,
   function(out, x) out:copy(x) end,
   function(out, x) out:abs(x) end,
   function(out) out:neg() end,
   function(out) out:fill(torch.random(BOUND)) end,
}

local function pick(list) return list[torch.random(#list)] end

-- What one program observes in a tensor class.
local function observe(seed, class)
   torch.manualSeed(seed)
   local function random(...) return torch.FloatTensor(...):random(3):add(-2):type(class) end
   local side, layer = pick{2, 4, 32}, nn.SpatialConvolution(PLANES, PLANES, 1, 1):noBias():type(class)
   layer.weight = random(layer.weight:size())
   local tensors, vector, observed = {}, random(3 * 32 * 32 * BATCH * PLANES), {}
   for i = 1, 4 do tensors[i] = random(BATCH, PLANES, side, side) end

   local function operand(view)
      local x = view(pick(tensors))
      if torch.random(5) > 1 then return x end
      local strides = x:stride():fill(0)
      strides[torch.random(x:dim())] = torch.random(2)
      return x.new(vector:storage(), torch.random(4), x:size(), strides)
   end
   local function map()
      local view = pick(VIEWS)
      pick(OPS)(view(pick(tensors)), operand(view), operand(view))
   end
   local actions = {
      map, map, map, map, map, map,
      function()
         local i = torch.random(#tensors)
         tensors[i], layer.output = layer:forward(pick(tensors)):clamp(-BOUND, BOUND), tensors[i]
      end,
      function() vector:narrow(1, torch.random(8), 8):neg() end,
      function() pick(tensors):resize(1, PLANES, side, side):neg():resize(BATCH, PLANES, side, side) end,
      function() observed[#observed + 1] = pick(VIEWS)(pick(tensors)):double() end,
   }
   for _ = 1, 100 do pick(actions)() end
   for _, x in ipairs(tensors) do observed[#observed + 1] = x:double() end
   return observed
end

for _, mode in ipairs{'fp32', 'bf16'} do
   t.test('random ops on views give what they do on the host, at ' .. mode, function()
      t.withPrecision(mode, function()
         -- A card compiles kernels for each program.
         for seed = 1, cutorch.isStandIn() and 200 or 4 do
            local got = observe(seed, 'torch.CudaTensor')
            for i, want in ipairs(observe(seed, 'torch.FloatTensor')) do
               assert(got[i]:equal(want), ('seed %d, observation %d'):format(seed, i))
            end
         end
      end)
   end)
end
