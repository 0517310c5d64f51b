--- The largest value, or the mean, of each window that slides over `[batch x] planes x [time x] height x width`.
-- TemporalMaxPooling slides over the frames of `[batch x] frames x features`.
-- Constructors take the kernel size, the stride, the padding and the dilation, each for every dimension.
local Tensor = require 'nn.support.Tensor'
local axes = require 'nn.support.axes'
local define = require 'nn.support.define'
local indices = require 'nn.support.indices'
local kernels = require('nn.THNN').kernels
local setter = require 'nn.support.setter'

-- For arguments that are left out, and fields that old files lack. A missing stride is the kernel size.
local DEFAULTS = {
   padT = 0, padW = 0, padH = 0, dilationT = 1, dilationW = 1, dilationH = 1,
   ceil_mode = false, count_include_pad = true,
}

local function store(self, fields, ...)
   for i, field in ipairs(fields) do
      self[field] = select(i, ...) or DEFAULTS[field] or self[field:gsub('^d', 'k')]
   end
   axes.values(self, fields)
end

local function with(fields, ...)
   fields = {unpack(fields)}
   for _, field in ipairs{...} do fields[#fields + 1] = field end
   return fields
end

local function addSwitches(class, field, on, off) class[on], class[off] = setter(field, true), setter(field, false) end

local function describer(rank, dilated)
   return function(self)
      local parts = {axes.show(self, axes.fields(rank, 'k'), 'x'), axes.show(self, axes.fields(rank, 'd'), ',')}
      local pads = {axes.values(self, axes.fields(rank, 'pad'), DEFAULTS)}
      if math.max(unpack(pads)) > 0 then parts[3] = table.concat(pads, ',') end
      if dilated then parts[#parts + 1] = axes.show(self, axes.fields(rank, 'dilation'), ',') end
      return ('%s(%s)'):format(torch.type(self), table.concat(parts, ', '))
   end
end

-- Where a layer notes the size of its input for unpooling, from the last dimension back.
local INPUT_SIZES = {{}, {'iwidth', 'iheight'}, {'iwidth', 'iheight', 'itime'}}

local function defineMax(name, rank, fields, parent)
   local forward, backward, settings = name .. '_updateOutput', name .. '_updateGradInput', with(fields, 'ceil_mode')
   return define('nn.' .. name, {
      parent = parent,
      hasEmpty = true,
      scratch = {'indices'},
      init = function(self, ...)
         store(self, fields, ...)
         if rank > 1 then self.ceil_mode, self.indices = false, torch.LongTensor() end
      end,
      forward = function(self, input, output)
         self.indices = indices.buffer(input, self.indices)
         kernels[forward](input, output, self.indices, axes.values(self, settings, DEFAULTS))
         local beyond = Tensor.dim(input) + 1
         for i, field in ipairs(INPUT_SIZES[rank]) do self[field] = Tensor.size(input, beyond - i) end
         return output
      end,
      backward = function(self, input, gradOutput, gradInput)
         kernels[backward](input, gradOutput, gradInput, indices.recall(self, input),
                           axes.values(self, settings, DEFAULTS))
         return gradInput
      end,
   })
end

defineMax('TemporalMaxPooling', 1, axes.fields(1, 'k', 'd'))

for rank, family in pairs{[2] = 'Spatial', [3] = 'Volumetric'} do
   local name = family .. 'MaxPooling'
   local plain = defineMax(name, rank, axes.fields(rank, 'k', 'd', 'pad'))
   local dilated = defineMax(family .. 'DilatedMaxPooling', rank, axes.fields(rank, 'k', 'd', 'pad', 'dilation'),
                             'nn.' .. name)
   plain.__tostring__, dilated.__tostring__ = describer(rank), describer(rank, true)
   addSwitches(plain, 'ceil_mode', 'ceil', 'floor')
end

-- Torch7 resets the `ceil_mode` of a file with a lower version.
nn.VolumetricMaxPooling.__version = 2

-- `rescale(self, result)` may change a result in place.
local function defineAverage(name, rank, init, rescale)
   local forward, backward = name .. '_updateOutput', name .. '_updateGradInput'
   local settings = with(axes.fields(rank, 'k', 'd', 'pad'), 'ceil_mode', 'count_include_pad')
   local class = define('nn.' .. name, {
      init = init,
      hasEmpty = rank == 3,
      forward = function(self, input, output)
         kernels[forward](input, output, axes.values(self, settings, DEFAULTS))
         return rescale and rescale(self, output) or output
      end,
      backward = function(self, input, gradOutput, gradInput)
         kernels[backward](input, gradOutput, gradInput, axes.values(self, settings, DEFAULTS))
         return rescale and rescale(self, gradInput) or gradInput
      end,
   })
   class.__tostring__ = describer(rank)
   return class
end

-- The stride defaults to 1. Without `divide`, as in the oldest files, the layer sums.
local Average = defineAverage('SpatialAveragePooling', 2, function(self, kW, kH, dW, dH, ...)
   store(self, axes.fields(2, 'k', 'd', 'pad'), kW, kH, dW or 1, dH or 1, ...)
   self.ceil_mode, self.count_include_pad, self.divide = false, true, true
end, function(self, result) return not self.divide and result:mul(self.kW * self.kH) end)
addSwitches(Average, 'ceil_mode', 'ceil', 'floor')
addSwitches(Average, 'count_include_pad', 'setCountIncludePad', 'setCountExcludePad')

defineAverage('VolumetricAveragePooling', 3, function(self, ...) store(self, axes.fields(3, 'k', 'd'), ...) end)
