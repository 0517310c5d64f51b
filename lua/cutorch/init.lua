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
cutorch.init = nil

if firstOrProblem and cutorch.isStandIn() then
   io.stderr:write('cutorch: the CPU stands in for the GPU (CUTORCH_DEVICE is set)\n')
end

require('torch.tensors').adopt(native.classes)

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
