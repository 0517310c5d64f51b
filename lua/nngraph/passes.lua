--- Runs a gModule's nodes. It reads the graph afresh in each pass, since scripts edit it, and makes a new list only
-- when the entries differ from the last pass's. An unrolled recurrent model runs these loops thousands of times in a
-- step, so the usual node, with one source and one gradient, calls nothing but its layer.
local inspection = require 'nngraph.inspection'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

local passes = {}

local function report(node) print(' V : ' .. node:label()) end

local schedules = require 'nn.support.cache'()

-- The `data` of each node in a list. The nodes of an unrolled model are seldom in the processor's cache, so a pass
-- only checks that they are still the same ones.
local function scheduleOf(nodes)
   local schedule = schedules[nodes]
   local isCurrent = schedule and #schedule == #nodes
   for i = 1, #nodes do isCurrent = isCurrent and rawequal(schedule.nodes[i], nodes[i]) end
   if isCurrent then return schedule end
   schedule = {nodes = {}}
   for i = 1, #nodes do schedule[i], schedule.nodes[i] = nodes[i].data, nodes[i] end
   schedules[nodes] = schedule
   return schedule
end

local NONE = {}

-- Reads the tables that a pass is about to. In a short loop the cache misses overlap, where the pass would wait for
-- each in turn.
local function prefetch(schedule)
   for i = 1, #schedule do
      local data = schedule[i]
      local _, _, _ = data.mapindex[1], (data.input or NONE)[1], rawget(data.module or NONE, 'output')
   end
end

-- Sets `data.input` to the outputs of the node's sources, and returns it. A layer or a script may have kept the last
-- list, so that never changes.
local function gatherInputs(data, sources)
   local list, count = data.input, #sources
   local isCurrent = list and list[count + 1] == nil
   for i = 1, count do isCurrent = isCurrent and rawequal(list[i], sources[i].output) end
   if isCurrent then return list end
   list = {}
   for i = 1, count do list[i] = sources[i].output end
   data.input = list
   return list
end

local function checkSplit(model, count, output)
   if type(output) == 'table' and #output == count then return end
   refuse(model, 'split(%d) cannot split %s outputs', count, type(output) == 'table' and #output or 1)
end

local function forward(progress, model, run)
   local nodes, innode, call, verbose = model.forwardnodes, model.innode.data, model.rethrowErrors, model.verbose
   local schedule, isMethod, position = scheduleOf(nodes), type(run) == 'string', 0
   prefetch(schedule)
   for i = 1, #nodes do
      local data = schedule[i]
      local sources, layer, value = data.mapindex, data.module
      if progress then progress.data = data end
      if sources[1] and not sources[2] then
         value = sources[1].output
         if data.input then data.input[1] = value else data.input = {value} end
      elseif data == innode then
         value = data.output
      else
         value = gatherInputs(data, sources)
      end
      if layer then
         position = position + 1
         data.position = position
         if isMethod then value = call(model, layer, position, run, value) else value = run(layer, value) end
      elseif data.selectindex then
         value = value[data.selectindex]
      end
      if data.nSplitOutputs then checkSplit(model, data.nSplitOutputs, value) end
      data.output = value
      if verbose then report(nodes[i]) end
   end
end

--- Returns the model's output. With a `count` above 1, `input` is a list of so many.
function passes.forward(model, run, input, count)
   local innode = model.innode.data
   local list = innode.input or {}
   if count == 1 then list[1] = input end
   for i = 1, count > 1 and count or 0 do list[i] = input[i] end
   innode.input, innode.output = list, count > 1 and list or input
   inspection.watch(forward, model, run)
   return model.outnode.data.output
end

-- Adds up the gradients that a node has received, in `gradOutputBuffer`, and returns that.
local function sum(data, received)
   local buffer, first, second = data.gradOutputBuffer, received[1], received[2]
   local class = torch.isTensor(buffer) and getmetatable(buffer)
   if class == getmetatable(first) and class == getmetatable(second) then
      torch.add(buffer, first, second)
   else
      buffer = nest.add(nest.copy(buffer, first), 1, second)
      data.gradOutputBuffer = buffer
   end
   for i = 3, #received do nest.add(buffer, 1, received[i]) end
   return buffer
end

-- By node that is split: the list in which the gradients of its entries arrive. It is empty between passes.
local partLists = setmetatable({}, {__mode = 'k'})

local function addPart(whole, index, gradient)
   local parts = partLists[whole] or {}
   partLists[whole], whole.gradOutput[1], parts[index] = parts, parts, gradient
end

local function collectParts(data, parts)
   local count = data.nSplitOutputs or table.maxn(parts)
   local list = nest.list(data.gradOutputBuffer, parts, count)
   data.gradOutputBuffer, data.gradOutput[1] = list, list
   for i = 1, count do parts[i] = nil end
   return list
end

local function append(list, item) list[list[1] == nil and 1 or #list + 1] = item end

local function backward(progress, model, schedule)
   local nodes, call, verbose = model.backwardnodes, model.rethrowErrors, model.verbose
   for i = 1, #nodes do
      local data = schedule[i]
      local received, sources, layer = data.gradOutput, data.mapindex, data.module
      local gradient, isSingle = received[1], sources[1] and not sources[2]
      if progress then progress.data = data end
      if received[2] then
         gradient = sum(data, received)
      elseif type(gradient) == 'table' and gradient == partLists[data] then
         gradient = collectParts(data, gradient)
      end
      if gradient and layer then
         local input = data.input
         if isSingle then input = input[1] end
         gradient = call(model, layer, data.position or 0, 'updateGradInput', input, gradient)
      end
      if gradient and data.selectindex then
         addPart(sources[1], data.selectindex, gradient)
      elseif gradient and isSingle then
         append(sources[1].gradOutput, gradient)
      elseif gradient then
         for j = 1, #sources do append(sources[j].gradOutput, gradient[j]) end
      end
      if verbose then report(nodes[i]) end
   end
end

-- The sum of the gradients that a node received in the backward pass. There may be none.
local function gradientOf(data) return data.gradOutput[2] and data.gradOutputBuffer or data.gradOutput[1] end

--- Returns the model's gradInput.
function passes.backward(model, gradOutput)
   local schedule = scheduleOf(model.backwardnodes)
   prefetch(schedule)
   for i = 1, #schedule do
      local data = schedule[i]
      local received = data.gradOutput
      if not received then
         data.gradOutput = {}
      elseif received[2] then
         nest.truncate(received, 0)
      else
         received[1] = nil
      end
   end
   model.outnode.data.gradOutput[1] = gradOutput
   inspection.watch(backward, model, schedule)
   return gradientOf(model.innode.data)
end

local doNothing = nn.Module.accGradParameters -- what layers without parameters inherit

local function accumulate(progress, model, method, scale)
   local nodes = model.backwardnodes
   local schedule = scheduleOf(nodes)
   for i = 1, #nodes do
      local data = schedule[i]
      local layer = data.module
      local gradient = layer and layer[method] ~= doNothing and gradientOf(data)
      if gradient then
         local input = data.input
         if data.mapindex[1] and not data.mapindex[2] then input = input[1] end
         if progress then progress.data = data end
         model:rethrowErrors(layer, data.position or 0, method, input, gradient, scale)
      end
      if model.verbose then report(nodes[i]) end
   end
end

function passes.accumulate(model, method, scale) inspection.watch(accumulate, model, method, scale) end

return passes
