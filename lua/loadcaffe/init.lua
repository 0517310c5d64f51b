--- loadcaffe: Caffe's networks as nn's. Loading it sets the global `loadcaffe`.
require 'nn'
local assemble = require 'loadcaffe.assemble'
local native = require 'torch7rs.loadcaffe'
local readDefinition = require 'loadcaffe.definition'

-- A saved network that holds one of these finds its class here.
loadcaffe = require 'loadcaffe.modules'

local function readWeights(path, class)
   local weights = {path = path, byName = {}, shared = {}}
   local finished, layers = pcall(native.read, path, class:find('Double') ~= nil)
   if not finished then error(layers:gsub('^read: ', ''), 0) end
   for _, layer in ipairs(layers) do
      if layer.blobs[1] then
         weights.byName[layer.name] = weights.byName[layer.name] or {}
         table.insert(weights.byName[layer.name], layer.blobs)
      end
   end
   weights.lastLayer = layers[#layers]
   return weights
end

-- Some caffemodels are a network's convolutional trunk alone, as vgg_normalised is VGG-19's, and the original gave
-- that trunk. Such a file ends with a ReLU or a pooling. One that lacks weights in any other way is an error later.
local function dropAbsentClassifier(definition, weights)
   local layers, last, trunk, classifier = definition.layers, weights.lastLayer, nil, nil
   if not last or last.blobs[1] then return end
   for i, layer in ipairs(layers) do
      if trunk and weights.byName[layer.name] then return end
      if not classifier and layer.name == last.name then trunk = i end
      if trunk and layer.kind == 'convolution' then return end
      classifier = classifier or layer.kind == 'innerproduct' and layer
   end
   if not (trunk and classifier) then return end
   for i = #layers, trunk + 1, -1 do layers[i] = nil end
   io.stderr:write(("loadcaffe: %s ends before '%s', so the network ends with '%s'\n")
      :format(weights.path, classifier.name, last.name))
end

local function load(prototxt, caffemodel, backend)
   if type(prototxt) ~= 'string' or type(caffemodel) ~= 'string' then
      error(('expected two paths, got %s and %s'):format(type(prototxt), type(caffemodel)), 0)
   elseif backend ~= 'nn' and backend ~= 'cudnn' then
      error(("unknown back end '%s', expected 'nn' or 'cudnn'"):format(tostring(backend)), 0)
   end
   local class = backend == 'cudnn' and 'torch.CudaTensor' or torch.getdefaulttensortype()
   local definition, weights = readDefinition(prototxt), readWeights(caffemodel, class)
   dropAbsentClassifier(definition, weights)
   local net, count = assemble(definition, weights, require(backend))
   return net:type(class), count
end

--- The network of a prototxt, with the weights of a caffemodel. It has the default type, or is Cuda under 'cudnn'.
function loadcaffe.load(prototxt, caffemodel, backend)
   local state = torch.getRNGState()
   local finished, net, count = pcall(load, prototxt, caffemodel, backend or 'nn')
   torch.setRNGState(state)
   if not finished then error('loadcaffe: ' .. net, 2) end
   -- The original drew every weight before it copied Caffe's. A seeded script draws the same numbers after this.
   native.discardRandom(count)
   return net
end

return loadcaffe
