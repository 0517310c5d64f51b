--- Random tensors in awkward layouts, and a view of their elements that shares no code with the ops under test.
local naive = {}

--- A whole number from `low` to `high`, from torch's generator, which the runner seeds for each test.
function naive.between(low, high) return low + torch.random() % (high - low + 1) end
local between = naive.between

function naive.count(sizes)
   local count = 1
   for _, size in ipairs(sizes) do count = count * size end
   return count
end

--- Calls `each` with the coordinates, from 1, and the number of every position, in row-major order.
function naive.positions(sizes, each)
   local at = {}
   for dim = 1, #sizes do at[dim] = 1 end
   for number = 1, naive.count(sizes) do
      each(at, number)
      for dim = #sizes, 1, -1 do
         at[dim] = at[dim] % sizes[dim] + 1
         if at[dim] > 1 then break end
      end
   end
end

--- The number, from 1, of a position in row-major order; along `dim` it is at `instead`, if that is given.
function naive.number(sizes, at, dim, instead)
   local number = 0
   for d, size in ipairs(sizes) do number = number * size + (d == dim and instead or at[d]) - 1 end
   return number + 1
end

--- Where each element lies in the storage.
function naive.offsets(x)
   local offsets, strides, first = {}, x:stride():totable(), x:storageOffset()
   naive.positions(x:size():totable(), function(at, number)
      offsets[number] = first
      for dim, stride in ipairs(strides) do offsets[number] = offsets[number] + (at[dim] - 1) * stride end
   end)
   return offsets
end

--- The elements as a flat list.
function naive.list(x)
   if x:dim() == 0 then return {} end
   local list, stored = naive.offsets(x), x:storage():totable()
   for number, offset in ipairs(list) do list[number] = stored[offset] end
   return list
end

--- A tensor of whole numbers from `low` to `high`, with its dimensions in any order in memory, perhaps with gaps
-- between its elements or over part of another storage, and, if it `mayRepeat`, perhaps expanded.
function naive.tensor(class, sizes, low, high, mayRepeat)
   local order, strides, extent, isPlain = {}, {}, 1, between(1, 4) == 1
   for dim = 1, #sizes do table.insert(order, isPlain and 1 or between(1, dim), dim) end
   for _, dim in ipairs(order) do
      if mayRepeat and not isPlain and between(1, 4) == 1 then
         strides[dim] = 0
      else
         strides[dim] = (isPlain or between(1, 3) > 1) and extent or extent + between(1, 2)
         extent = strides[dim] * sizes[dim]
      end
   end
   local values, skipped = {}, between(0, 3)
   for i = 1, skipped + extent + 2 do values[i] = between(low, high) end
   local storage = torch[class](values):storage()
   if between(1, 4) == 1 then storage = storage.new(storage, 2) end
   return torch[class](storage, skipped + 1, torch.LongStorage(sizes), torch.LongStorage(strides))
end

return naive
