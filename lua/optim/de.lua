--- Differential evolution (Storn and Price), in its "best/1/bin" form. It needs no gradient.
-- `x` gives only the shape and type: the search starts all over the region, from a generator of its own.
-- Returns the best point and a vector of all `maxFEs` losses.
local optionsOf = require 'optim.options'

local DEFAULTS = {
   popsize = false, maxFEs = false, scaleFactor = 0.5, crossoverRate = 0.9, minRegion = -30, maxRegion = 30,
}

return function(evaluate, x, config)
   local options, size = optionsOf(DEFAULTS, config), x:nElement()
   local count, budget = options.popsize or 10 * size, tonumber(options.maxFEs) or 1000 * size
   if count < 3 then error('optim.de: expected a popsize of at least 3, got ' .. count, 2) end
   local generator = torch.Generator()
   torch.manualSeed(generator, 1)

   local function draw(low, high) return torch.DoubleTensor(size):uniform(generator, low, high):typeAs(x) end

   local function pickBesides(taken, alsoTaken)
      local i
      repeat i = torch.random(generator, 1, count) until i ~= taken and i ~= alsoTaken
      return i
   end

   local members, best = {}, nil

   -- Member i with some of its coordinates, and at least one, taken from a mutant of the best.
   local function offspring(i)
      local j = pickBesides(i)
      local mutant = torch.add(best.point, options.scaleFactor, members[j].point - members[pickBesides(i, j)].point)
      local kept = draw(0, 1):ge(options.crossoverRate):typeAs(x)
      kept[torch.random(generator, 1, size)] = 0
      return mutant:addcmul(kept, members[i].point - mutant)
   end

   local losses = x.new(budget)
   for trial = 1, budget do
      local i = (trial - 1) % count + 1
      local point = members[i] and offspring(i) or draw(options.minRegion, options.maxRegion)
      local loss = evaluate(point:viewAs(x))
      local candidate = {point = point, loss = loss == loss and loss or math.huge}
      if not members[i] or candidate.loss <= members[i].loss then members[i] = candidate end
      if not best or candidate.loss < best.loss then best = candidate end
      losses[trial] = loss
   end
   return best.point:viewAs(x), losses
end
