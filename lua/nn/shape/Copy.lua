--- Copies its input from one tensor type to another, and the gradient back.
local define = require 'nn.support.define'

-- Where there is nothing to convert, these shadow the class's methods. They are saved with the layer: no upvalues.
local function passOutput(self, input)
   self.output:set(input)
   return input
end

local function passGradient(self, _, gradOutput)
   if self.gradInput then self.gradInput:set(gradOutput) end
   return gradOutput
end

local Copy = define('nn.Copy', {
   init = function(self, inputType, outputType, forceCopy, dontCast)
      self.gradInput = self.gradInput:type(inputType or self._type)
      self.output, self.dontCast = self.output:type(outputType or self._type), dontCast
      if not forceCopy and self.output:type() == self.gradInput:type() then
         self.updateOutput, self.updateGradInput = passOutput, passGradient
      end
   end,
   forward = function(_, input, output) return output:resize(input:size()):copy(input) end,
   backward = function(_, _, gradOutput, gradInput) return gradInput:resize(gradOutput:size()):copy(gradOutput) end,
})

function Copy:type(typeName, cache)
   if typeName and self.dontCast then return self end
   return nn.Module.type(self, typeName, cache)
end
