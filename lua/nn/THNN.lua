--- The native layer kernels, which scripts reach as `tensor.THNN.Name_updateOutput(tensor:cdata(), ...)`.
-- One table serves every type and device, and takes tensors as they are.
require 'torch'
local native = require 'torch7rs.nn'

-- `THNN.NULL` stands for a missing tensor. The kernels take nil for that, so the field is nil.
local THNN = {}

--- What our layers call: Torch7's kernels, and some of their own, which scripts do not see.
THNN.kernels = setmetatable(native.internal, {__index = native.THNN})

function THNN.optionalTensor(tensor) return tensor and tensor:cdata() or THNN.NULL end

--- Gives the named tensor class its `THNN` field.
function THNN.attach(typeName) torch.getmetatable(typeName).THNN = native.THNN end

THNN.attach('torch.FloatTensor')
THNN.attach('torch.DoubleTensor')

return THNN
