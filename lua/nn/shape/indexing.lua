--- Layers that pick or place elements by position. Positions and masks have a gradient of zero.
local define = require 'nn.support.define'
local dims = require 'nn.support.dims'
local indices = require 'nn.support.indices'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

-- `{tensor, positions}` gives those slices of the tensor along `dimension`.
local Index = define('nn.Index', {
   tensors = 2, isPair = true,
   init = function(self, dimension) self.dimension = dimension end,
   forward = function(self, input, output)
      output:index(input[1], self.dimension, indices.into(input[1], input[2]))
      return output
   end,
   backward = function(self, input, gradOutput, gradInput)
      local data, positions = input[1], input[2]
      gradInput[1] = nest.zeros(gradInput[1], data)
      gradInput[1]:indexAdd(self.dimension, indices.into(data, positions), gradOutput)
      gradInput[2] = (gradInput[2] or data.new()):resize(positions:size()):zero()
      return gradInput
   end,
})
indices.guard(Index)

-- `{tensor, mask}` gives the vector of the marked elements.
define('nn.MaskedSelect', {
   tensors = 2,
   init = function(self) -- as Torch7 makes it
      self.gradInput, self._gradBuffer, self._gradMask = torch.Tensor(), torch.Tensor(), torch.ByteTensor()
      self._maskIndices, self._maskIndexBuffer = torch.LongTensor(), torch.LongTensor()
      self._maskIndexBufferCPU = torch.FloatTensor()
   end,
   forward = function(_, input, output)
      output:maskedSelect(input[1], input[2])
      return output
   end,
   backward = function(_, input, gradOutput, gradInput)
      gradInput = nest.zeros(gradInput, input)
      gradInput[1]:maskedCopy(input[2], gradOutput)
      return gradInput
   end,
})

-- Keeps, in their order, the k largest values of each feature of `[batch x] time x features`.
define('nn.TemporalDynamicKMaxPooling', {
   scratch = {'indices'},
   init = function(self, minK, factor) self.minK, self.factor = minK, factor or 0 end,
   forward = function(self, input, output)
      local time = dims.expectSamples(self, input, 2) - 1
      local k = math.max(self.minK, math.ceil(self.factor * input:size(time)))
      if k > input:size(time) then refuse(self, 'cannot keep %d of %d frames', k, input:size(time)) end
      local _, ranking = input:sort(time, true)
      self.indices = ranking:narrow(time, 1, k):sort(time)
      return output:gather(input, time, self.indices)
   end,
   backward = function(self, input, gradOutput, gradInput)
      return gradInput:resizeAs(input):zero():scatter(input:dim() - 1, indices.recall(self, input), gradOutput)
   end,
})

-- Turns a class, or a tensor of classes, into vectors that have a one at that position.
local OneHot, parent = torch.class('nn.OneHot', 'nn.Module')

function OneHot:__init(outputSize)
   parent.__init(self)
   self.outputSize = outputSize
end

function OneHot:updateOutput(input)
   local classes = indices.into(self.output, input)
   local sizes = type(input) == 'number' and {} or input:size():totable()
   sizes[#sizes + 1] = self.outputSize
   self.output:resize(unpack(sizes)):zero():view(-1, self.outputSize):scatter(2, dims.reshaped(classes, -1, 1), 1)
   return self.output
end

function OneHot:updateGradInput(input)
   if type(input) == 'number' then return 0 end
   return self.gradInput and self.gradInput:resize(input:size()):zero()
end

indices.guard(OneHot)
