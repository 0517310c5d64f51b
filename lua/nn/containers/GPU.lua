--- Once cast to a Cuda type, keeps a layer on `device` and delivers its output on `outdevice`.
local adapter = require 'nn.support.adapter'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

local function isCuda(typeName) return cutorch and typeName and typeName:find('Cuda') end

local function onDevice(device, body, ...)
   local arguments = {n = select('#', ...), ...}
   return cutorch.withDevice(device, function() return body(unpack(arguments, 1, arguments.n)) end)
end

local function onOwnDevice(self, body, ...)
   if isCuda(self._type) then return onDevice(self.device, body, ...) end
   return body(...)
end

local function isAway(x, device) return x.getDevice and x:dim() > 0 and x:getDevice() ~= device end
local function copyHere(x) return x.new(x:size()):copy(x) end

local function moved(source, device)
   return nest.map(source, function(x) return isAway(x, device) and onDevice(device, copyHere, x) or x end)
end

-- Scripts read what the layer was given from these fields.
local function toOwnDevice(field)
   return function(self, source)
      self[field] = moved(source, self.device)
      return self[field]
   end
end

-- Each gradient goes to the device of its part of the input.
local function sentBack(gradient, input)
   if torch.isTensor(input) then return input.getDevice and moved(gradient, input:getDevice()) or gradient end
   if torch.type(gradient) ~= 'table' or type(input) ~= 'table' then return gradient end
   local parts = {}
   for key, part in pairs(gradient) do parts[key] = sentBack(part, input[key]) end
   return parts
end

local GPU = adapter('nn.GPU', {
   init = function(self, device, outdevice)
      if type(device) ~= 'number' then refuse(self, 'expected a device number, got %s', torch.type(device)) end
      self.device, self.outdevice = device, outdevice or device
      local typeName = self.modules[1]:type()
      if isCuda(typeName) then self:type(typeName) end
   end,
   within = onOwnDevice,
   input = toOwnDevice('_input'),
   gradOutput = toOwnDevice('_gradOutput'),
   output = function(self, result) return moved(result, self.outdevice) end,
   gradInput = function(_, result, input) return sentBack(result, input) end,
})

for _, method in ipairs{'zeroGradParameters', 'updateParameters', 'reset', 'share', 'clone', 'apply'} do
   GPU[method] = function(self, ...) return onOwnDevice(self, nn.Decorator[method], self, ...) end
end

function GPU:clearState()
   self._input, self._gradOutput = nil, nil
   return onOwnDevice(self, nn.Decorator.clearState, self)
end

function GPU:type(typeName, cache)
   if not typeName then return self._type end
   self._input, self._gradOutput, cache = nil, nil, cache or {}
   if not isCuda(typeName) then return nn.Module.type(self, typeName, cache) end
   local outer = cache.mustMove
   function cache.mustMove(x) return x:storage() and x:getDevice() ~= self.device end
   onDevice(self.device, nn.Module.type, self, typeName, cache)
   cache.mustMove = outer
   return self
end

function GPU:setDevice(device)
   self.device = device or self.device
   return self:type(self._type)
end

-- The fields follow a header, which tells the reader where to put them.
function GPU:write(file)
   file:writeObject{self._type, self.device}
   nn.Module.write(self, file)
end

-- A container shares `output` and `gradInput` with its layers, and a file may list those first, on another device.
local function reclaimBuffers(layer, device)
   if torch.isTypeOf(layer, 'nn.GPU') then return end
   layer.output, layer.gradInput = moved(layer.output, device), moved(layer.gradInput, device)
   for _, child in ipairs(layer.modules or {}) do reclaimBuffers(child, device) end
end

-- A device that this machine lacks becomes the first.
function GPU:read(file)
   local typeName, device = unpack((file:readObject()))
   if not isCuda(typeName) then return nn.Module.read(self, file) end
   local function present(number) return number <= cutorch.getDeviceCount() and number or 1 end
   onDevice(present(device), nn.Module.read, self, file)
   self.device, self.outdevice = present(self.device), present(self.outdevice)
   reclaimBuffers(self.modules[1], self.device)
end

function GPU:__tostring__() return ('%s(%d) @ %s'):format(torch.type(self), self.device, tostring(self.modules[1])) end
