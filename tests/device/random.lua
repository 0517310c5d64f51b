--- The generators of the devices, and the distributions made from them.
local t = ...
require 'cutorch'

local COUNT = 200000

-- A fill with its arguments, then its mean and standard deviation. The sample's are within five standard errors.
for _, row in ipairs{
   {'uniform', {-1, 3}, 1, 4 / math.sqrt(12)},
   {'normal', {2, 0.5}, 2, 0.5},
   {'logNormal', {0, 0.25}, math.exp(1 / 32), math.sqrt((math.exp(1 / 16) - 1) * math.exp(1 / 16))},
   {'exponential', {4}, 0.25, 0.25},
   {'geometric', {0.8}, 1.25, math.sqrt(0.2) / 0.8},
   {'bernoulli', {0.3}, 0.3, math.sqrt(0.21)},
   {'random', {3, 8}, 5.5, math.sqrt(35 / 12)},
} do
   t.test(row[1] .. ' has its mean and spread', function()
      cutorch.manualSeed(1)
      for _, class in ipairs{torch.CudaTensor, torch.CudaDoubleTensor, torch.CudaHalfTensor} do
         local x = class(COUNT / 4, 4):t()
         x[row[1]](x, unpack(row[2]))
         local allowed = 5 * row[4] / math.sqrt(COUNT)
         t.close(x:mean(), row[3], allowed)
         t.close(x:double():std(), row[4], 2 * allowed)
      end
   end)
end

t.test('cauchy has its quartiles', function()
   cutorch.manualSeed(1)
   local sorted = torch.CudaTensor(COUNT):cauchy(1, 2):sort()
   t.close(sorted:index(1, torch.LongTensor{1, 2, 3} * (COUNT / 4)), {-1, 1, 3}, 0.06)
end)

t.test('samples are those of Philox4x32-10, on a GPU and on the stand-in', function()
   cutorch.manualSeed(0)
   local published = torch.DoubleTensor{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}
   t.close(torch.CudaTensor(4):uniform(), ((published / 2 ^ 9):floor() + 0.5) / 2 ^ 23)
   cutorch.manualSeed(0)
   t.close(torch.CudaDoubleTensor(2):uniform(), {published[1] / 2 ^ 32, published[3] / 2 ^ 32}, 2 ^ -32)
end)

t.test('a saved state repeats the samples and the seed; the host generator is not touched', function()
   local seed, word = cutorch.seed(), torch.random()
   torch.manualSeed(1)
   torch.CudaTensor(5):normal()
   local state, first = cutorch.getRNGState(), torch.CudaTensor(99):normal()
   t.equal(torch.CudaTensor(99):normal():equal(first), false)
   cutorch.manualSeed(seed + 1)
   cutorch.setRNGState(state)
   t.close(torch.CudaTensor(99):normal(), first)
   t.equal(cutorch.initialSeed(), seed)
   t.equal(torch.random(), word)
   t.raises(function() cutorch.setRNGState(torch.ByteTensor(3)) end, 'expected the 16 bytes')
end)

t.test('each device has a generator of its own', function()
   if cutorch.getDeviceCount() < 2 then t.skip('there is one device') end
   cutorch.manualSeedAll(7)
   local function draw() return torch.CudaTensor(9):uniform() end
   t.close(draw(), cutorch.withDevice(2, draw))
end)

t.test('multinomial follows the weights of each row, and never draws a class of weight zero', function()
   cutorch.manualSeed(1)
   local weights = torch.CudaTensor{{0, 1, 0, 3, 4, 0}, {2, 0, 0, 0, 0, 6}}
   local drawn = torch.multinomial(weights, COUNT, true)
   local aliased = torch.multinomialAlias(torch.CudaLongTensor(COUNT), torch.multinomialAliasSetup(weights[1]))
   local firsts = torch.multinomial(weights[1]:view(1, 6):expand(COUNT, 6), 2):select(2, 1)
   for samples, row in pairs{[drawn[1]] = 1, [drawn[2]] = 2, [aliased] = 1, [firsts] = 1} do
      local shares = samples:double():histc(6, 1, 7) / COUNT
      t.close(shares, weights[row] / 8, 0.006)
      t.close(shares:eq(0), weights[row]:eq(0))
   end
   t.equal(torch.multinomialAlias(torch.CudaLongTensor(), torch.multinomialAliasSetup(weights[1])):dim(), 0)
   t.close(torch.multinomial(weights[1], 3):sort(), {2, 4, 5})
   t.raises(function() torch.multinomial(weights, 3) end, 'from 2 possible classes')
   t.raises(function() torch.multinomial(weights * 0, 1) end, 'add up to 0')
   t.raises(function() torch.multinomial(weights - 1, 1) end, 'a weight is -1')
end)

t.test('randperm shuffles, and bernoulli takes a chance for each element', function()
   local order = torch.CudaTensor():randperm(3000)
   t.close(order:sort(), torch.range(1, 3000))
   t.equal(order:equal((order:sort())), false)
   t.close(torch.CudaByteTensor(4):bernoulli(torch.CudaTensor{0, 1, 1, 0}), {0, 1, 1, 0})
end)

t.test('uniform samples stay below the upper bound, however they round', function()
   for class, width in pairs{FloatTensor = 2 ^ -22, CudaTensor = 2 ^ -22, CudaHalfTensor = 2 ^ -9} do
      local samples = torch[class](1000):uniform(1, 1 + width):double()
      t.close({samples:min(), samples:max()}, {1, 1 + width / 2})
   end
   assert(torch.CudaHalfTensor(1e5):uniform():double():max() < 1)
   t.close(torch.FloatTensor(2):uniform(3, 3), {3, 3})
end)
