--- Shows its input with other sizes, of which one may be -1 for "the rest". A contiguous input is not copied.
-- An input that holds several such views is a batch, and the output gains a leading dimension. Where a size is -1,
-- only `setNumInputDims` can tell a batch from one large sample.
local kernels = require('nn.THNN').kernels
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'
local reuse = require 'nn.support.reuse'
local setter = require 'nn.support.setter'

local View, parent = torch.class('nn.View', 'nn.Module')

function View:__init(...)
   parent.__init(self)
   self:resetSize(...)
end

--- Takes numbers or a LongStorage.
function View:resetSize(...)
   local size = torch.type((...)) == 'torch.LongStorage' and ... or torch.LongStorage{...}
   local known, open = 1, 0
   for i = 1, size:size() do
      if size[i] == -1 then open = open + 1 else known = known * size[i] end
      if size[i] < -1 or size[i] == 0 or open > 1 then
         refuse(self, 'expected positive sizes and at most one -1, got %s', table.concat(size:totable(), ', '))
      end
   end
   self.size, self.numElements = size, known
   return self
end

View.setNumInputDims = setter('numInputDims')

function View:updateOutput(input)
   nest.expectTensor(self, input)
   local output = reuse(self.output, torch.typename(input))
   self.output = kernels.View_updateOutput(input, output, self.size, self.numInputDims)
   return self.output
end

function View:updateGradInput(input, gradOutput)
   nest.expectTensor(self, gradOutput)
   self.gradInput = kernels.reshapeAs(reuse(self.gradInput, torch.typename(gradOutput)), gradOutput, input)
   return self.gradInput
end

function View:__tostring__() return ('%s(%s)'):format(torch.type(self), table.concat(self.size:totable(), ', ')) end
