--- Index tensors, which must be of type Long and on the side of the data. Casting a layer leaves them neither.
local Tensor = require 'nn.support.Tensor'
local errors = require 'nn.support.errors'
local kernels = require('nn.THNN').kernels
local refuse = require 'nn.support.refuse'
local reuse = require 'nn.support.reuse'
local setCulprit = require('torch7rs.system').setCulprit

local indices = {}

local function typeFor(data) return getmetatable(data).getDevice and 'torch.CudaLongTensor' or 'torch.LongTensor' end

--- `positions`, a tensor or one number, in a form that can index `data`: itself, or a copy, in `buffer` if given.
function indices.into(data, positions, buffer)
   local typeName = typeFor(data)
   if torch.typename(positions) == typeName then return positions end
   buffer = reuse(buffer, typeName)
   if type(positions) == 'number' then return buffer:resize(1):fill(positions) end
   return kernels.copyAs(buffer, positions)
end

--- A tensor to receive positions in `data`: `buffer`, if that is fit for it.
function indices.buffer(data, buffer) return reuse(buffer, typeFor(data)) end

--- The positions that a layer's forward pass left in `field`, by default `indices`, in a form that can index `data`.
function indices.recall(layer, data, field)
   local positions = layer[field or 'indices']
   if not positions or Tensor.dim(positions) == 0 then refuse(layer, 'it has no indices from a forward pass') end
   return indices.into(data, positions)
end

local isAttributing = false

local function finish(finished, ...)
   isAttributing = false
   setCulprit()
   if finished then return ... end
   error((...), 0)
end

--- Makes a bad index, which a GPU reports after the pass has returned, name the outermost layer of this class that was
-- running. Returns the class.
function indices.guard(class)
   for _, name in ipairs{'updateOutput', 'updateGradInput', 'accGradParameters'} do
      local method = rawget(torch.getmetatable(class.__typename), name)
      class[name] = method and function(self, a, b, c)
         if isAttributing or not package.loaded.cutorch then return errors.keepFrame(method(self, a, b, c)) end
         isAttributing = true
         setCulprit(errors.describe(self))
         return finish(pcall(method, self, a, b, c))
      end
   end
   return class
end

return indices
