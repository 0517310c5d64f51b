--- Containers that run their children side by side, and output the table of their results.
local nest = require 'nn.support.nest'

local function describe(self)
   local lines = {torch.type(self) .. ' {', '  input'}
   for i, child in ipairs(self.modules) do
      local stem = i < #self.modules and '    |' or '     '
      lines[#lines + 1] = ('%s`-> (%d): %s'):format(stem, i, (tostring(child):gsub('\n', '\n' .. stem .. '    ')))
   end
   return table.concat(lines, '\n') .. '\n     ... -> output\n}'
end

local function truncate(list, length)
   for i = #list, length + 1, -1 do list[i] = nil end
   return list
end

-- `row.inputOf(self, input, i)` is what child i is fed.
-- `row.gather(gradInput, gradient, i, isFirst)` takes in that child's gradient, and returns the container's.
local function define(name, row)
   local class, parent = torch.class(name, 'nn.Container')
   local inputOf, gather = row.inputOf, row.gather
   class.__tostring__ = describe

   function class:__init()
      parent.__init(self)
      self.output = {}
      if row.takesTable then self.gradInput = {} end
   end

   function class:updateOutput(input)
      local output = self.output
      for i, child in ipairs(self.modules) do
         output[i] = self:rethrowErrors(child, i, 'updateOutput', inputOf(self, input, i))
      end
      return truncate(output, #self.modules)
   end

   for _, method in ipairs{'updateGradInput', 'backward'} do
      class[method] = function(self, input, gradOutput, scale)
         nest.expectTable(self, gradOutput, #self.modules)
         local isFirst = true
         for i, child in ipairs(self.modules) do
            local gradient = self:rethrowErrors(child, i, method, inputOf(self, input, i), gradOutput[i], scale or 1)
            if gradient and self.gradInput then
               self.gradInput, isFirst = gather(self.gradInput, gradient, i, isFirst), false
            end
         end
         return self.gradInput
      end
   end

   for _, method in ipairs{'accGradParameters', 'accUpdateGradParameters'} do
      class[method] = function(self, input, gradOutput, scale)
         for i, child in ipairs(self.modules) do
            self:rethrowErrors(child, i, method, inputOf(self, input, i), gradOutput[i], scale or 1)
         end
      end
   end
end

-- Every child gets the whole input, so their gradients add up.
define('nn.ConcatTable', {
   inputOf = function(_, input) return input end,
   gather = function(total, gradient, _, isFirst)
      return isFirst and nest.copy(total, gradient) or nest.add(total, 1, gradient)
   end,
})

-- Child i gets entry i of the input.
define('nn.ParallelTable', {
   takesTable = true,
   inputOf = function(self, input, i)
      if type(input) ~= 'table' or input[i] == nil then nest.expectTable(self, input, #self.modules) end
      return input[i]
   end,
   gather = function(gradients, gradient, i, isFirst)
      if isFirst then truncate(gradients, 0) end
      gradients[i] = gradient
      return gradients
   end,
})
