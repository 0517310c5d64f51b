--- Rules for the native steps of nn's layers that only rearrange. Most are traced as the tensor methods they stand for.
local kernels = require('nn.THNN').kernels
local ops = require 'onnx.ops'
local rules = require 'onnx.rules'

local function always() return true end

rules.define('copyAs', 'out', function(a) return ops.value(a.source) end)
rules.rewrite('zerosAs', always, function(a) return a.out:resizeAs(a.like):zero() end)

rules.kernel('LookupTable', function(a) return ops.op('Gather', {a.weight, ops.indices(a.input)}, {axis = 0}) end)

-- These give views, but of a copy if their tensor is not contiguous.

rules.rewrite('reshapeAs', function(a) return not a.source:isContiguous() end, function(a)
   return kernels.reshapeAs(a.out, a.source:contiguous(), a.like)
end)

for _, name in ipairs{'View_updateOutput', 'Reshape_updateOutput'} do
   rules.rewrite(name, function(a) return not a.input:isContiguous() end, function(a, _, ...)
      return kernels[name](a.input:contiguous(), ...)
   end)
end

rules.rewrite('Narrow_updateOutput', always, function(a)
   local part = a.input:narrow(a.dim, a.first, a.len)
   if a.squeeze then part:squeeze(part, a.dim) end
   return a.output:resizeAs(part):copy(part)
end)

rules.rewrite('JoinTable_updateOutput', always, function(a)
   local size = a.parts[1]:size()
   for i = 2, #a.parts do
      for dim = 1, #size do
         if dim == a.dim then
            size[dim] = size[dim] + a.parts[i]:size(dim)
         elseif a.centred then
            size[dim] = math.max(size[dim], a.parts[i]:size(dim))
         end
      end
   end
   a.output:resize(size)
   if a.centred then a.output:zero() end
   for i, view in ipairs(kernels.splitAs({}, a.output, a.parts, a.dim, a.centred)) do view:copy(a.parts[i]) end
   return a.output
end)
