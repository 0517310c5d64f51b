--- Turns a definition and its weights into an nn.Sequential, or into an nngraph where the network branches.
-- A value is what a blob's name means between one layer that writes it and the next: `{rank, uses, isFresh}`.
local converters = require 'loadcaffe.layers'
local Step = require 'loadcaffe.Step'

-- They tell Caffe how to train a layer or which of its kernels to run. It also passes over other layers' settings.
local IGNORED_IN_LAYER = {
   '.*_param', 'blobs_lr', 'weight_decay', 'blob_share_mode', 'loss_weight', 'propagate_down', 'phase',
}
local IGNORED_IN_SETTINGS = {'.*filler', 'engine', 'force_nd_im2col', 'stable_prod_grad'}

local function unknown(layer) Step.fail("unknown type '%s'; docs/loadcaffe.md lists those that load", layer.type) end

local function checkCounts(layer, row)
   local least, most = unpack(row.bottoms or {1, 1})
   if #layer.bottoms < least or #layer.bottoms > most then
      Step.fail('a %s cannot have %d bottoms', layer.type, #layer.bottoms)
   end
   if #layer.tops ~= 1 and not (row.anyTops and layer.tops[1]) and not row.isLoss then
      Step.fail('a %s cannot have %d tops', layer.type, #layer.tops)
   end
end

-- Returns a step for each layer, with the values that it `takes` and `gives`, and then the network's inputs.
local function connect(definition)
   local steps, inputs, current = {}, {}, {}
   for i, input in ipairs(definition.inputs) do
      inputs[i] = {name = input.name, rank = input.rank, uses = 0}
      current[input.name] = inputs[i]
   end
   local function valueOf(name) return current[name] or Step.fail("no layer before it makes its bottom '%s'", name) end
   for _, layer in ipairs(definition.layers) do
      layer.guard(function()
         if layer.kind == 'silence' then
            for _, name in ipairs(layer.bottoms) do valueOf(name).isSilenced = true end
            return
         end
         local row = converters[layer.kind] or unknown(layer)
         checkCounts(layer, row)
         local step = setmetatable({layer = layer, row = row, isFresh = row.isFresh, takes = {}, gives = {}}, Step)
         for i, name in ipairs(row.isLoss and {layer.bottoms[1]} or layer.bottoms) do
            step.takes[i] = valueOf(name)
            step.takes[i].uses = step.takes[i].uses + 1
         end
         for i, name in ipairs(row.isLoss and {layer.tops[1] or layer.name} or layer.tops) do
            step.gives[i] = {uses = 0}
            current[name] = step.gives[i]
         end
         steps[#steps + 1] = step
      end)
   end
   return steps, inputs
end

local function convert(step)
   local layer, source = step.layer, step.takes[1]
   step.ranks, step.rank = {}, source.rank
   for i, value in ipairs(step.takes) do step.ranks[i] = value.rank end
   step.mayOverwrite = source.uses == 1 and source.isFresh == true
   step.p = layer.message:block(step.row.settings or layer.kind .. '_param')
   local module, rank = step.row.convert(step, step.p)
   step.p:checkAllRead(IGNORED_IN_SETTINGS)
   layer.message:checkAllRead(IGNORED_IN_LAYER)
   step.module, module.name = module, layer.name
   if step.flattener then step.flattener.name = 'torch_view' end
   for _, value in ipairs(step.gives) do value.rank, value.isFresh = rank or step.rank, step.isFresh end
end

local function isChain(steps, inputs)
   local previous = inputs[1]
   for _, step in ipairs(steps) do
      if step.takes[1] ~= previous or step.takes[2] or step.gives[2] then return false end
      previous = step.gives[1]
   end
   return true
end

local function sequence(steps)
   local net = nn.Sequential()
   for _, step in ipairs(steps) do
      if step.flattener then net:add(step.flattener) end
      net:add(step.module)
   end
   return net
end

local function graph(steps, inputs, outputs)
   require 'nngraph'
   local nodes, starts, ends = {}, {}, {}
   for i, input in ipairs(inputs) do
      starts[i] = nn.Identity()():annotate{name = input.name}
      nodes[input] = starts[i]
   end
   for _, step in ipairs(steps) do
      local sources, seen = {}, {}
      for i, value in ipairs(step.takes) do
         -- nngraph refuses the same node twice.
         sources[i], seen[value] = seen[value] and nn.Identity()(nodes[value]) or nodes[value], true
      end
      local node = step.module(step.flattener and step.flattener(sources) or sources):annotate{name = step.layer.name}
      for i, value in ipairs(step.gives) do
         nodes[value] = step.gives[2] and nn.SelectTable(i)(node) or node
      end
   end
   for i, output in ipairs(outputs) do ends[i] = nodes[output] end
   return nn.gModule(starts, ends)
end

local function those(list, wanted)
   local chosen = {}
   for _, item in ipairs(list) do
      if wanted[item] then chosen[#chosen + 1] = item end
   end
   return chosen
end

-- Leaves out what no output depends on: labels, and branches that end in a Silence.
local function prune(steps, inputs, outputs)
   local needed = {}
   for _, output in ipairs(outputs) do needed[output] = true end
   for i = #steps, 1, -1 do
      for _, value in ipairs(steps[i].gives) do needed[steps[i]] = needed[steps[i]] or needed[value] end
      for _, value in ipairs(steps[i].takes) do needed[value] = needed[value] or needed[steps[i]] end
   end
   return those(steps, needed), those(inputs, needed)
end

--- Returns the network, and the count of numbers that its layers took from `weights`, which Step describes.
return function(definition, weights, backend)
   local steps, inputs = connect(definition)
   local outputs, count = {}, 0
   for _, step in ipairs(steps) do
      step.weights, step.backend = weights, backend
      step.layer.guard(function() convert(step) end)
      for _, value in ipairs(step.gives) do
         if value.uses == 0 and not value.isSilenced then outputs[#outputs + 1] = value end
      end
      for _, blob in ipairs(step.taken or {}) do count = count + blob:nElement() end
   end
   if not outputs[1] then Step.fail('%s: no layer gives an output', definition.path) end
   steps, inputs = prune(steps, inputs, outputs)
   return isChain(steps, inputs) and sequence(steps) or graph(steps, inputs, outputs), count
end
