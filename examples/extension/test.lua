--- Checks the installed layer against tensor ops.
local Swish = require 'swish'

local function check(kind)
   local layer, x, dy = Swish(1.5):type(kind), torch.randn(7, 300):type(kind):t(), torch.randn(300, 7):type(kind)
   local gate = torch.sigmoid(x * 1.5)
   local slope = torch.cmul(x * 1.5, 1 - gate):add(1):cmul(gate)
   assert((layer:forward(x) - torch.cmul(x, gate)):abs():max() < 1e-5, 'wrong output')
   assert((layer:backward(x, dy) - slope:cmul(dy)):abs():max() < 1e-5, 'wrong gradient')

   local finished, problem = pcall(layer.backward, layer, x, dy[1])
   assert(not finished and problem:find('size mismatch'), 'a wrong size was let through')
   print(kind .. ': ok')
end

check('torch.FloatTensor')
check('torch.DoubleTensor')
if pcall(require, 'cunn') and not cutorch.isStandIn() then check('torch.CudaTensor') end
