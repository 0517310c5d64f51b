--- Finds out which sizes of the input are free, by tracing the model at others.
-- A layer gets its sizes as plain numbers, so one trace cannot tell a 2 that is the batch size from any other 2.
-- Several can: an axis is free if they all take the same steps, and each number that differs has a formula.
-- An axis is `{dim, leaves, size}`: a dimension of those tensors of the input that have one size there.
local lists = require 'onnx.lists'
local merge = require 'onnx.merge'
local nests = require 'onnx.nests'
local resolve = require 'onnx.resolve'
local simplify = require 'onnx.simplify'
local trace = require 'onnx.trace'
local types = require 'onnx.types'

local sizes = {}

-- The largest size that is tried doubles the axis, or more while the pass stays within so many elements.
local FAR_ELEMENTS, FARTHEST = 2 ^ 23, 4099

-- Steps above the given size. Uneven ones, so that sizes that are halved again and again take both parities.
local NEAR = {1, 2, 5, 11}

-- The graph for these traces, or nil and why there is none.
local function graphOf(traces)
   local finished, result = pcall(function() return resolve(simplify(merge.traces(traces))) end)
   if finished then return result end
   if type(result) ~= 'table' then error(result, 0) end
   return nil, result
end

local function axesOf(input)
   local axes, byKey = {}, {}
   for leaf, x in ipairs((nests.leaves(input))) do
      for dim = 1, x:dim() do
         local key = dim .. ' ' .. x:size(dim)
         if not byKey[key] then
            byKey[key] = {dim = dim, size = x:size(dim), leaves = {}, leaf = leaf, rank = x:dim()}
            axes[#axes + 1] = byKey[key]
         end
         byKey[key].leaves[leaf] = true
      end
   end
   return axes
end

-- A copy of the input with `chosen[axis]` along each axis. Its slices are repeated, so that indices stay valid.
local function resized(input, chosen)
   return nests.map(input, function(x, leaf)
      for axis, size in pairs(chosen) do
         if axis.leaves[leaf] and size ~= axis.size then
            x = x:index(axis.dim, torch.range(torch.LongTensor(), 0, size - 1):fmod(axis.size):add(1))
         end
      end
      return x:clone()
   end)
end

local function with(chosen, axis, size)
   local changed = {[axis] = size}
   for other, each in pairs(chosen) do changed[other] = changed[other] or each end
   return changed
end

local function isNear(a, b)
   return a.new():squeeze(a):isSameSizeAs(b.new():squeeze(b))
      and (a - b):abs():le(1e-4 * math.max(1, b:norm(math.huge))):all()
end

-- The part of the output for two copies of a sample that is the output for one, but for sizes of 1.
local function matchingPart(two, one)
   for dim = 1, two:dim() do
      local halves = two:chunk(2, dim)
      if #halves == 2 and isNear(halves[1], one) and isNear(halves[2], one) then return halves[1] end
   end
   return isNear(two, one) and two
end

-- Many layers treat a batch of one apart, as nn.View does. The graph for larger batches serves it too if the model
-- gives for two copies of a sample what it gives for one. Returns that, and whether the outputs keep their shapes.
local function agreesWithCopies(model, input, chosen, axis)
   local single = resized(input, with(chosen, axis, 1))
   local double = nests.map(single, function(x, leaf) return axis.leaves[leaf] and x:cat(x, axis.dim) or x:clone() end)
   local function outputs(x)
      return lists.map(nests.leaves(model:forward(x)), function(y) return y:double():clone() end)
   end
   local finished, ones, twos = pcall(function() return outputs(single), outputs(double) end)
   if not finished or #ones ~= #twos then return false end
   local parts = lists.map(twos, function(two, i) return matchingPart(two, ones[i]) end)
   return lists.all(parts, function(part) return part end),
      lists.all(parts, function(part, i) return part and part:isSameSizeAs(ones[i]) end)
end

local function elementsOf(recorded)
   local total = 0
   for _, value in ipairs(recorded.values) do
      total = total + (value.varies and value.shape and lists.product(value.shape) or 0)
   end
   return total
end

-- The sizes to try, given that the model takes one `step` more than `start`; and those for a model that refuses any.
local function candidates(start, step, elements)
   local list = {}
   local function add(size)
      size = start + step * math.floor((size - start) / step)
      list[#list + 1] = size >= 1 and size or nil
   end
   local far = math.max(2 * start, math.min(start * FAR_ELEMENTS / elements, start + FARTHEST), start + 2 * step) + step
   for _, count in ipairs(NEAR) do add(math.min(start + count * step, far)) end
   add(start - step)
   for halvings = 1, math.log(start) / math.log(2) do add(start / 2 ^ halvings) end
   add(1)
   add(far)
   return list, {2 * start, 3 * start}
end

local Search = {}
Search.__index = Search

-- A trace at these sizes. Gives nothing if the model refuses them, and false and the reason if the export does.
function Search:run(chosen)
   local recorded = trace.run(self.model, resized(self.input, chosen))
   if recorded.failure then return false, recorded.failure:match('[^\n]*') end
   recorded.chosen = chosen
   return recorded.values and recorded or nil
end

local function described(problem) return ('%s: %s'):format(trace.place(problem.frame), problem.reason) end

-- The traces at other sizes along an axis. If one of them shows that it is not free, nil and the reason.
function Search:probe(axis)
   local start, step, found, reason = axis.size, 0.5, nil, nil
   while found == nil and step < start do
      step = math.min(2 * step, start)
      found, reason = self:run(with(self.chosen, axis, start + step))
   end
   if not found then return nil, reason end
   local probes, isTried = {found}, {[start] = true, [start + step] = true}
   local list, multiples = candidates(start, step, elementsOf(self.traces[1]))
   for _, size in ipairs(list) do
      if not isTried[size] then
         isTried[size], found, reason = true, self:run(with(self.chosen, axis, size))
         if found == false then return nil, reason end
         list[#list + 1] = not found and size > start and table.remove(multiples, 1) or nil
         local aligned, problem = pcall(merge.align, probes[1], found or probes[1])
         if not aligned and size > 1 then return nil, described(problem) end
         probes[#probes + 1] = found
      end
   end
   return probes
end

-- Adds traces in which the new axis and those that are free already change together.
function Search:addJoint(axis, probes)
   for turn = 1, self.free[1] and math.min(2, #probes) or 0 do
      local chosen = with(self.chosen, axis, probes[turn].chosen[axis])
      for _, other in ipairs(self.free) do chosen[other] = other.others[3 - turn] end
      probes[#probes + 1] = self:run(chosen) or nil
   end
end

-- Makes an axis free if it can be, or else gives it a `reason` if the model itself takes other sizes.
function Search:tryToFree(axis)
   local probes, reason = self:probe(axis)
   axis.reason = reason
   if not probes or #probes < 2 then return end
   axis.others = {probes[1].chosen[axis], probes[2].chosen[axis]}
   self:addJoint(axis, probes)

   local function sizeIn(recorded) return recorded.chosen[axis] or axis.size end
   local traces = lists.join(self.traces, probes)
   local graph, problem = graphOf(traces)
   local larger = lists.filter(traces, function(recorded) return sizeIn(recorded) > 1 end)
   if not graph and #larger < #traces and (axis.size > 1 or not self.free[1]) then
      local agrees, keepsRank = agreesWithCopies(self.model, self.input, self.chosen, axis)
      if agrees and (keepsRank or axis.dim == 1) then graph, problem = graphOf(larger) end
      if graph then self.chosen, axis.changesRank = with(self.chosen, axis, sizeIn(larger[1])), not keepsRank end
   else
      larger = traces
   end
   if not graph then
      axis.reason = described(problem)
      return
   end
   local tried = lists.map(traces, sizeIn)
   axis.least, axis.most = math.min(unpack(tried)), math.max(unpack(tried))
   self.graph, self.traces, self.free[#self.free + 1] = graph, larger, axis
end

-- Inputs of the same sizes with other elements. Whole numbers may be indices or masks, so some may be refused.
local function variations(input)
   local function varied(changeWhole)
      return nests.map(input, function(x)
         if types.isInteger(types.of(x)) then return changeWhole(x:clone()) end
         return x:clone():copy(torch.DoubleTensor(x:size()):uniform(0, 0.5):add(x:double()))
      end)
   end
   return {varied(function(x) return x:copy(x:eq(1)):add(1) end), varied(function(x) return x end), input}
end

-- The trace of the first of `inputs` that the model takes, and that input.
local function traceOfAny(model, inputs, ...)
   for i, input in ipairs(inputs) do
      local recorded = trace.run(model, resized(input, {}), ...)
      if recorded.values then return recorded, input end
      if recorded.failure or i == #inputs then error(recorded.failure or recorded.refusal, 0) end
   end
end

-- The first trace, its graph and its input, once a second pass on other elements has shown that it misses nothing.
local function checkedTrace(model, inputs)
   local first, input = traceOfAny(model, inputs, false, true)
   local second = traceOfAny(model, variations(input), true)
   local graph, problem = graphOf{first, second}
   if not graph then
      error(trace.explain(problem.frame, 'in a second forward pass, ' .. problem.reason
         .. ': it keeps state, draws a random number in Lua, or calls C code'), 0)
   end
   first.chosen = {}
   return first, graph, input
end

--- The graph of a model, which is run many times, and the axes of its input. A free one has the `least` and the `most`
-- that was tried. With `fixed`, none is free.
function sizes.search(model, inputs, fixed)
   local first, graph, input = checkedTrace(model, inputs)
   local search = setmetatable({model = model, input = input, graph = graph, traces = {first}, chosen = {}, free = {}},
      Search)
   local axes = axesOf(input)
   -- A size of 1 may have to give way to 2 in all traces, so those go first.
   for _, isOne in ipairs(fixed and {} or {true, false}) do
      for _, axis in ipairs(axes) do
         if (axis.size == 1) == isOne then search:tryToFree(axis) end
      end
   end
   return search.graph, axes
end

return sizes
