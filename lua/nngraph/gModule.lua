--- A container that runs a graph of layers, from the nodes `inputs` to the nodes `outputs`.
-- With several of either, its input or output is a table. `fg` and `bg` are the graph in both directions, and
-- `forwardnodes` and `backwardnodes` their nodes in the order of evaluation. Node.lua describes a node's `data`.
local compat = require 'torch.compat'
local expectNodes = require 'nngraph.expectNodes'
local locating = require('nn.support.errors').locating
local nest = require 'nn.support.nest'
local passes = require 'nngraph.passes'
local refuse = require 'nn.support.refuse'

local gModule, parent = torch.class('nn.gModule', 'nn.Container')

local function declaredAt(node) return node.data.annotations._debugLabel end

local function listLayers(self)
   self.modules = {}
   for _, node in ipairs(self.forwardnodes) do self.modules[#self.modules + 1] = node.data.module end
end

-- Everything must come from the inputs and lead to the outputs. The package nnop has nodes that need no input.
local function checkConnections(self, innode)
   local isInside = {}
   for _, node in ipairs(self.forwardnodes) do isInside[node.data] = true end
   for _, node in ipairs(self.forwardnodes) do
      local data = node.data
      if #data.mapindex == 0 and data ~= innode.data and torch.type(data.module) ~= 'nnop.Parameters' then
         refuse(self, 'node declared on %s has no input, and is not among the inputs', declaredAt(node))
      end
      if data.nSplitOutputs and data.nSplitOutputs ~= #node.children then
         refuse(self, '%d of split(%d) outputs from the node declared at %s are unused',
            data.nSplitOutputs - #node.children, data.nSplitOutputs, declaredAt(node))
      end
      for reader in pairs(data.reverseMap) do
         if not isInside[reader.data] then
            refuse(self, 'node declared on %s does not connect to gmodule output', declaredAt(reader))
         end
      end
   end
end

function gModule:__init(inputs, outputs)
   parent.__init(self)
   expectNodes(inputs, 'inputs')
   expectNodes(outputs, 'outputs')
   for i, node in ipairs(inputs) do
      if #node.children > 0 then
         refuse(self, 'inputs[%d], declared on %s, has inputs of its own', i, declaredAt(node))
      end
   end
   local innode, outnode = nngraph.Node{input = {}}, nngraph.Node{input = {}}
   for _, node in ipairs(outputs) do outnode:add(node, true) end
   for i, source in ipairs(#inputs == 1 and {innode} or {innode:split(#inputs)}) do inputs[i]:add(source, true) end

   local backward = outnode:graph()
   local forward, reversed = backward:reverse()
   self.fg, self.forwardnodes, self.innode = forward, forward:topsort(), reversed[innode]
   self.bg, self.backwardnodes, self.outnode = backward, backward:topsort(), outnode
   checkConnections(self, innode)
   for _, node in ipairs(self.forwardnodes) do node.data.forwardNodeId = node.id end
   listLayers(self)
   self.nInputs, self.verbose = #inputs, false
   self.output, self.gradInput = #outputs > 1 and outnode.data.input or nil, nil
end

--- A forward pass in which `run` gives each layer's output: the name of a method, or a function(layer, input).
gModule.runForwardFunction = locating(function(self, run, input)
   local count = self.nInputs or #self.innode.children
   if count > 1 and type(input) ~= 'table' then refuse(self, 'expecting table of %d inputs', count) end
   if count > 1 and #input ~= count then refuse(self, 'Got %d inputs instead of %d', #input, count) end
   self.output = passes.forward(self, run, input, count)
   return self.output
end)

function gModule:updateOutput(input) return self:runForwardFunction('updateOutput', input) end

gModule.updateGradInput = locating(function(self, _, gradOutput)
   local count, outputs = #self.outnode.children, self.outnode.data.input
   if not (outputs and outputs[1]) then refuse(self, 'expected a forward pass before the backward pass') end
   if count > 1 and (type(gradOutput) ~= 'table' or #gradOutput ~= count) then
      refuse(self, 'Got %d gradOutputs instead of %d', type(gradOutput) == 'table' and #gradOutput or 1, count)
   end
   self.gradInput = passes.backward(self, gradOutput)
   return self.gradInput
end)

-- These follow `updateGradInput`, and read the gradients that it left in the nodes.
for _, method in ipairs{'accGradParameters', 'accUpdateGradParameters'} do
   gModule[method] = locating(function(self, _, _, scale)
      if not self.outnode.data.gradOutput then refuse(self, 'expected updateGradInput before %s', method) end
      passes.accumulate(self, method, scale or 1)
   end)
end

local RECORDS = {'input', 'output', 'gradOutput', 'gradOutputBuffer'}

-- Replaces all that the nodes hold from the last passes.
local function rewriteRecords(self, change)
   for _, node in ipairs(self.forwardnodes) do
      local data = node.data
      for _, field in ipairs(RECORDS) do data[field] = change(data[field]) end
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
compat.neverCompile(gModule.type)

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

-- Until July 2013, the input node's `mapindex` listed the nodes that it feeds, and a node could hold a criterion.
local function rebuild(self)
   local nodes, inputs, outputs, innode = {}, {}, {}, self.innode.data
   for _, old in ipairs(self.forwardnodes) do
      local data = old.data
      if data ~= innode and data ~= self.outnode.data then
         local layer = data.criterion and nn.ModuleFromCriterion(data.criterion) or data.module
         nodes[data] = nngraph.Node{module = layer, selectindex = data.selectindex}
         for _, source in ipairs(data.mapindex) do
            if source ~= innode then nodes[data]:add(nodes[source], true) end
         end
      end
   end
   for i, data in ipairs(innode.mapindex) do inputs[i] = nodes[data] end
   for i, data in ipairs(self.outnode.data.mapindex) do outputs[i] = nodes[data] end
   gModule.__init(self, inputs, outputs)
end

function gModule:read(file)
   parent.read(self, file)
   if self.innode.data.mapindex[1] then rebuild(self) end
   if not self.modules then listLayers(self) end -- as in files from before 2015
end

function gModule:__tostring__() return self.name or torch.type(self) end
