--- Reads a prototxt as Caffe does for testing, in either of its layouts: `layer` or the older `layers`.
-- Returns `{path, inputs, layers}`. An input is `{name, rank}`. A layer has its `name`, `type` as written, `kind` (that
-- in lower case, the same for both layouts), `bottoms`, `tops`, the names that its blobs are `sharedAs`, its `message`,
-- and `guard(work)`, which says in which layer an error of `work` happened.
local parse = require 'loadcaffe.prototxt'

local PHASES = {'TRAIN', 'TEST'}

-- Where no shape is declared, an input is a batch of pictures.
local PICTURES = 4

local function set(words)
   local members = {}
   for word in words:gmatch('%S+') do members[word] = true end
   return members
end

local SOURCES = set 'input data imagedata memorydata hdf5data windowdata dummydata'

-- These compare the network's result with labels, so they belong to the training script.
local JUDGES = set [[accuracy euclideanloss hingeloss infogainloss contrastiveloss multinomiallogisticloss
                     sigmoidcrossentropyloss hdf5output]]

local function guard(place, work)
   local finished, result = pcall(work)
   if not finished then error(place .. ': ' .. tostring(result), 0) end
   return result
end

local function meets(state, rule)
   local level, stages = state:get('level', 'integer', 0), {}
   for _, stage in ipairs(state:all('stage', 'text')) do stages[stage] = true end
   local isMet = rule:enum('phase', PHASES, 'TEST') == 'TEST'
      and level >= rule:get('min_level', 'integer', level) and level <= rule:get('max_level', 'integer', level)
   for _, stage in ipairs(rule:all('stage', 'text')) do isMet = isMet and stages[stage] end
   for _, stage in ipairs(rule:all('not_stage', 'text')) do isMet = isMet and not stages[stage] end
   return isMet
end

local function isIncluded(state, message)
   local function meetsAny(rules)
      for _, rule in ipairs(rules) do
         if meets(state, rule) then return true end
      end
   end
   local include, exclude = message:all('include', 'message'), message:all('exclude', 'message')
   return (#include == 0 or meetsAny(include)) and not meetsAny(exclude)
end

local function addInputs(inputs, names, shapes)
   for i, name in ipairs(names) do
      local shape = shapes[i] or shapes[1]
      inputs[#inputs + 1] = {name = name, rank = shape and #shape:all('dim', 'integer') or PICTURES}
   end
end

local function readLayer(path, message, isOld)
   local place, layer = ('%s:%d'):format(path, message.line), {message = message}
   guard(place, function()
      if isOld and message.values.layer then
         error("this is Caffe's first layout, of 2013; convert the file with Caffe's upgrade_net_proto_text", 0)
      end
      layer.name = message:get('name', 'text', '')
   end)
   function layer.guard(work) return guard(("%s: layer '%s'"):format(place, layer.name), work) end
   layer.guard(function()
      layer.type = message:require('type', isOld and 'word' or 'text')
      layer.kind = layer.type == 'SOFTMAX_LOSS' and 'softmaxwithloss' or layer.type:lower():gsub('_', '')
      layer.bottoms, layer.tops = message:all('bottom', 'text'), message:all('top', 'text')
      layer.sharedAs = isOld and message:all('param', 'text') or {}
      for i, spec in ipairs(isOld and {} or message:all('param', 'message')) do
         layer.sharedAs[i] = spec:get('name', 'text', '')
      end
   end)
   return layer
end

return function(path)
   local net, inputs, layers = parse(path), {}, {}
   local new, old, state
   guard(path, function()
      new, old, state = net:all('layer', 'message'), net:all('layers', 'message'), net:block('state')
      if #new > 0 and #old > 0 then error("it mixes 'layer' with the older 'layers'", 0) end
      if #new + #old == 0 then error('it has no layers', 0) end
      addInputs(inputs, net:all('input', 'text'), net:all('input_shape', 'message'))
      net:checkAllRead{'name', 'input_dim', 'force_backward', 'debug_info'}
   end)
   for _, message in ipairs(#old > 0 and old or new) do
      local layer = readLayer(path, message, #old > 0)
      layer.guard(function()
         if not isIncluded(state, message) or JUDGES[layer.kind] then return end
         if not SOURCES[layer.kind] then return table.insert(layers, layer) end
         local field = layer.kind == 'dummydata' and 'dummy_data_param' or 'input_param'
         addInputs(inputs, layer.tops, message:block(field):all('shape', 'message'))
      end)
   end
   return {path = path, inputs = inputs, layers = layers}
end
