--- Passes on whatever it is given, itself and not a copy, in both directions.
local nest = require 'nn.support.nest'

local Identity = torch.class('nn.Identity', 'nn.Module')

function Identity:updateOutput(input)
   self.output = input
   return input
end

function Identity:updateGradInput(_, gradOutput)
   self.gradInput = gradOutput
   return gradOutput
end

Identity.clearState = nest.release
