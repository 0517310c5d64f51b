--- What the storages hold during a trace, as values of the graph.
-- Layers write through views of their buffers and read through other views, while ONNX's values never change. So each
-- storage has the list of its writes, and a read is put together from those by their strides alone. That needs no rule
-- for narrow, view, transpose or set. Memory that no traced op wrote is a constant.
local graph = require 'onnx.graph'
local identity = require('torch.c').identity
local layouts = require 'onnx.layouts'
local lists = require 'onnx.lists'
local types = require 'onnx.types'

local memory = {}

local STALE = 'it keeps state from one forward pass to the next'
local UNSEEN = 'C code or a pointer changes one of its tensors'

-- By the address of a storage: `{storage, writes, reads}`. Holding the storage keeps its address from being reused.
-- A write is a layout with a `value` or a `problem`, or with neither if it wrote constants.
-- `reads` has the value of each tensor that was read since the last write.
local records = {}
local takesChecksums = false

-- By tensor, the frame that first gave it as an output that is constant.
local origins = {}

--- Starts a trace. With `remembers`, it is a problem to read what the trace before computed.
function memory.begin(remembers, checksums)
   records, origins, takesChecksums = remembers and records or {}, {}, checksums
   for _, record in pairs(records) do
      record.reads, record.checksum = {}, nil
      for _, write in ipairs(record.writes) do
         if write.value then write.value, write.problem = nil, STALE end
      end
   end
end

local function recordOf(x)
   local storage = torch.isStorage(x) and x or x:storage()
   return storage and records[identity(storage)]
end

--- Whether a traced op has written anywhere in a storage, or in that of a tensor.
function memory.isKnown(x) return recordOf(x) ~= nil end

local function checksum(x)
   local doubles = torch.DoubleTensor():resize(x:size()):copy(x)
   return {sum = doubles:sum(), norm = doubles:norm(1), tensor = x.new(x)}
end

-- C code and pointers can write where no tracer sees it. The last write to a storage shows that.
local function isIntact(record)
   local before = record.checksum
   local now = before and checksum(before.tensor)
   return not (now and math.abs(now.sum - before.sum) + math.abs(now.norm - before.norm) > 1e-9 * before.norm)
end

local function inverse(order)
   local positions = {}
   for position, axis in ipairs(order) do positions[axis] = position end
   return positions
end

local function toGrid(value, box)
   local sizes = lists.map(box.order, function(axis) return box.sizes[axis] end)
   return graph.transpose(graph.reshape(value, sizes), inverse(box.order))
end

local function fromGrid(value, box, view) return graph.reshape(graph.transpose(value, box.order), view.sizes) end

-- The position of each element of a view, counted from `origin`.
local function positions(view, origin)
   local function scalar(number) return graph.scalar(number, 'int64') end
   local total = scalar(view.offset - origin)
   for dim, size in ipairs(view.sizes) do
      local steps = graph.node('Range', {scalar(0), scalar(size), scalar(1)}, nil, 'int64')
      steps = graph.node('Mul', {steps, scalar(view.strides[dim])}, nil, 'int64')
      steps = graph.reshape(steps, lists.with(lists.make(#view.sizes, 1), dim, size))
      total = graph.node('Add', {total, steps}, nil, 'int64')
   end
   return total
end

local function viewOf(x, view)
   return x.new(x:storage(), view.offset + 1, torch.LongStorage(view.sizes), torch.LongStorage(view.strides))
end

local function constant(x, view) return graph.constant(viewOf(x, view)) end

-- A copy of the storage of `x`, with zeros in place of all but its constants.
local function constantsOf(x, writes)
   local copy = x.new(x:storage()):clone()
   for _, write in ipairs(writes) do
      local part = viewOf(copy, write)
      if write.value or write.problem then part:zero() else part:copy(viewOf(x, write)) end
   end
   return copy
end

-- Any view, such as the overlapping windows of unfold, from the value of a contiguous one that covers it.
local function gathered(value, whole, view)
   local elements = graph.reshape(value, {lists.product(whole.sizes)})
   return graph.node('Gather', {elements, positions(view, whole.offset)}, nil, value.type, view.sizes)
end

local assemble

-- For a write and a view that cut across each other: the stretch of both as it was, with the write scattered into it.
local function scattered(x, view, writes, turn)
   local write, first = writes[turn], math.min(view.offset, writes[turn].offset)
   local whole = layouts.new(first, {math.max(view.last, write.last) + 1 - first}, {1})
   x = constantsOf(x, writes)
   local function flat(value) return graph.reshape(value, {lists.product(write.sizes)}) end
   local operands = {assemble(x, whole, writes, turn - 1), flat(positions(write, first)),
      flat(write.value or constant(x, write))}
   return gathered(graph.node('ScatterElements', operands, nil, types.of(x), whole.sizes), whole, view)
end

-- Cuts the box where that of write `turn` starts and ends along `axis`, and joins the parts.
local function joinParts(x, writes, turn, grid, box, written, axis)
   local first, last = box.starts[axis], box.starts[axis] + box.sizes[axis]
   local cuts = {first, math.max(first, written.starts[axis]),
      math.min(last, written.starts[axis] + written.sizes[axis]), last}
   local parts = {}
   for i = 1, 3 do
      if cuts[i] < cuts[i + 1] then
         local view = layouts.ofBox(grid, lists.with(box.starts, axis, cuts[i]),
            lists.with(box.sizes, axis, cuts[i + 1] - cuts[i]))
         parts[#parts + 1] = assemble(x, view, writes, i == 2 and turn or turn - 1)
      end
   end
   return graph.node('Concat', parts, {axis = axis - 1}, types.of(x), box.sizes)
end

-- The value of a view that write `turn` may have reached, or nil if it did not.
local function fromWrite(x, view, writes, turn)
   local write = writes[turn]
   local function within(take)
      if write.problem then return graph.problem(write.problem, types.of(x), view.sizes) end
      return write.value and take(write.value) or constant(x, view)
   end
   if layouts.isReshaped(view, write) then
      return within(function(value) return graph.reshape(value, view.sizes) end)
   end

   local grid, box, written = layouts.relate(view, write)
   if not grid then
      if not (write.problem or layouts.covers(write, view)) then return scattered(x, view, writes, turn) end
      return within(function(value) return gathered(value, write, view) end)
   end

   local starts, jutting = lists.map(box.starts, function(start, axis) return start - written.starts[axis] end), nil
   for axis = #grid, 1, -1 do
      if starts[axis] >= written.sizes[axis] or starts[axis] + box.sizes[axis] <= 0 then return nil end
      if starts[axis] < 0 or starts[axis] + box.sizes[axis] > written.sizes[axis] then jutting = axis end
   end
   if jutting then
      local joined = joinParts(x, writes, turn, grid, box, written, jutting)
      return joined.varies and fromGrid(joined, box, view) or constant(x, view)
   end
   return within(function(value) return fromGrid(graph.slice(toGrid(value, written), starts, box.sizes), box, view) end)
end

-- The value of a view of the storage of `x`, given the first `count` writes.
function assemble(x, view, writes, count)
   for turn = count, 1, -1 do
      local value = layouts.overlap(view, writes[turn]) and fromWrite(x, view, writes, turn)
      if value then return value end
   end
   return constant(x, view)
end

local function remember(record, x, view, value)
   record.reads[identity(x)] = {tensor = x, view = view, value = value}
   return value
end

-- A view with size 1 in place of each expanded dimension, and whether it had any.
local function unexpanded(view)
   local sizes, strides = lists.join(view.sizes), lists.join(view.strides)
   for dim = #sizes, 1, -1 do
      if strides[dim] == 0 then sizes[dim], strides[dim] = 1, (sizes[dim + 1] or 1) * (strides[dim + 1] or 1) end
   end
   return layouts.new(view.offset, sizes, strides), not lists.equal(sizes, view.sizes)
end

--- The value of a tensor.
function memory.read(x)
   if x:dim() == 0 then return graph.problem('it uses an empty tensor', types.of(x)) end
   local record = recordOf(x)
   if record and not isIntact(record) then
      record.writes[#record.writes].problem, record.reads, record.checksum = UNSEEN, {}, nil
   end
   local view, known = record and layouts.of(x), record and record.reads[identity(x)]
   if known and lists.equal(known.view, view) then return known.value end
   local value = record and assemble(x, (unexpanded(view)), record.writes, #record.writes)
   if value and value.varies then return remember(record, x, view, graph.expand(value, view.sizes)) end
   value = graph.constant(x)
   value.origin = origins[x]
   return value
end

--- Notes that `x` is the output of the running layer, which thus gets the nodes that join it, or the blame for it.
function memory.settle(x)
   if not (recordOf(x) and memory.read(x).varies) then origins[x] = origins[x] or graph.frame end
end

--- Notes that `x` now holds `value`, or without one constants. A string is a problem for whoever reads `x`.
function memory.write(x, value)
   local record = recordOf(x)
   if x:dim() == 0 or not (value or record) then return end
   if not record then
      record = {storage = x:storage(), writes = {}}
      records[identity(record.storage)] = record
   end
   local write, isExpanded = unexpanded(layouts.of(x))
   local kept = {}
   for _, earlier in ipairs(record.writes) do
      if not layouts.covers(write, earlier) then kept[#kept + 1] = earlier end
   end
   kept[#kept + 1] = write
   record.writes, record.reads, record.checksum = kept, {}, takesChecksums and checksum(x)

   if type(value) == 'string' or value and isExpanded then
      write.problem = isExpanded and 'it writes to an expanded tensor' or value
   elseif value and value.varies then
      if value.shape and not value.ragged then value = graph.reshape(value, write.sizes) end
      value.shape = write.sizes
      write.value = remember(record, x, layouts.of(x), graph.cast(value, types.of(x)))
   end
end

return memory
