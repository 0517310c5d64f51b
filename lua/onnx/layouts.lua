--- Where a view lies in its storage, and how two views lie to each other.
-- A layout is `{offset, sizes, strides}`, with the offset from 0. To compare two, the storage is taken as an array, the
-- grid, whose axes have the strides of both. Each view is then a box in it.
local lists = require 'onnx.lists'

local layouts = {}

function layouts.new(offset, sizes, strides)
   local last = offset
   for dim, size in ipairs(sizes) do last = last + (size - 1) * strides[dim] end
   return {offset = offset, last = last, sizes = sizes, strides = strides}
end

function layouts.of(x) return layouts.new(x:storageOffset() - 1, x:size():totable(), x:stride():totable()) end

--- Whether the stretches from the first element to the last meet.
function layouts.overlap(a, b) return a.offset <= b.last and b.offset <= a.last end

-- The same elements in the same order, in the fewest dimensions.
local function coalesced(layout)
   local sizes, strides = {}, {}
   for dim, size in ipairs(layout.sizes) do
      local stride = layout.strides[dim]
      if size > 1 and strides[#strides] == size * stride then
         sizes[#sizes], strides[#strides] = sizes[#sizes] * size, stride
      elseif size > 1 then
         sizes[#sizes + 1], strides[#strides + 1] = size, stride
      end
   end
   return layouts.new(layout.offset, sizes, strides)
end

function layouts.isContiguous(layout)
   local strides = coalesced(layout).strides
   return #strides == 0 or #strides == 1 and strides[1] == 1
end

--- Whether `a` is contiguous, and has every element of `b`.
function layouts.covers(a, b) return a.offset <= b.offset and b.last <= a.last and layouts.isContiguous(a) end

local function dimensionsOf(layout)
   local dimensions = lists.map(layout.sizes, function(size, dim) return size .. ' ' .. layout.strides[dim] end)
   table.sort(dimensions)
   return dimensions
end

--- Whether two views are contiguous, and have the same elements. A transposition that moves only a size of 1 does not
-- count, since it would not at any other size.
function layouts.isReshaped(a, b)
   return layouts.covers(a, b) and layouts.covers(b, a)
      and (lists.equal(a.sizes, b.sizes) or not lists.equal(dimensionsOf(a), dimensionsOf(b)))
end

-- The strides of the grid, largest first; nil unless each divides the one before. A stride comes as often as either
-- view has it, so that a size of 1 gives the same axes as any other.
local function gridOf(a, b)
   local grid, spare = lists.join(a.strides), {}
   for _, stride in ipairs(grid) do spare[stride] = (spare[stride] or 0) + 1 end
   for _, stride in ipairs(b.strides) do
      if (spare[stride] or 0) > 0 then spare[stride] = spare[stride] - 1 else grid[#grid + 1] = stride end
   end
   table.sort(grid, function(first, second) return first > second end)
   if grid[#grid] ~= 1 then grid[#grid + 1] = 1 end
   if grid[#grid - 1] == 0 then return nil end
   return lists.all(grid, function(stride, axis) return axis == 1 or grid[axis - 1] % stride == 0 end) and grid or nil
end

-- `{starts, sizes, order}`, where `order` lists the axes as the view runs through them; nil if the view is no box.
local function boxOf(layout, grid)
   local box, rest, axesOf, isTaken = {starts = {}, sizes = lists.make(#grid, 1)}, layout.offset, {}, {}
   for axis, stride in ipairs(grid) do box.starts[axis], rest = math.floor(rest / stride), rest % stride end

   -- A dimension that is longer than its axis goes on along the axes outside that.
   local function place(dim)
      local axis, size = 1, layout.sizes[dim]
      while grid[axis] and (grid[axis] ~= layout.strides[dim] or isTaken[axis]) do axis = axis + 1 end
      axesOf[dim] = {}
      while size and grid[axis] and not isTaken[axis] do
         local extent = axis > 1 and math.floor(grid[axis - 1] / grid[axis]) or math.huge
         table.insert(axesOf[dim], 1, axis)
         isTaken[axis], box.sizes[axis] = true, math.min(size, extent)
         if box.starts[axis] + size <= extent then return true end
         axis, size = axis - 1, box.starts[axis] == 0 and size % extent == 0 and math.floor(size / extent)
      end
   end
   for dim, size in ipairs(layout.sizes) do
      if size > 1 and not place(dim) then return nil end
   end
   for dim, size in ipairs(layout.sizes) do
      if size == 1 then place(dim) end
   end

   local taken = lists.join(unpack(axesOf))
   box.order = lists.make(#grid, function(axis) return isTaken[axis] and table.remove(taken, 1) or axis end)
   return box
end

local function relate(a, b)
   local grid = gridOf(a, b)
   local first, second = grid and boxOf(a, grid), grid and boxOf(b, grid)
   if first and second then return grid, first, second end
end

--- The grid of two views and their boxes in it, or nothing if there is none. It keeps their dimensions if it can.
function layouts.relate(a, b)
   local grid, first, second = relate(a, b)
   if grid then return grid, first, second end
   return relate(coalesced(a), coalesced(b))
end

function layouts.ofBox(grid, starts, sizes)
   local offset = 0
   for axis, stride in ipairs(grid) do offset = offset + starts[axis] * stride end
   return layouts.new(offset, sizes, grid)
end

return layouts
