--- Packs tensors into one storage, for `getParameters`.
-- Tensors that overlap keep overlapping, so tied weights count once. Memory that lies between tensors is left out.
local packing = {}

local LARGE = 2 ^ 22 -- elements

-- The stretch of its storage that each tensor covers, ordered by storage (as first met) and then by position.
local function spansOf(tensors)
   local spans, ranks = {}, {}
   for index, tensor in ipairs(tensors) do
      if tensor:type() ~= tensors[1]:type() then
         error(('expected parameters of one type, got %s and %s'):format(tensors[1]:type(), tensor:type()), 0)
      end
      if tensor:dim() > 0 then
         local address, first, length = torch.pointer(tensor:storage()), tensor:storageOffset(), 1
         for dim = 1, tensor:dim() do length = length + (tensor:size(dim) - 1) * tensor:stride(dim) end
         ranks[address] = ranks[address] or index
         spans[#spans + 1] = {index = index, rank = ranks[address], first = first, last = first + length - 1}
      end
   end
   table.sort(spans, function(a, b) return a.rank < b.rank or (a.rank == b.rank and a.first < b.first) end)
   return spans
end

--- Decides where each tensor will start, and moves nothing: `{tensors, offsets, size}`.
function packing.plan(tensors)
   local offsets, size = {}, 0
   local rank, shift -- the storage being packed, and how far its current run of overlapping spans moves
   for _, span in ipairs(spansOf(tensors)) do
      if span.rank ~= rank or span.first + shift > size then rank, shift = span.rank, size + 1 - span.first end
      offsets[span.index] = span.first + shift
      size = math.max(size, span.last + shift)
   end
   return {tensors = tensors, offsets = offsets, size = size}
end

--- Carries out a plan: points the tensor objects at a new storage, and returns all of it as a vector.
function packing.apply(plan)
   if plan.size == 0 then return torch.Tensor() end
   local flat = plan.tensors[1].new(plan.size):zero()
   for index, offset in pairs(plan.offsets) do
      local tensor = plan.tensors[index]
      tensor:set(flat.new(flat:storage(), offset, tensor:size(), tensor:stride()):copy(tensor))
   end
   -- Lua's objects for the old storages would keep a second copy of the model through the first steps.
   if plan.size >= LARGE then collectgarbage() end
   return flat
end

return packing
