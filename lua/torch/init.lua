--- torch: tensors, storages, classes and files. Loading it sets the global `torch`.
require 'torch.compat'
local class = require 'torch.class'
local native = require 'torch7rs.torch'

torch = {}
for _, functions in ipairs{class.functions, native.functions} do
   for name, value in pairs(functions) do torch[name] = value end
end

require 'torch.c'
require('torch.tensors').adopt(native.classes)
require 'paths'
require 'torch.File'
require 'torch.serialize'
require 'torch.random'
require 'torch.CmdLine'
require 'torch.Timer'
require 'torch.TestSuite'
require 'torch.Tester'
require 'torch.utilities'
require 'torch.extensions'

--- Chooses the class behind torch.Tensor, torch.Storage and the functions that make tensors, for this Lua state.
function torch.setdefaulttensortype(name)
   native.functions.setdefaulttensortype(name)
   torch.Tensor = torch.getconstructortable(name)
   torch.Storage = torch.getconstructortable((name:gsub('Tensor$', 'Storage')))
end

torch.setdefaulttensortype('torch.DoubleTensor')

return torch
