--- `nn.SparseJacobian`: `nn.Jacobian` for layers whose input has a row `{index, value}` per element.
-- Only the values vary, and a Jacobian by the input has a row for each.
local Jacobian = require 'nn.tools.Jacobian'

local SparseJacobian = {testIO = Jacobian.testIO, testAllUpdate = Jacobian.testAllUpdate}

-- The layer as a function of the values alone, which are a view of `input`.
local function overValues(layer, input)
   return {
      forward = function() return layer:forward(input) end,
      updateGradInput = function(_, _, gradOutput) return layer:updateGradInput(input, gradOutput):select(2, 2) end,
      accGradParameters = function(_, _, ...) layer:accGradParameters(input, ...) end,
      accUpdateGradParameters = function(_, _, ...) layer:accUpdateGradParameters(input, ...) end,
      zeroGradParameters = function() layer:zeroGradParameters() end,
      parameters = function() return layer:parameters() end,
   }
end

for _, name in ipairs{
   'forward', 'forwardUpdate', 'backward', 'backwardUpdate',
   'testJacobian', 'testJacobianParameters', 'testJacobianUpdateParameters',
} do
   SparseJacobian[name] = function(layer, input, ...)
      return Jacobian[name](overValues(layer, input), input:select(2, 2), ...)
   end
end

return SparseJacobian
