--- Where the work runs. A device has the `class` of its tensors, a `description`, `freeBytes()`, which is nil for the
-- CPU, and `use(body)`, which calls `body` with the device as the current one.
require 'nn'

local devices = {}

local function cpu(reason)
   return {
      class = 'torch.FloatTensor', description = reason and ('the CPU (%s)'):format(reason) or 'the CPU',
      freeBytes = function() end, use = function(body) return body() end,
   }
end

local function card(number)
   require 'cunn'
   local count = cutorch.getDeviceCount()
   if type(number) ~= 'number' or number % 1 ~= 0 or number < 1 or number > count then
      error(('there is no such GPU: this machine has %d'):format(count), 0)
   end
   local name = cutorch.getDeviceProperties(number).name
   return {
      class = 'torch.CudaTensor',
      description = cutorch.isStandIn() and 'the CPU (it stands in for a GPU)' or ('the GPU (%s)'):format(name),
      freeBytes = function() return (cutorch.getMemoryUsage(number)) end,
      use = function(body) return cutorch.withDevice(number, body) end,
   }
end

--- `choice` is 'cpu', the number of a card from 1, or nil for the current card if there is one and otherwise the CPU.
function devices.open(choice)
   if choice == 'cpu' then return cpu() elseif choice then return card(choice) end
   local hasCuda, problem = pcall(require, 'cunn')
   return hasCuda and card(cutorch.getDevice()) or cpu(problem:match('([^\n]-):?\n') or problem)
end

return devices
