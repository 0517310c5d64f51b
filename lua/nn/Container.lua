--- The base of layers that hold other layers, in the plain list `modules`.
-- Scripts edit that list and replace methods on single layers, so every call looks both up afresh.
local errors = require 'nn.support.errors'
local nest = require 'nn.support.nest'

local Container, parent = torch.class('nn.Container', 'nn.Module')

function Container:__init()
   parent.__init(self)
   self.modules = {}
end

function Container:add(layer)
   self.modules[#self.modules + 1] = layer
   return self
end

function Container:get(index) return self.modules[index] end
function Container:size() return #self.modules end

--- `rethrowErrors(child, index, method, ...)` is how a container calls a child.
Container.rethrowErrors = errors.call

function Container:applyToModules(visit)
   for _, child in ipairs(self.modules) do visit(child) end
end

local function tellChildren(container, method, ...)
   for _, child in ipairs(container.modules) do child[method](child, ...) end
end

function Container:reset(deviation) tellChildren(self, 'reset', deviation) end
function Container:zeroGradParameters() tellChildren(self, 'zeroGradParameters') end
function Container:updateParameters(learningRate) tellChildren(self, 'updateParameters', learningRate) end

for _, mode in ipairs{'training', 'evaluate'} do
   Container[mode] = function(self)
      tellChildren(self, mode)
      parent[mode](self)
   end
end

function Container:clearState()
   tellChildren(self, 'clearState')
   return nest.release(self)
end

function Container:share(other, ...)
   for i, child in ipairs(self.modules) do child:share(other.modules[i], ...) end
   return self
end

function Container:parameters()
   local parameters, gradients = {}, {}
   for _, child in ipairs(self.modules) do
      local values, childGradients = child:parameters()
      for i, value in ipairs(values or {}) do
         parameters[#parameters + 1] = value
         gradients[#parameters] = childGradients and childGradients[i]
      end
   end
   return parameters, gradients
end
