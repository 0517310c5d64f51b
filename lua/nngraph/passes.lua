--- Runs a gModule's nodes. It reads the graph afresh in each pass, since scripts edit it, and makes a new list only
-- when the entries differ from the last pass's.
local inspection = require 'nngraph.inspection'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

local passes = {}

-- For each model's list of nodes, the position in `modules` of each node's layer. Only errors show them.
local knownPositions = setmetatable({}, {__mode = 'k'})

local function positionsIn(nodes)
   local positions, count = knownPositions[nodes], 0
   if positions then return positions end
   positions = {}
   for _, node in ipairs(nodes) do
      if node.data.module then count, positions[node.data] = count + 1, count + 1 end
   end
   knownPositions[nodes] = positions
   return positions
end

-- Calls `step(model, data, position, a, b)` for each node.
local function eachNode(model, nodes, step, a, b)
   local positions = positionsIn(model.forwardnodes)
   step = inspection.watched(step)
   for i = 1, #nodes do
      local data = nodes[i].data
      step(model, data, positions[data] or 0, a, b)
      if model.verbose then print(' V : ' .. nodes[i]:label()) end
   end
end

-- Cheaper than `#`, which searches.
local function isSingle(list) return list[1] ~= nil and list[2] == nil end

-- A node with one source gets that output itself, and any other a list.
local function inputOf(data)
   if isSingle(data.mapindex) then return data.input[1] end
   return data.input
end

-- Sets `data.input` to the outputs of the node's sources. A list that a layer or a script may have kept never changes.
local function gatherInput(data)
   local sources, list = data.mapindex, data.input
   if list and isSingle(sources) then
      list[1] = sources[1].output
      return
   end
   local count = #sources
   local isCurrent = list and list[count + 1] == nil
   for i = 1, count do isCurrent = isCurrent and rawequal(list[i], sources[i].output) end
   if isCurrent then return end
   list = {}
   for i = 1, count do list[i] = sources[i].output end
   data.input = list
end

local function evaluate(model, data, position, run, innode)
   local output = data.output
   if data ~= innode then
      gatherInput(data)
      output = inputOf(data)
   end
   if data.selectindex then
      output = output[data.selectindex]
   elseif data.module and type(run) == 'string' then
      output = model:rethrowErrors(data.module, position, run, output)
   elseif data.module then
      output = run(data.module, output)
   end
   if data.nSplitOutputs and (type(output) ~= 'table' or #output ~= data.nSplitOutputs) then
      refuse(model, 'split(%d) cannot split %s outputs', data.nSplitOutputs, type(output) == 'table' and #output or 1)
   end
   data.output = output
end

--- Returns the model's output. With a `count` above 1, `input` is a list of so many.
function passes.forward(model, run, input, count)
   local innode = model.innode.data
   local list = innode.input or {}
   if count == 1 then list[1] = input end
   for i = 1, count > 1 and count or 0 do list[i] = input[i] end
   innode.input, innode.output = list, count > 1 and list or input
   eachNode(model, model.forwardnodes, evaluate, run, innode)
   return model.outnode.data.output
end

-- The sum of the gradients that a node has received, once the backward pass has reached it. There may be none.
local function gradientOf(data)
   return data.gradOutput[2] ~= nil and data.gradOutputBuffer or data.gradOutput[1]
end

local function sumOfTwo(buffer, first, second)
   local class = torch.isTensor(buffer) and getmetatable(buffer)
   if class == getmetatable(first) and class == getmetatable(second) then return torch.add(buffer, first, second) end
   return nest.add(nest.copy(buffer, first), 1, second)
end

-- By node that is split: the list in which the gradients of its entries arrive. It is empty between passes.
local partLists = setmetatable({}, {__mode = 'k'})

local function collectParts(data, parts)
   data.gradOutputBuffer = nest.list(data.gradOutputBuffer, parts, data.nSplitOutputs or table.maxn(parts))
   data.gradOutput[1] = data.gradOutputBuffer
   for i in pairs(parts) do parts[i] = nil end
end

local function append(list, item) list[#list + 1] = item end

local function passToSources(data, gradient)
   local sources = data.mapindex
   if data.selectindex then
      local whole = sources[1]
      local parts = partLists[whole] or {}
      partLists[whole], whole.gradOutput[1], parts[data.selectindex] = parts, parts, gradient
   elseif isSingle(sources) then
      append(sources[1].gradOutput, gradient)
   else
      for i = 1, #sources do append(sources[i].gradOutput, gradient[i]) end
   end
end

local function differentiate(model, data, position)
   local received = data.gradOutput
   if received[2] ~= nil then
      data.gradOutputBuffer = sumOfTwo(data.gradOutputBuffer, received[1], received[2])
      for i = 3, #received do nest.add(data.gradOutputBuffer, 1, received[i]) end
   elseif type(received[1]) == 'table' and received[1] == partLists[data] then
      collectParts(data, received[1])
   end
   local gradient = gradientOf(data)
   if gradient and data.module then
      gradient = model:rethrowErrors(data.module, position, 'updateGradInput', inputOf(data), gradient)
   end
   if gradient then passToSources(data, gradient) end
end

--- Returns the model's gradInput.
function passes.backward(model, gradOutput)
   local nodes = model.backwardnodes
   for i = 1, #nodes do
      local data = nodes[i].data
      data.gradOutput = nest.truncate(data.gradOutput or {}, 0)
   end
   model.outnode.data.gradOutput[1] = gradOutput
   eachNode(model, nodes, differentiate)
   return gradientOf(model.innode.data)
end

local function accumulate(model, data, position, method, scale)
   local gradient = data.module and gradientOf(data)
   if gradient then model:rethrowErrors(data.module, position, method, inputOf(data), gradient, scale) end
end

function passes.accumulate(model, method, scale) eachNode(model, model.backwardnodes, accumulate, method, scale) end

return passes
