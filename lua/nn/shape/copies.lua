--- Layers whose output is a copy of some view of the input. The gradient is copied back through the same view.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local refuse = require 'nn.support.refuse'
local reuse = require 'nn.support.reuse'
local setter = require 'nn.support.setter'

-- `row.view(self, x)` returns that view of `x`, and the output's sizes if they are not the view's.
-- With `row.casts` the output has the layer's type, and without it the input's.
local function copying(name, row)
   local function fit(buffer, input) return row.casts and buffer or reuse(buffer, input:type()) end

   function row.forward(self, input, output)
      local view, sizes = row.view(self, input)
      return fit(output, input):resize(sizes and torch.LongStorage(sizes) or view:size()):copy(view)
   end

   function row.backward(self, input, gradOutput, gradInput)
      gradInput = fit(gradInput, input):resize(input:size())
      if gradOutput:nElement() < input:nElement() then gradInput:zero() end
      row.view(self, gradInput):copy(gradOutput)
      return gradInput
   end

   return define(name, row)
end

-- Swaps each given pair of dimensions in turn.
local Transpose = copying('nn.Transpose', {
   init = function(self, ...) self.permutations = {...} end,
   view = function(self, x)
      local batchDims = x:dim() - (self.numInputDims or x:dim())
      for _, pair in ipairs(self.permutations) do x = x:transpose(batchDims + pair[1], batchDims + pair[2]) end
      return x
   end,
})

Transpose.setNumInputDims = setter('numInputDims')

-- From `[batch x] (planes * r * r) x height x width` to `[batch x] planes x (height * r) x (width * r)`.
copying('nn.PixelShuffle', {
   init = function(self, factor) self.upscaleFactor, self.upscaleFactorSquared = factor, factor * factor end,
   view = function(self, x)
      local sizes, rank, r = x:size():totable(), x:dim(), self.upscaleFactor
      if rank ~= 3 and rank ~= 4 or sizes[rank - 2] % (r * r) ~= 0 then
         refuse(self, 'expected a 3D or 4D input with a multiple of %d planes, got %s', r * r, x)
      end
      local planes, height, width = unpack(sizes, rank - 2)
      sizes[rank - 2], sizes[rank - 1], sizes[rank] = planes / (r * r), height * r, width * r
      return dims.reshaped(x, -1, r, r, height, width):permute(1, 4, 2, 5, 3), sizes
   end,
})

local function withBatch(shape) return shape:find('b') and shape or 'b' .. shape end

local function sortedAxes(shape)
   local axes = {shape:byte(1, -1)}
   table.sort(axes)
   return string.char(unpack(axes))
end

-- The view of a batch `x` that holds the elements of Convert's output, and that output's sizes.
local function converted(self, x)
   local from, to = self.inputShape, self.outputShape
   if self.transposition then
      local order = {}
      for axis in to:gmatch('.') do order[#order + 1] = from:find(axis, 1, true) end
      x = x:permute(unpack(order))
      return x, x:size():totable()
   end
   local count = x:size(self.inputBatchDim)
   if self.inputBatchDim > 1 then x = x:transpose(1, self.inputBatchDim) end
   if to == 'bf' and from ~= 'bt' or to == 'bt' and from == 'b' then return x, {count, x:nElement() / count} end
   if to == 'b' and #from == 2 and (from:find('t') or x:size(2) == 1) then return x:select(2, 1), {count} end
   refuse(self, 'cannot convert shape %s to %s', from, to)
end

-- Casts to the layer's type, and goes between layouts that name each dimension by a letter: b is the batch, f stands
-- for all features, t for targets. The layout b* is any.
copying('nn.Convert', {
   parent = 'nn.Container',
   casts = true,
   init = function(self, inputShape, outputShape)
      local from = withBatch(inputShape or 'b*')
      local to = withBatch(outputShape or from)
      if (from == 'b*') ~= (to == 'b*') then refuse(self, 'cannot convert shape %s to %s', from, to) end
      self.modules, self.inputShape, self.outputShape = {}, from, to
      self.inputBatchDim, self.outputBatchDim = from:find('b'), to:find('b')
      self.nInputDim, self.nOutputDim = from == 'b*' and -1 or #from, to == 'b*' and -1 or #to
      if #from == #to then self.transposition = sortedAxes(from) == sortedAxes(to) end
   end,
   view = function(self, x)
      if self.inputShape == 'b*' then return x end
      if x:dim() == self.nInputDim then return converted(self, x) end
      if x:dim() ~= self.nInputDim - 1 then refuse(self, 'expected shape %s, got %s', self.inputShape, x) end
      local view, sizes = converted(self, nn.utils.addSingletonDimension(x, self.inputBatchDim))
      if #sizes > 1 then table.remove(sizes, self.outputBatchDim) end
      return view, sizes
   end,
})
