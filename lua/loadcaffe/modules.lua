--- The modules for what Caffe does with sizes that are known only at run time, which nn's cannot.
-- They take batches, and count axes from 0 as Caffe does.
require 'nn'

local modules = {}

local function define(name, fields)
   local class = torch.class('loadcaffe.' .. name, 'nn.Module', modules)
   function class:__init(...)
      nn.Module.__init(self)
      for i, field in ipairs(fields) do self[field] = select(i, ...) end
   end
   return class
end

local function copyOf(buffer, values) return (buffer or values.new()):resizeAs(values):copy(values) end

-- Replaces `count` axes from `axis` with `sizes`, where 0 keeps the input's size and -1 is the rest.
local Reshape = define('Reshape', {'sizes', 'axis', 'count'})

function Reshape:updateOutput(input)
   local sizes = input:size():totable()
   for _ = 1, self.count do table.remove(sizes, self.axis + 1) end
   for i, size in ipairs(self.sizes) do
      table.insert(sizes, self.axis + i, size == 0 and input:size(self.axis + i) or size)
   end
   return self.output:view(input:contiguous(), unpack(sizes))
end

function Reshape:updateGradInput(input, gradOutput) return self.gradInput:viewAs(gradOutput:contiguous(), input) end

-- Cuts an axis into a table of `count` parts: at `points`, or evenly if there are none.
local Slice = define('Slice', {'axis', 'count', 'points'})

local function slices(self, whole)
   local parts, size = {}, whole:size(self.axis + 1)
   if not self.points[1] and size % self.count ~= 0 then
      error(('cannot cut an axis of %d into %d equal parts'):format(size, self.count))
   end
   local function point(i) return self.points[i] or (self.points[1] and i > 0 and size) or i * size / self.count end
   for i = 1, self.count do parts[i] = whole:narrow(self.axis + 1, point(i - 1) + 1, point(i) - point(i - 1)) end
   return parts
end

function Slice:updateOutput(input)
   self.output = slices(self, input)
   return self.output
end

function Slice:updateGradInput(input, gradOutput)
   for i, part in ipairs(slices(self, self.gradInput:resizeAs(input))) do part:copy(gradOutput[i]) end
   return self.gradInput
end

-- The two below take a pair, and give a pair of gradients.
local function gradientsOf(self)
   if type(self.gradInput) ~= 'table' then self.gradInput = {} end
   return self.gradInput
end

-- From `{x, guide}`, the part of x that starts at `offsets` and has the guide's sizes, on each axis from `axis`.
local Crop = define('Crop', {'axis', 'offsets'})

local function cropped(self, whole, guide)
   for i, offset in ipairs(self.offsets) do
      whole = whole:narrow(self.axis + i, offset + 1, guide:size(self.axis + i))
   end
   return whole
end

function Crop:updateOutput(input) return copyOf(self.output, cropped(self, input[1], input[2])) end

function Crop:updateGradInput(input, gradOutput)
   local gradients = gradientsOf(self)
   for i = 1, 2 do gradients[i] = (gradients[i] or input[i].new()):resizeAs(input[i]):zero() end
   cropped(self, gradients[1], input[2]):copy(gradOutput)
   return gradients
end

-- From `{x, y}`, where y has x's sizes from `axis` on as far as it goes, the pair with y repeated to x's shape.
local Broadcast = define('Broadcast', {'axis'})

local function alignedSizes(self, x, y)
   local sizes = {}
   for dim = 1, x:dim() do sizes[dim] = dim > self.axis and dim <= self.axis + y:dim() and x:size(dim) or 1 end
   return sizes
end

function Broadcast:updateOutput(input)
   local x, y = input[1], input[2]
   self.output = {x, y:contiguous():view(unpack(alignedSizes(self, x, y))):expandAs(x)}
   return self.output
end

function Broadcast:updateGradInput(input, gradOutput)
   local gradients, sum = gradientsOf(self), gradOutput[2]
   for dim, size in ipairs(alignedSizes(self, input[1], input[2])) do
      if size < sum:size(dim) then sum = sum:sum(dim) end
   end
   gradients[1], gradients[2] = gradOutput[1], copyOf(gradients[2], sum):resizeAs(input[2])
   return gradients
end

return modules
