--- Native tensor methods, which take tensors of any type. Looking one up on a tensor is a native call of its own, so
-- the layers that run most often call `Tensor.dim(x)` in place of `x:dim()`.
local Tensor, class = {}, torch.getmetatable('torch.DoubleTensor')

for name in ('add dim nElement resizeAs set size'):gmatch('%S+') do Tensor[name] = class[name] end

return Tensor
