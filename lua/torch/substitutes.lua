--- What loading puts in the place of things that a file names and this process lacks.
-- Each function takes the state of torch.objects, in which it notes what the user should hear of.
local retired = require 'nn.support.retired'
local tdsFormats = require 'tds.formats'
local twins = require 'cudnn.twins'

local substitutes = {}

-- Classes whose names do not start with the package that defines them.
local PACKAGES = {}
for package, names in pairs{
   nngraph = 'gModule',
   rnn = 'Sequencer BiSequencer SequencerCriterion Recurrent Recursor Recurrence FastLSTM SeqLSTM SeqGRU MaskZero '
      .. 'LookupTableMaskZero',
   dpnn = 'Inception Serial',
} do
   for name in names:gmatch('%S+') do PACKAGES['nn.' .. name] = package end
end

-- By the start of their names, classes of the GPU's packages that can be defined with nn alone, and where.
local PORTABLE = {['^cudnn%.'] = 'cudnn.layers.standalone', ['^nn%.DataParallelTable'] = 'cunn.DataParallelTable'}

local NO_CUTORCH = 'cutorch is not loaded, so Cuda tensors are loaded as CPU tensors'
local NO_CUDNN = 'cudnn is not loaded, so its layers are loaded as those of nn'

--- The layers that were loaded with floats in place of Cuda tensors.
substitutes.loadedOnCpu = setmetatable({}, {__mode = 'k'})

local told = {}

--- Says in one line what was substituted, leaving out what this process has said before.
function substitutes.announce(state)
   local news = {}
   for text in pairs(state.notices) do
      if not told[text] then news[#news + 1], told[text] = text, true end
   end
   table.sort(news)
   if news[1] then io.stderr:write('torch.load: ', table.concat(news, '; '), '\n') end
end

--- A class's name as a message may show it. It comes from the file, so it may be anything.
function substitutes.shown(name) return '<' .. name:sub(1, 200):gsub('[^ -~]', '?') .. '>' end

local function hostClass(name)
   local rest = type(name) == 'string' and name:match('^torch%.Cuda(%a+)$')
   local hostName = rest and ((rest == 'Tensor' or rest == 'Storage') and 'torch.Float' or 'torch.') .. rest
   return hostName and torch.factory(hostName) and hostName
end

--- The class that stands in for one that is not defined. If there is none: nil in a data-only load, or else an error.
function substitutes.class(state, name)
   local hostName = hostClass(name)
   if hostName then
      state.notices[NO_CUTORCH] = true
      return hostName
   end
   local twin = twins[name:match('^cudnn%.(.*)')] and name:gsub('^cudnn', 'nn')
   if twin and not state.dataOnly then require 'nn' end
   if twin and torch.factory(twin) then
      state.notices[NO_CUDNN] = true
      return twin
   end
   if state.dataOnly then return nil end
   if retired[name] and require 'nn' then
      state.notices[('%s is no longer in nn, so it is loaded as %s'):format(name, retired[name].class)] = true
      return retired[name].class
   end
   if tdsFormats[name] and require 'tds' then return name end
   for pattern, definitions in pairs(PORTABLE) do
      if name:find(pattern) and require 'nn' and require(definitions) and torch.factory(name) then return name end
   end
   local home = PACKAGES[name] or name:match('^([%w_]+)%.')
   local advice = home and not package.loaded[home] and ("require '%s'"):format(home) or 'define it'
   error(('unknown Torch class %s: %s before loading'):format(substitutes.shown(name), advice), 0)
end

local isLost = setmetatable({}, {__mode = 'k'})

function substitutes.isLost(value) return isLost[value] or false end

--- A function that says why the real one is missing.
function substitutes.lostFunction(state, location, reason)
   local explanation = ('%s: a saved function could not be loaded (%s)'):format(location, reason)
   if not (state.dataOnly or state.lostFunctions) then
      state.notices[explanation .. '; class methods take the place of such functions where they can'] = true
   end
   state.lostFunctions = true
   local function lost() error(explanation, 2) end
   isLost[lost] = true
   return lost
end

--- Completes an object that is a table, after whatever was substituted for its class or inside it.
function substitutes.complete(state, object, savedName)
   local className = torch.typename(object)
   local class = className and torch.getmetatable(className)
   if not class then return rawset(object, '__typename', savedName) end
   if state.lostFunctions and not state.keepsStubs then
      for key, value in pairs(object) do
         if isLost[value] and type(class[key]) == 'function' then object[key] = nil end
      end
   end
   if retired[savedName] and className ~= savedName then retired[savedName].convert(object) end
   local hostType = state.notices[NO_CUTORCH] and hostClass(rawget(object, '_type'))
   if hostType then object._type = hostType end
   if hostType == 'torch.FloatTensor' then substitutes.loadedOnCpu[object] = true end
   for key, value in pairs(class.__typename ~= savedName and twins[savedName:match('^cudnn%.(.*)')] or {}) do
      if object[key] == nil then object[key] = value end
   end
end

return substitutes
