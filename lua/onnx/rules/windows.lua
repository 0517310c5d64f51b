--- Rules for THNN's pooling, padding, upsampling and local response normalisation.
local graph = require 'onnx.graph'
local kernels = require('nn.THNN').kernels
local lists = require 'onnx.lists'
local ops = require 'onnx.ops'
local rules = require 'onnx.rules'

local kernel, op = rules.kernel, ops.op

-- Padding

--- Adds `before[i]` and `after[i]` around the last dimensions of a value of this rank. A negative width crops.
local function pad(x, rank, before, after, mode, fill)
   local zeros = lists.make(rank - #before, 0)
   local widths = lists.map(lists.join(zeros, before, zeros, after), function(width) return math.max(width, 0) end)
   if math.max(unpack(widths)) > 0 then x = op('Pad', {x, widths, fill}, {mode = mode}) end
   if math.min(unpack(lists.join(before, after))) >= 0 then return ops.value(x) end
   return op('Slice', {x, lists.map(before, function(width) return math.max(-width, 0) end),
      lists.map(after, function(width) return width < 0 and width or graph.TO_THE_END end),
      lists.make(#before, function(i) return #zeros + i - 1 end)})
end

-- The borders come in pairs, from the last dimension back.
local function padByPairs(x, borders, mode)
   local function side(first)
      return lists.make(#borders / 2, function(i) return borders[#borders - 2 * i + first] end)
   end
   return pad(x, x:dim(), side(1), side(2), mode)
end

kernel('SpatialReflectionPadding', function(a) return padByPairs(a.input, a.borders, 'reflect') end)
kernel('SpatialReplicationPadding VolumetricReplicationPadding', function(a)
   return padByPairs(a.input, a.borders, 'edge')
end)

kernel('SpatialZeroPadding', function(a) return padByPairs(a.input, {a.left, a.right, a.top, a.bottom}, 'constant') end)

-- Sliding windows

-- Runtimes disagree on the last window of `ceil_mode`, so it becomes more padding at the end: enough for a window to
-- hang over, and too little for one to start there.
local function endPadding(window, ceil)
   return lists.map(window.taps, function(taps, i)
      local width, span = window.pad[i], (taps - 1) * (window.dilation and window.dilation[i] or 1) + 1
      if not ceil then return width end
      if window.stride[i] > span and math.max(unpack(window.pad)) == 0 then
         ops.refuse('with a stride above its kernel size, its last window may lie outside the input')
      end
      return math.min(width + window.stride[i], span) - 1
   end)
end

-- The flags that follow `count` settings: `ceil_mode`, and `count_include_pad`. Each is a boolean or a number.
local function flagsOf(a, count)
   local ceil, countPad = a.settings[count + 1], a.settings[count + 2]
   return ceil ~= 0 and ceil, countPad ~= 0 and countPad
end

local function attributesOf(window, before, after)
   return {kernel_shape = window.taps, strides = window.stride, pads = before and lists.join(before, after)}
end

-- Spatial `indices` are positions in a plane, from 1. Volumetric ones have the tap along each axis in a byte.
local INDICES = {
   [2] = function(positions, x)
      return op('Add', {op('Mod', {positions, op('Mul', {ops.size(x, 3), ops.size(x, 4)})}), 1})
   end,
   [3] = function(positions, x, window)
      local taps = 0
      for axis = 3, 1, -1 do
         local size = ops.size(x, axis + 2)
         local tap = op('Mod', {op('Add', {op('Mod', {positions, size}), window.pad[axis]}), window.stride[axis]})
         taps, positions = op('Add', {op('Mul', {tap, 256 ^ (axis - 1)}), taps}), op('Div', {positions, size})
      end
      return lists.equal(window.taps, window.stride) and taps or graph.problem('its windows do not abut', 'int64')
   end,
}

for name, rank in pairs{SpatialMaxPooling = 2, VolumetricMaxPooling = 3} do
   kernel(name, function(a)
      local window = ops.settings(a.settings, rank, 'taps stride pad')
      local attributes = attributesOf(window, window.pad, endPadding(window, flagsOf(a, 3 * rank)))
      return ops.batched(a.input, rank + 2, function(x) return op('MaxPool', {x}, attributes) end),
         ops.batched(a.input, rank + 2, function(x)
            return INDICES[rank](select(2, op('MaxPool', {x}, attributes, 2)), x, window)
         end)
   end, 'output indices')
end

for name, rank in pairs{SpatialDilatedMaxPooling = 2, VolumetricDilatedMaxPooling = 3} do
   kernel(name, function(a)
      local window = ops.settings(a.settings, rank, 'taps stride pad dilation')
      local attributes = attributesOf(window)
      attributes.dilations = window.dilation
      return ops.batched(a.input, rank + 2, function(x)
         local padded = pad(x, rank + 2, window.pad, endPadding(window, flagsOf(a, 4 * rank)), 'constant', -math.huge)
         return op('MaxPool', {padded}, attributes)
      end)
   end, 'output indices')
end

kernel('TemporalMaxPooling', function(a)
   local attributes = attributesOf(ops.settings(a.settings, 1, 'taps stride'))
   return ops.overFrames(a.input, function(x) return op('MaxPool', {x}, attributes) end)
end, 'output indices')

-- A window that hangs over counts the layer's own padding at most.
for name, rank in pairs{SpatialAveragePooling = 2, VolumetricAveragePooling = 3} do
   kernel(name, function(a)
      local window = ops.settings(a.settings, rank, 'taps stride pad')
      local ceil, countPad = flagsOf(a, 3 * rank)
      local before, after = window.pad, endPadding(window, ceil)
      return ops.batched(a.input, rank + 2, function(x)
         if countPad and ceil then
            x, before = pad(x, rank + 2, before, before, 'constant'), lists.make(rank, 0)
            after = lists.map(after, function(width, i) return width - window.pad[i] end)
         end
         local attributes = attributesOf(window, before, after)
         attributes.count_include_pad = countPad and not ceil and 1 or 0
         return op('AveragePool', {x}, attributes)
      end)
   end)
end

local function subsample(a, x, rank)
   local window = ops.settings(a.settings, rank, 'taps stride')
   local scales = op('Mul', {ops.column(a.weight, rank), lists.product(window.taps)})
   local y = op('Mul', {op('AveragePool', {x}, attributesOf(window)), scales})
   return a.bias and op('Add', {y, ops.column(a.bias, rank)}) or y
end

kernel('TemporalSubSampling', function(a) return ops.overFrames(a.input, function(x) return subsample(a, x, 1) end) end)
kernel('SpatialSubSampling', function(a) return ops.batched(a.input, 4, function(x) return subsample(a, x, 2) end) end)

-- The mean over windows along `dim` of a value of the shape of `like`, with zeros around that dimension.
local function meanAlong(x, like, dim, taps, stride, before, after)
   local shape = like:size():totable()
   local outer, inner = lists.product{unpack(shape, 1, dim - 1)}, lists.product{unpack(shape, dim + 1)}
   local means = op('AveragePool', {ops.reshape(x, outer, 1, shape[dim], inner)},
      {kernel_shape = {taps, 1}, strides = {stride, 1}, pads = {before, 0, after, 0}, count_include_pad = 1})
   return ops.reshape(means, lists.with(shape, dim, math.floor((shape[dim] + before + after - taps) / stride) + 1))
end

kernel('FeatureLPPooling', function(a)
   local means = meanAlong(op('Pow', {a.input, a.power}), a.input, a.batched and 2 or 1, a.width, a.stride, 0, 0)
   return op('Pow', {op('Mul', {means, a.width}), 1 / a.power})
end)

-- ONNX Runtime's LRN takes only odd sizes.
kernel('SpatialCrossMapLRN', function(a)
   local x = a.input
   if a.size % 2 == 1 and a.alpha > 0 and a.beta > 0 then
      local attributes = {size = a.size, alpha = a.alpha, beta = a.beta, bias = a.k}
      return ops.batched(x, 4, function(batch) return op('LRN', {batch}, attributes) end)
   end
   local before = math.floor((a.size - 1) / 2)
   local means = meanAlong(op('Mul', {x, x}), x, x:dim() - 2, a.size, 1, before, a.size - 1 - before)
   return op('Mul', {x, op('Pow', {op('Add', {op('Mul', {means, a.alpha}), a.k}), -a.beta})})
end, 'output scale')

-- Adaptive windows

local function range(count)
   return op('Range', {graph.scalar(0, 'int64'), op('Squeeze', {count}), graph.scalar(1, 'int64')})
end

local function ceilDiv(x, divisor) return op('Div', {op('Add', {x, divisor - 1}), divisor}) end

-- `pool(x, axis, length, starts, ends)` along the height and then the width. The bounds are columns, which the graph
-- computes from the size that it is given.
local function adaptive(a, global, pool)
   return ops.batched(a.input, 4, function(x)
      if a.height == 1 and a.width == 1 then return op(global, {x}) end
      for i, count in ipairs{a.height, a.width} do
         local length, numbers = ops.size(x, i + 2), torch.range(torch.LongTensor(), 0, count - 1):view(count, 1)
         local starts, ends = op('Mul', {numbers, length}), op('Mul', {numbers + 1, length})
         x = pool(x, i + 1, length, op('Div', {starts, count}), ceilDiv(ends, count), count)
      end
      return x
   end)
end

-- Each window is gathered at the greatest length, by repeating its last element. Returns that, and which are its own.
local function gatherWindows(x, axis, length, starts, ends, count)
   local positions = op('Add', {starts, range(op('Add', {ceilDiv(length, count), 1}))})
   return op('Gather', {x, op('Min', {positions, op('Sub', {ends, 1})})}, {axis = axis}), op('Less', {positions, ends})
end

kernel('SpatialAdaptiveMaxPooling', function(a)
   return adaptive(a, 'GlobalMaxPool', function(x, axis, ...)
      return op('ReduceMax', {(gatherWindows(x, axis, ...))}, {axes = {axis + 1}, keepdims = 0})
   end)
end, 'output indices')

kernel('SpatialAdaptiveAveragePooling', function(a)
   return adaptive(a, 'GlobalAveragePool', function(x, axis, length, starts, ends, count)
      local windows, isOwn = gatherWindows(x, axis, length, starts, ends, count)
      local lengths = ops.cast(op('Sub', {ends, starts}), 'float')
      if axis == 2 then isOwn, lengths = op('Unsqueeze', {isOwn, {2}}), op('Unsqueeze', {lengths, {2}}) end
      return op('ReduceSum', {op('Div', {op('Where', {isOwn, windows, 0}), lengths}), {axis + 1}}, {keepdims = 0})
   end)
end)

-- Windows at given positions

-- A tensor as planes x elements, given the rank of a plane; and the sizes before those.
local function byPlane(x, rank, value)
   local shape = x:size():totable()
   local leading = {unpack(shape, 1, #shape - rank)}
   return ops.reshape(value or x, lists.product(leading), lists.product{unpack(shape, #shape - rank + 1)}), leading
end

local function unpool(a, positions, plane)
   local pooled, leading = byPlane(a.input, #plane)
   local zeros = graph.expand(graph.scalar(0, 'float'), lists.join(leading, plane))
   local rows = op('Flatten', {zeros}, {axis = #leading})
   local whole = op('ScatterElements', {rows, byPlane(a.input, #plane, positions), pooled}, {axis = 1})
   return op('Reshape', {whole, op('Shape', {zeros})})
end

kernel('SpatialMaxUnpooling', function(a)
   return unpool(a, ops.indices(a.indices), ops.settings(a.settings, 2, 'size').size)
end)

kernel('VolumetricMaxUnpooling', function(a)
   local window, positions = ops.settings(a.settings, 3, 'size stride pad'), 0
   for axis = 1, 3 do
      local numbers = range(ops.size(a.input, a.input:dim() - 3 + axis))
      local corners = op('Sub', {op('Mul', {numbers, window.stride[axis]}), window.pad[axis]})
      corners = op('Reshape', {corners, lists.with({1, 1, 1}, axis, -1)})
      local coordinates = op('Add', {corners, op('Mod', {op('Div', {a.indices, 256 ^ (axis - 1)}), 256})})
      positions = axis == 1 and coordinates or op('Add', {op('Mul', {positions, window.size[axis]}), coordinates})
   end
   return unpool(a, positions, window.size)
end)

-- The corners of the windows are where the kernel finds the maxima of a plane that falls from its start.
for name, rank in pairs{SpatialFractionalMaxPooling = 2, VolumetricFractionalMaxPooling = 3} do
   kernel(name, function(a)
      if ops.value(a.samples).varies then
         ops.refuse('it draws new regions in this pass: call fixPoolingRegions and then forward before the export')
      end
      local plane = {unpack(a.input:size():totable(), a.input:dim() - rank + 1)}
      local slope = a.input.new():range(-1, -lists.product(plane), -1):view(1, -1)
      slope = slope:expand(math.floor(a.input:nElement() / slope:size(2)), slope:size(2)):contiguous():viewAs(a.input)
      local corners = a.indices.new()
      kernels[name .. '_updateOutput'](slope, slope.new(), unpack(lists.join(a.settings, {corners, a.samples})))

      local planes, offsets = byPlane(a.input, rank), {-1}
      for dim = 1, rank do
         local step, taps = lists.product{unpack(plane, dim + 1)}, a.settings[2 * rank + 1 - dim]
         offsets = lists.join(unpack(lists.make(taps, function(tap)
            return lists.map(offsets, function(offset) return offset + (tap - 1) * step end)
         end)))
      end
      local output = op('Max', lists.map(offsets, function(offset)
         return op('GatherElements', {planes, op('Add', {byPlane(corners, rank), offset})}, {axis = 1})
      end))
      return ops.reshape(output, corners:size():totable())
   end, 'output indices')
end

-- Upsampling

for name, rank in pairs{SpatialUpSamplingNearest = 2, VolumetricUpSamplingNearest = 3} do
   kernel(name, function(a)
      local scales = torch.FloatTensor(lists.join({1, 1}, lists.make(rank, a.factor)))
      return ops.batched(a.input, rank + 2, function(x)
         return op('Resize', {x, false, scales},
            {mode = 'nearest', coordinate_transformation_mode = 'asymmetric', nearest_mode = 'floor'})
      end)
   end)
end

kernel('SpatialUpSamplingBilinear VolumetricUpSamplingTrilinear', function(a)
   return ops.batched(a.input, #a.sizes + 2, function(x)
      local sizes = op('Concat', {op('Shape', {x}, {['end'] = 2}), a.sizes}, {axis = 0})
      return op('Resize', {x, false, false, sizes}, {mode = 'linear', coordinate_transformation_mode = 'align_corners'})
   end)
end)

kernel('SpatialGridSamplerBilinear', function(a) return op('GridSample', {a.input, a.grid}, {align_corners = 1}) end)
