--- The covariance matrix adaptation evolution strategy, in the notation of Hansen's tutorial. It needs no gradient.
-- Returns the best point found, the list of the first and the best loss, and the number of evaluations.
-- The search itself runs in doubles on the host, whatever the type of `x`.
local optionsOf = require 'optim.options'

local DEFAULTS = {
   sigma = 0.5, maxEval = false, ftarget = -math.huge, popsize = false, min_iterations = 1, verb_disp = 0,
}

local Search = {}
Search.__index = Search

local function newSearch(mean, sigma, lambda)
   local n, mu = mean:size(1), math.floor(lambda / 2)
   local weights = torch.DoubleTensor():range(1, mu):log():neg():add(math.log((lambda + 1) / 2))
   local mueff = 1 / weights:div(weights:sum()):dot(weights)
   local c1, cs = 2 / ((n + 1.3) ^ 2 + mueff), (mueff + 2) / (n + mueff + 5)
   return setmetatable({
      n = n, lambda = lambda, weights = weights, mueff = mueff, c1 = c1, cs = cs,
      cc = (4 + mueff / n) / (n + 4 + 2 * mueff / n),
      cmu = math.min(1 - c1, 2 * (mueff - 2 + 1 / mueff) / ((n + 2) ^ 2 + mueff)),
      damping = 0.3 + cs + 2 * mueff / lambda,
      mean = mean, sigma = sigma, generation = 0, pc = mean * 0, ps = mean * 0,
      C = mean.new():eye(n), B = mean.new():eye(n), D = mean.new():ones(n),
   }, Search)
end

-- Factors C as B * D^2 * B'. That is costly and C changes slowly, so in many dimensions it is done now and then.
function Search:factor()
   if self.generation % math.ceil(0.1 / ((self.c1 + self.cmu) * self.n)) ~= 0 then return end
   local variances, axes = torch.symeig(self.C, 'V')
   self.B, self.D = axes, variances:cmax(1e-300):sqrt()
end

-- A generation's steps from the mean, as rows, in units of sigma.
function Search:sample()
   local z = torch.DoubleTensor(self.lambda, self.n):normal()
   return z:cmul(self.D:view(1, -1):expandAs(z)) * self.B:t()
end

-- Learns from the best steps of a generation, the very best first.
function Search:adapt(steps)
   local cs, cc, c1, n = self.cs, self.cc, self.c1, self.n
   local y = steps:t() * self.weights
   self.generation = self.generation + 1
   self.mean:add(self.sigma, y)
   self.ps:mul(1 - cs):addmv(math.sqrt(cs * (2 - cs) * self.mueff), self.B, (self.B:t() * y):cdiv(self.D))

   local pathLength = self.ps:dot(self.ps) / n
   local isSteady = pathLength / (1 - (1 - cs) ^ (2 * self.generation)) < 2 + 4 / (n + 1)
   self.pc:mul(1 - cc):add(isSteady and math.sqrt(cc * (2 - cc) * self.mueff) or 0, y)
   self.C:mul(1 - c1 - self.cmu + (isSteady and 0 or c1 * cc * (2 - cc))):addr(c1, self.pc, self.pc)
   self.C:addmm(self.cmu, steps:t(), torch.cmul(steps, self.weights:view(-1, 1):expandAs(steps)))
   self.sigma = self.sigma * math.exp(math.min(0.6, cs / self.damping * (pathLength - 1) / 2))
   self:factor()
end

return function(evaluate, x, config, state)
   local options, n = optionsOf(DEFAULTS, state or config), x:nElement()
   local lambda, maxEval = options.popsize or 4 + math.floor(3 * math.log(n)), tonumber(options.maxEval) or 1e3 * n ^ 2
   if lambda < 2 then error('optim.cmaes: expected a popsize of at least 2, got ' .. lambda, 2) end
   local search = newSearch(torch.DoubleTensor(n):copy(x), options.sigma, lambda)
   local first = evaluate(x)
   local best = {point = x:clone(), loss = first == first and first or math.huge}
   local reason
   repeat
      local steps, ranking = search:sample(), {}
      for i = 1, lambda do
         local point = x.new(x:size()):copy(torch.add(search.mean, search.sigma, steps[i]))
         local loss = evaluate(point)
         ranking[i] = {step = steps[i], point = point, loss = loss == loss and loss or math.huge}
      end
      table.sort(ranking, function(a, b) return a.loss < b.loss end)
      if ranking[1].loss < best.loss then best = ranking[1] end
      local chosen = steps.new(search.weights:size(1), n)
      for i = 1, chosen:size(1) do chosen[i] = ranking[i].step end
      search:adapt(chosen)

      local widest = search.D:max()
      reason = search.generation * lambda >= maxEval and 'evals'
         or ranking[1].loss <= options.ftarget and 'ftarget'
         or widest > 1e7 * search.D:min() and 'condition'
         or ranking[lambda].loss - ranking[1].loss < 1e-12 and 'tolfun'
         or search.sigma * widest < 1e-11 and 'tolx'
      if options.verb_disp > 0 and search.generation % options.verb_disp == 0 then
         print(('%d evaluations: loss %g, widest deviation %.1e'):format(
            search.generation * lambda, ranking[1].loss, search.sigma * widest))
      end
   until reason and search.generation >= options.min_iterations
   if options.verb_disp > 0 then print(('stopped by %s, with a best loss of %g'):format(reason, best.loss)) end
   return best.point, {first, best.loss}, search.generation * lambda
end
