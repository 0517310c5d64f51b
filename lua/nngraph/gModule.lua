--- A container that runs a graph of layers, from the nodes `inputs` to the nodes `outputs`.
-- With several of either, its input or output is a table. `fg` and `bg` are the graph in both directions, and
-- `forwardnodes` and `backwardnodes` their nodes in the order of evaluation. Node.lua describes a node's `data`.
local compat = require 'torch.compat'
local expectNodes = require 'nngraph.expectNodes'
local inspection = require 'nngraph.inspection'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

local gModule, parent = torch.class('nn.gModule', 'nn.Container')

local function placeOf(node) return node.data.annotations._debugLabel end

local function listLayers(self)
   self.modules = {}
   for _, node in ipairs(self.forwardnodes) do self.modules[#self.modules + 1] = node.data.module end
end

-- Everything must come from the inputs and lead to the outputs. The package nnop has nodes that need no input.
local function checkConnections(self, entrance)
   local isInside = {}
   for _, node in ipairs(self.forwardnodes) do isInside[node.data] = true end
   for _, node in ipairs(self.forwardnodes) do
      local data = node.data
      if #data.mapindex == 0 and data ~= entrance.data and torch.type(data.module) ~= 'nnop.Parameters' then
         refuse(self, 'node declared on %s has no input, and is not among the inputs', placeOf(node))
      end
      if data.nSplitOutputs and data.nSplitOutputs ~= #node.children then
         refuse(self, '%d of split(%d) outputs from the node declared at %s are unused',
            data.nSplitOutputs - #node.children, data.nSplitOutputs, placeOf(node))
      end
      for reader in pairs(data.reverseMap) do
         if not isInside[reader.data] then
            refuse(self, 'node declared on %s does not connect to gmodule output', placeOf(reader))
         end
      end
   end
end

function gModule:__init(inputs, outputs)
   parent.__init(self)
   expectNodes(inputs, 'inputs')
   expectNodes(outputs, 'outputs')
   for i, node in ipairs(inputs) do
      if #node.children > 0 then refuse(self, 'inputs[%d], declared on %s, has inputs of its own', i, placeOf(node)) end
   end
   local entrance, exit = nngraph.Node{input = {}}, nngraph.Node{input = {}}
   for _, node in ipairs(outputs) do exit:add(node, true) end
   for i, source in ipairs(#inputs == 1 and {entrance} or {entrance:split(#inputs)}) do inputs[i]:add(source, true) end

   local backward = exit:graph()
   local forward, twins = backward:reverse()
   self.fg, self.forwardnodes, self.innode = forward, forward:topsort(), twins[entrance]
   self.bg, self.backwardnodes, self.outnode = backward, backward:topsort(), exit
   checkConnections(self, entrance)
   for _, node in ipairs(self.forwardnodes) do node.data.forwardNodeId = node.id end
   listLayers(self)
   self.nInputs, self.verbose = #inputs, false
   self.output, self.gradInput = #outputs > 1 and exit.data.input or nil, nil
end

-- For each model's list of nodes, the position in `modules` of each layer, by its node's id. Only errors show them.
local knownPositions = setmetatable({}, {__mode = 'k'})

local function positionsIn(nodes)
   local positions, count = knownPositions[nodes], 0
   if positions then return positions end
   positions = {}
   for _, node in ipairs(nodes) do
      if node.data.module then count, positions[node.data.forwardNodeId or node.id] = count + 1, count + 1 end
   end
   knownPositions[nodes] = positions
   return positions
end

-- Calls `step(self, data, position, a, b)` for each node. `position` is that of its layer in `modules`.
local function sweep(self, nodes, step, a, b)
   local positions = positionsIn(self.forwardnodes)
   for i = 1, #nodes do
      local node = nodes[i]
      local data = node.data
      inspection.watch(self, node, step, self, data, data.module and positions[data.forwardNodeId] or 0, a, b)
      if self.verbose then print(' V : ' .. node:label()) end
   end
end

-- Cheaper than `#`, which searches.
local function isSingle(list) return list[1] ~= nil and list[2] == nil end

-- A step with one source gets that result itself, and any other a list.
local function inputOf(data)
   if isSingle(data.mapindex) then return data.input[1] end
   return data.input
end

local function holdsResults(list, sources, results)
   for i, source in ipairs(sources) do
      if not rawequal(list[i], results[source]) then return false end
   end
   return #list == #sources
end

-- Records the results of a step's sources. A layer may keep its list, so that serves again only for the same results.
local function receive(data, results)
   local sources, list = data.mapindex, data.input
   if list and isSingle(sources) then
      list[1] = results[sources[1]]
   elseif not (list and data.module and holdsResults(list, sources, results)) then
      list = {}
      for i, source in ipairs(sources) do list[i] = results[source] end
      data.input = list
   end
end

local function evaluate(self, data, position, run, results)
   local result
   if data == self.innode.data then
      result = results[data]
   else
      receive(data, results)
      result = inputOf(data)
   end
   if data.selectindex then
      result = result[data.selectindex]
   elseif data.module and type(run) == 'string' then
      result = self:rethrowErrors(data.module, position, run, result)
   elseif data.module then
      result = run(data.module, result)
   end
   if data.nSplitOutputs and (type(result) ~= 'table' or #result ~= data.nSplitOutputs) then
      refuse(self, 'split(%d) cannot split %s outputs', data.nSplitOutputs, type(result) == 'table' and #result or 1)
   end
   results[data] = result
end

--- A forward pass in which `run` gives each layer's output: the name of a method, or a function(layer, input).
function gModule:runForwardFunction(run, input)
   local count, entrance = self.nInputs or #self.innode.children, self.innode.data
   if count > 1 and type(input) ~= 'table' then refuse(self, 'expecting table of %d inputs', count) end
   if count > 1 and #input ~= count then refuse(self, 'Got %d inputs instead of %d', #input, count) end

   entrance.input = count > 1 and {unpack(input)} or {input}
   local results = compat.newTable(0, #self.forwardnodes)
   results[entrance] = count > 1 and entrance.input or input
   sweep(self, self.forwardnodes, evaluate, run, results)
   self.output = results[self.outnode.data]
   return self.output
end

function gModule:updateOutput(input) return self:runForwardFunction('updateOutput', input) end

-- The sum of the gradients that a step has received, once `updateGradInput` has reached it. There may be none.
local function gradientOf(data)
   return data.gradOutput[2] ~= nil and data.gradOutputBuffer or data.gradOutput[1]
end

local function sumOfTwo(buffer, first, second)
   local class = torch.type(buffer)
   if torch.isTensor(buffer) and torch.type(first) == class and torch.type(second) == class then
      return buffer:add(first, second)
   end
   return nest.add(nest.copy(buffer, first), 1, second)
end

local function append(list, item) list[#list + 1] = item end

local function handBack(data, gradient)
   local sources = data.mapindex
   if data.selectindex then
      local received = sources[1].gradOutput
      received[1] = received[1] or {}
      received[1][data.selectindex] = gradient
   elseif isSingle(sources) then
      append(sources[1].gradOutput, gradient)
   else
      for i, source in ipairs(sources) do append(source.gradOutput, gradient[i]) end
   end
end

local function differentiate(self, data, position)
   local received = data.gradOutput
   if received[2] ~= nil then
      data.gradOutputBuffer = sumOfTwo(data.gradOutputBuffer, received[1], received[2])
      for i = 3, #received do nest.add(data.gradOutputBuffer, 1, received[i]) end
   end
   local gradient = gradientOf(data)
   if gradient and data.module then
      gradient = self:rethrowErrors(data.module, position, 'updateGradInput', inputOf(data), gradient)
   end
   if gradient then handBack(data, gradient) end
end

-- A list that no layer has seen can serve again.
local function emptied(list)
   if not list then return {} end
   for i = #list, 1, -1 do list[i] = nil end
   return list
end

function gModule:updateGradInput(_, gradOutput)
   local count = #self.outnode.children
   if not (self.outnode.data.input or {})[1] then refuse(self, 'expected a forward pass before the backward pass') end
   if count > 1 and (type(gradOutput) ~= 'table' or #gradOutput ~= count) then
      refuse(self, 'Got %d gradOutputs instead of %d', type(gradOutput) == 'table' and #gradOutput or 1, count)
   end
   for _, node in ipairs(self.backwardnodes) do node.data.gradOutput = emptied(node.data.gradOutput) end
   self.outnode.data.gradOutput[1] = gradOutput
   sweep(self, self.backwardnodes, differentiate)
   self.gradInput = gradientOf(self.innode.data)
   return self.gradInput
end

local function accumulate(self, data, position, method, scale)
   local gradient = data.module and gradientOf(data)
   if gradient then self:rethrowErrors(data.module, position, method, inputOf(data), gradient, scale) end
end

-- These follow `updateGradInput`, and read the gradients that it left in the nodes.
for _, method in ipairs{'accGradParameters', 'accUpdateGradParameters'} do
   gModule[method] = function(self, _, _, scale)
      if not self.outnode.data.gradOutput then refuse(self, 'expected updateGradInput before %s', method) end
      sweep(self, self.backwardnodes, accumulate, method, scale or 1)
   end
end

-- Replaces all that the nodes hold from the last passes.
local function rewriteRecords(self, change)
   for _, node in ipairs(self.forwardnodes) do
      local data = node.data
      for _, field in ipairs{'input', 'gradOutput', 'gradOutputBuffer'} do data[field] = change(data[field]) end
   end
end

function gModule:clearState()
   rewriteRecords(self, function() return nil end)
   return parent.clearState(self)
end

function gModule:type(typeName, cache)
   if not typeName then return self._type end
   cache = cache or {}
   local function cast(x) return nn.utils.recursiveType(x, typeName, cache) end
   rewriteRecords(self, function(record) return nest.map(record, cast) end)
   return parent.type(self, typeName, cache)
end

-- A trace would keep a closure, and through `cache` every tensor of the graph, for good.
if jit then jit.off(gModule.type, true) end

function gModule:replace(substitute)
   local replacement, replaced = substitute(self), {}
   for _, node in ipairs(self.forwardnodes) do
      local layer = node.data.module
      if layer then
         replaced[layer] = replaced[layer] or layer:replace(substitute)
         node.data.module = replaced[layer]
      end
   end
   listLayers(self)
   return replacement
end

--- Calls `visit(own, theirs)` on each layer and its counterpart in a model of the same structure.
function gModule:map(other, visit)
   for i, node in ipairs(self.forwardnodes) do
      local own, counterpart = node.data.module, other.forwardnodes[i]
      if not counterpart or own and not counterpart.data.module then refuse(self, 'the structures differ') end
      if own then visit(own, counterpart.data.module) end
   end
end

-- Old files have no `modules`.
function gModule:read(file)
   parent.read(self, file)
   if not self.modules then listLayers(self) end
end

function gModule:__tostring__() return self.name or torch.type(self) end
