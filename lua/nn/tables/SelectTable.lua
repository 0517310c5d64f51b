--- Outputs one entry of a table, itself and not a copy. `index` is a key; a negative one counts from the end.
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

local SelectTable, parent = torch.class('nn.SelectTable', 'nn.Module')

function SelectTable:__init(index)
   parent.__init(self)
   self.index, self.gradInput = index, {}
end

local function keyIn(self, input)
   nest.expectTable(self, input, 0)
   local key = self.index
   if type(key) == 'number' and key < 0 then key = #input + 1 + key end
   if input[key] == nil then refuse(self, 'index %s does not exist in a table of %d', self.index, #input) end
   return key
end

function SelectTable:updateOutput(input)
   self.output = input[keyIn(self, input)]
   return self.output
end

function SelectTable:updateGradInput(input, gradOutput)
   if not self.gradInput then return end
   nest.expectLike(self, gradOutput, input[keyIn(self, input)])
   if type(self.gradInput) ~= 'table' then self.gradInput = {} end
   local gradInput, selected = self.gradInput, keyIn(self, input)
   for key, entry in pairs(input) do
      gradInput[key] = key == selected and nest.copy(gradInput[key], gradOutput) or nest.zeros(gradInput[key], entry)
   end
   for key in pairs(gradInput) do
      if input[key] == nil then gradInput[key] = nil end
   end
   return gradInput
end

SelectTable.clearState = nest.release

function SelectTable:__tostring__() return ('%s(%s)'):format(torch.type(self), tostring(self.index)) end
