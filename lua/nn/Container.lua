--- The base of layers that hold other layers, in the plain list `modules`.
-- Scripts edit that list and replace methods on single layers, so every call looks both up afresh.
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

-- Each container that an error passes through puts its own index in front of the path:
-- "layer 3.1.2 of nn.Sequential (nn.Linear): ..."
local function locate(container, child, index, problem)
   local path, culprit, cause = problem:match('^layer ([%d.]+) of %S+ (%b()): (.*)')
   path = path and index .. '.' .. path or index
   culprit = culprit or '(' .. torch.type(child) .. ')'
   return ('layer %s of %s %s: %s'):format(path, torch.type(container), culprit, cause or problem)
end

--- Returns `child[method](child, ...)`. An error gains the child's class and its place in the model.
function Container:rethrowErrors(child, index, method, ...)
   local finished, result = pcall(child[method], child, ...)
   if finished then return result end
   error(locate(self, child, index, tostring(result)), 0)
end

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
      local values, slopes = child:parameters()
      for i, value in ipairs(values or {}) do
         parameters[#parameters + 1] = value
         gradients[#parameters] = slopes and slopes[i]
      end
   end
   return parameters, gradients
end
