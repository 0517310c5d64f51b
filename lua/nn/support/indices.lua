--- Index tensors, which must be of type Long and on the side of the data. Casting a layer leaves them neither.
local indices = {}

local function typeFor(data) return data:type():find('Cuda') and 'torch.CudaLongTensor' or 'torch.LongTensor' end

--- `positions` in a form that can index `data`.
function indices.into(data, positions) return positions:type(typeFor(data)) end

--- A tensor to receive positions in `data`: `buffer`, if that is fit for it.
function indices.buffer(data, buffer)
   return torch.type(buffer) == typeFor(data) and buffer or torch.getmetatable(typeFor(data)).new()
end

return indices
