--- Divides a vector, or each row of a matrix, by its p-norm. `p` may be `math.huge`; `eps` keeps norms from zero.
local define = require 'nn.support.define'
local refuse = require 'nn.support.refuse'
local rows = require 'nn.support.rows'

-- The norms, and for the maximum norm the positions that decide them.
local function norms(self, x)
   if self.p < math.huge then return torch.abs(x):pow(self.p):sum(2):add(self.eps):pow(1 / self.p) end
   local largest, positions = torch.abs(x):max(2)
   return largest:add(self.eps), positions
end

local function normGradient(self, x, norm, positions)
   if positions then return x:clone():zero():scatter(2, positions, x:gather(2, positions):sign()) end
   local powers = self.p == 2 and x or torch.abs(x):add(self.p < 2 and self.eps or 0):pow(self.p - 2):cmul(x)
   return torch.cdiv(powers, torch.pow(norm, self.p - 1):expandAs(x))
end

local Normalize = define('nn.Normalize', {
   init = function(self, p, eps)
      if type(p) ~= 'number' or p <= 0 then refuse(self, 'expected a positive p, got %s', p) end
      self.p, self.eps = p, eps or 1e-10
   end,
   forward = function(self, input, output)
      local x = rows.of(self, input)
      return output:cdiv(input, norms(self, x):expandAs(x))
   end,
   backward = function(self, input, gradOutput, gradInput)
      local x = rows.of(self, input)
      local norm, positions = norms(self, x)
      local along = rows.dots(x, gradOutput):cdiv(norm):expandAs(x)
      gradInput:resizeAs(input):copy(gradOutput):addcmul(-1, along, normGradient(self, x, norm, positions))
      return gradInput:cdiv(norm:expandAs(x))
   end,
})

function Normalize:__tostring__() return (self.p % 1 == 0 and '%s(%d)' or '%s(%f)'):format(torch.type(self), self.p) end
