--- `th --profile`: time, calls and memory by layer, by op and by GPU kernel, printed when the script ends.
-- It wraps the native functions and the methods of layers, so it must start before torch is loaded, and costs nothing
-- unless it does. Nothing waits for the GPU: each op carries its layer's label through the queue.
assert(not package.loaded.torch, 'the profiler must start before torch is loaded')

require 'torch.compat'
local class = require 'torch.class'
local report = require 'torch.profiler.report'
local system = require 'torch7rs.system'

local function set(words)
   local members = {}
   for word in words:gmatch('%S+') do members[word] = true end
   return members
end

-- What touches no elements. Its time counts towards the layer only.
local BOOKKEEPING = set [[
   new dim nDimension size stride nElement numel elementSize storage storageOffset set resize resizeAs isContiguous
   isSameSizeAs isSetTo isSize narrow select sub t transpose permute unfold view viewAs expand expandAs squeeze
   pointer retain free getdefaulttensortype setdefaulttensortype getnumthreads serves
   __gc __len __pin __address __device
]]

-- What the report calls each native function. These are known to scripts by other names than their own.
local labels = {
   __index = 't[...]', __newindex = 't[...] =', __add = '+', __sub = '-', __unm = '-', __mul = '*', __div = '/',
   __mod = '%',
   copyAs = 'copy', zerosAs = 'zero', reshapeAs = 'reshape', splitAs = 'split', catSamples = 'cat', readLoss = 't[...]',
}

local PASSES = {
   updateOutput = 'forward', updateGradInput = 'backward', accGradParameters = 'backward',
   accUpdateGradParameters = 'backward', backward = 'backward', backwardUpdate = 'backward',
}

-- Measuring -----------------------------------------------------------------------------------------------------------

-- Layers and ops are timed apart: a layer's time holds that of its ops, and not that of the layers within it.
-- `nested` is the time so far of the calls within the present one.
local layers, ops = {nested = 0, entries = {}}, {nested = 0, entries = {}}

-- The most bytes that the host's tensors have held during the present call, and during the script.
local hostPeak, hostMost = 0, 0

-- Brings the peaks up to date, and returns the bytes held now.
local function sample()
   local host, lately = system.tensorBytes(false)
   hostPeak = math.max(hostPeak, lately)
   hostMost = math.max(hostMost, hostPeak)
   return host
end

local function entryOf(kind, name)
   if not kind.entries[name] then
      kind[#kind + 1] = {name = name, number = #kind + 1, calls = 0, forward = 0, backward = 0, host = 0, gpu = 0}
      kind.entries[name] = kind[#kind]
   end
   return kind.entries[name]
end

local function packed(...) return select('#', ...), {...} end

-- There is no pcall here, so that an error keeps its traceback. The call that it ends is not timed.
local function measured(kind, entry, pass, body, ...)
   local host = sample()
   local outerHost, outerNested = hostPeak, kind.nested
   hostPeak, kind.nested = host, 0
   local start = system.clock()
   local count, results = packed(body(...))
   local seconds = system.clock() - start
   sample()
   entry[pass], kind.nested = entry[pass] + seconds - kind.nested, outerNested + seconds
   entry.host, hostPeak = math.max(entry.host, hostPeak - host), math.max(hostPeak, outerHost)
   return unpack(results, 1, count)
end

-- Ops -----------------------------------------------------------------------------------------------------------------

local cudaClasses = {}

local function anyOnGpu(...)
   for position = 1, select('#', ...) do
      local value = select(position, ...)
      if cudaClasses[getmetatable(value)] or type(value) == 'table' and cudaClasses[getmetatable(rawget(value, 1))] then
         return true
      end
   end
   return false
end

local function op(name, body)
   local label = labels[name]
   return function(...)
      if name == '__index' and type((select(2, ...))) == 'string' then return body(...) end
      local entry = entryOf(ops, anyOnGpu(...) and label .. ' (GPU)' or label)
      entry.calls = entry.calls + 1
      return measured(ops, entry, 'forward', body, ...)
   end
end

local function wrapOps(functions, prefix)
   for name, body in pairs(functions) do
      if type(body) == 'function' and not BOOKKEEPING[name] then
         labels[name] = labels[name] or (prefix or '') .. name
         functions[name] = op(name, body)
      end
   end
end

local function wrapNatives()
   wrapOps(require('torch7rs.torch').functions)
   for _, package in ipairs{'torch', 'cutorch'} do
      for name, methods in pairs(require('torch7rs.' .. package).classes) do
         cudaClasses[methods] = package == 'cutorch'
         if name:find('Tensor$') then wrapOps(methods) end
      end
   end
   for _, kernels in pairs((require 'torch7rs.nn')) do wrapOps(kernels) end
   for _, name in ipairs{'image', 'cudnn', 'nccl'} do wrapOps(require('torch7rs.' .. name), name .. '.') end
end

-- Layers --------------------------------------------------------------------------------------------------------------

local entryOfLayer, isWrapper = setmetatable({}, {__mode = 'k'}), {}

-- Layers that print alike share a row. A container would print all its children.
local function nameOf(layer)
   local printed, text = pcall(layer.modules and torch.type or tostring, layer)
   return printed and text:match('[^\n]*') or torch.type(layer)
end

local running

local function resume(layer, label, ...)
   running = layer
   system.setLabel(label)
   return ...
end

local function wrapLayers()
   for method, pass in pairs(PASSES) do
      class.decorators[method] = function(body)
         if type(body) ~= 'function' or isWrapper[body] then return body end
         local function wrapper(layer, ...)
            if not torch.typename(layer) then return body(layer, ...) end
            local entry = entryOfLayer[layer] or entryOf(layers, nameOf(layer))
            entryOfLayer[layer] = entry
            -- A layer's call of its parent's method is not another call.
            local outer = running
            if pass == 'forward' and not rawequal(layer, outer) then entry.calls = entry.calls + 1 end
            running = layer
            local outerLabel = system.setLabel(2 * entry.number + (pass == 'forward' and 0 or 1))
            return resume(outer, outerLabel, measured(layers, entry, pass, body, layer, ...))
         end
         isWrapper[wrapper] = true
         return wrapper
      end
   end
end

-- Starting and finishing ----------------------------------------------------------------------------------------------

local profiler, startedAt = {}, nil

-- The kernels that ran for each layer and pass. Their times also go to the layers and the ops.
local function kernels()
   local found = {entries = {}}
   if package.loaded.cutorch then pcall(cutorch.synchronizeAll) end
   for _, kernel in ipairs(system.kernelTimes()) do
      local layer, pass = layers[math.floor(kernel.label / 2)], kernel.label % 2 == 0 and '' or ', backward'
      local label = labels[kernel.call] or kernel.call
      local entry = entryOf(found, (layer and layer.name .. pass or label) .. ' | ' .. kernel.name)
      entry.calls = entry.calls + kernel.launches
      local call = ops.entries[label .. ' (GPU)']
      for _, each in pairs{entry, layer, call} do each.gpu = each.gpu + kernel.seconds end
   end
   return found
end

--- Prints the report on the standard error, once.
function profiler.finish()
   if not startedAt then return end
   sample()
   local seconds = system.clock() - startedAt
   startedAt = nil
   local gpu = select(2, system.tensorBytes(true))
   report{seconds = seconds, host = hostMost, gpu = gpu, kernels = kernels(), layers = layers, ops = ops}
end

function profiler.start()
   wrapNatives()
   wrapLayers()
   system.startTrace()
   local exit = os.exit
   rawset(os, 'exit', function(...)
      profiler.finish()
      return exit(...)
   end)
   startedAt = system.clock()
end

return profiler
