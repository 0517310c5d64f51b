--- Methods that the Cuda tensor classes have, and their host twins do not.

for _, class in ipairs{torch.CudaTensor, torch.CudaDoubleTensor} do
   for name in ('eig gels gesv inverse potrf potri potrs qr svd symeig'):gmatch('%S+') do class[name] = torch[name] end
end

-- Takes what `sum` takes. Along a dimension, the fraction is cut off.
local function mean(...)
   local result = torch.sum(...)
   if type(result) == 'number' then return result / (...):nElement() end
   local x, dim = select(-2, ...)
   return result:copy(x:cudaLong():sum(dim):div(x:size(dim)))
end

for element in ('Byte Char Short Int Long'):gmatch('%S+') do torch['Cuda' .. element .. 'Tensor'].mean = mean end
