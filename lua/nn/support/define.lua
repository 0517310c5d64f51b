--- Makes a layer class out of a row, and returns it. Only `forward` and `backward` are required.
--   parent    the name of the parent class, if not nn.Module; nn.Module's constructor runs either way
--   entries   the input is a table of at least this many entries; without it, the input is a tensor
--   tensors   like `entries`, where those must be tensors
--   isPair    `gradInput` starts as two tensors, which Torch7 counts on when it loads the layer
--   init(self, ...)                                 stores the constructor's arguments
--   forward(self, input, output)                    returns the output; it is handed the last one for reuse
--   backward(self, input, gradOutput, gradInput)    likewise; it is skipped while `gradInput` is nil
--   accumulate(self, input, gradOutput, scale)      adds to the parameters' gradients
--   ignoresGradOutput   backward takes anything as `gradOutput`; without it, that has the form of the output
--   scratch   the fields that clearState empties, besides `output` and `gradInput`
--   hasEmpty  the class also has `empty`, an older name for clearState
local nest = require 'nn.support.nest'
local utils = require 'nn.utils'

return function(name, row)
   local class = torch.class(name, row.parent or 'nn.Module')
   local forward, backward, entries = row.forward, row.backward, row.entries or row.tensors
   local expectEntries = row.tensors and nest.expectTensors or nest.expectTable

   function class:__init(...)
      nn.Module.__init(self)
      if entries then self.gradInput = row.isPair and {torch.Tensor(), torch.Tensor()} or {} end
      if row.init then row.init(self, ...) end
   end

   function class:updateOutput(input)
      if entries then expectEntries(self, input, entries) else nest.expectTensor(self, input) end
      self.output = forward(self, input, self.output)
      return self.output
   end

   function class:updateGradInput(input, gradOutput)
      if not self.gradInput then return end
      if not row.ignoresGradOutput then nest.expectLike(self, gradOutput, self.output) end
      self.gradInput = backward(self, input, gradOutput, self.gradInput)
      return self.gradInput
   end

   if row.accumulate then
      function class:accGradParameters(input, gradOutput, scale) row.accumulate(self, input, gradOutput, scale or 1) end
   end

   if row.scratch then
      function class:clearState() return nn.Module.clearState(utils.clear(self, row.scratch)) end
   end

   if row.hasEmpty then
      function class:empty() return self:clearState() end
   end

   return class
end
