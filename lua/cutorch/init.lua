--- cutorch: the Cuda tensor classes and the devices behind them. Loading it sets the global `cutorch`.
-- Without a usable GPU it raises an error and leaves no trace, since scripts probe for one with pcall.
require 'torch'
local native = require 'torch7rs.cutorch'

local found, firstOrProblem = pcall(native.functions.init)
if not found then
   package.loaded.cutorch = nil -- or a second attempt would only be told of a "previous error"
   error('cutorch: ' .. firstOrProblem:gsub('^init: ', ''), 0)
end

cutorch = {}
for name, value in pairs(native.functions) do cutorch[name] = value end
cutorch.init, cutorch.allocators, cutorch.onSide = nil, nil, nil

if firstOrProblem and cutorch.isStandIn() then
   io.stderr:write('cutorch: the CPU stands in for the GPU (CUTORCH_DEVICE is set)\n')
end

cutorch._state = require('torch.c').cudaState()
require('torch.tensors').adopt(native.classes)
require 'cutorch.methods'
require 'cutorch.shared'
require 'cutorch.streams'

cutorch.driverVersion = cutorch.getDriverVersion()
cutorch.hasHalf = true
cutorch.magma = true -- scripts ask this before they factor a matrix on the GPU

-- Halves are stored as halves on every card, and widened for arithmetic.
function cutorch.hasHalfInstructions()
   local card = cutorch.getDeviceProperties()
   return card.major * 10 + card.minor >= 53
end

function cutorch.hasFastHalfInstructions()
   local card = cutorch.getDeviceProperties()
   return cutorch.hasHalfInstructions() and not (card.major == 6 and card.minor == 1)
end

--- The `THCState*` that C code takes.
function cutorch.getState() return cutorch._state end

--- Device memory always paces the collector.
function cutorch.setHeapTracking() end

--- Tensors stay valid: this only waits for the device and gives back what is cached.
function cutorch.deviceReset() cutorch.emptyCache() end

--- Runs the project's device suites, or those tests whose names hold the text `only`.
function cutorch.test(only)
   local run = require 'torch.selftest'
   if cutorch.isStandIn() then run({'device/*'}, 'cpu:2', only) else run({'device/*', 'gpu/*'}, 'gpu', only) end
end

local function restore(device, finished, ...)
   cutorch.setDevice(device)
   if not finished then error(..., 0) end
   return ...
end

--- Calls `body` with another device as the current one.
function cutorch.withDevice(device, body)
   local former = cutorch.getDevice()
   cutorch.setDevice(device)
   return restore(former, pcall(body))
end

return cutorch
