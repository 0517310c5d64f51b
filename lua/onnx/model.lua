--- Exports a model that is ours to change: a copy, or one that was loaded for the purpose.
local file = require 'onnx.file'
local sizes = require 'onnx.sizes'
local trace = require 'onnx.trace'

for family in ('maths indexing shapes activations convolutions windows layers recurrent'):gmatch('%S+') do
   require('onnx.rules.' .. family)
end

-- A small file can list one container twice at each of many levels.
local MOST_LAYERS, MAX_DEPTH = 1e6, 150

-- For a layer with an `updateOutput` of its own. It has no upvalues, since containers clone their layers.
local function tracedOverride(layer, input) return require('onnx.trace').call(layer, input, layer._overridingOutput) end

-- Calls `visit` once on each layer, and returns how often layers are listed.
local function walk(layer, visit, counts, depth)
   if depth > MAX_DEPTH then error(('the model holds itself, or nests more than %d deep'):format(MAX_DEPTH), 0) end
   if type(layer) ~= 'table' then error('the model has a layer that is a ' .. torch.type(layer), 0) end
   if counts[layer] then return counts[layer] end
   local count = 1
   for _, child in ipairs(type(layer.modules) == 'table' and layer.modules or {}) do
      count = count + walk(child, visit, counts, depth + 1)
   end
   if count > MOST_LAYERS then error(('the model has more than %d layers'):format(MOST_LAYERS), 0) end
   visit(layer)
   counts[layer] = count
   return count
end

-- Returns the class of tensors that the model computes in.
local function prepare(model, keepsMode)
   local ofWeights, ofBuffers
   walk(model, function(layer)
      ofWeights = ofWeights or torch.isTensor(layer.weight) and layer.weight:type() or nil
      ofBuffers = ofBuffers or torch.isTensor(layer.output) and layer.output:type() or nil
      if torch.type(layer) == 'nn.Copy' then layer.updateOutput = nil end -- which only spares the copy
      if rawget(layer, 'updateOutput') then
         layer._overridingOutput, layer.updateOutput = layer.updateOutput, tracedOverride
      end
   end, {}, 1)
   if not keepsMode then model:evaluate() end
   return ofWeights or ofBuffers
end

local function notesOn(axes, inputs)
   local notes = {}
   for _, axis in ipairs(axes) do
      local input = inputs[axis.leaf]
      local name = input.sizes[axis.dim]
      if axis.most then
         notes[#notes + 1] = ('%s is free; it was checked from %d to %d'):format(name, axis.least, axis.most)
      elseif axis.reason then
         notes[#notes + 1] = ('dimension %d of %s is fixed; at another size, %s')
            :format(axis.dim, input.name, axis.reason)
      end
      if axis.changesRank then
         notes[#notes + 1] = ('where %s is 1, the output keeps a dimension that the model drops'):format(name)
      end
   end
   return notes
end

--- `examples(class)` gets the class of tensors that the model computes in, if that is known, and returns inputs, of
-- which the first that the model takes is used. `options` and the result are those of `onnx.export`.
return function(model, examples, path, options)
   local inputs = {examples(prepare(model, options.keepMode))}
   local graph, axes = trace.withLayers(sizes.search, model, inputs, options.fixed)
   local summary = file(graph, path, options.externalAbove)
   summary.notes = notesOn(axes, summary.inputs)
   return summary
end
