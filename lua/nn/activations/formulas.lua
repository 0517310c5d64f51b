--- Functions of each element that are a few tensor methods. The output has the shape of the input.
local broadcast = require 'nn.support.broadcast'
local define = require 'nn.support.define'
local refuse = require 'nn.support.refuse'

define('nn.Exp', {
   forward = function(_, x, y) return y:exp(x) end,
   backward = function(self, _, dy, dx) return dx:cmul(self.output, dy) end,
})

define('nn.Log', {
   forward = function(_, x, y) return y:log(x) end,
   backward = function(_, x, dy, dx) return dx:resizeAs(x):copy(dy):cdiv(x) end,
})

define('nn.Power', {
   init = function(self, exponent) self.pow = exponent or refuse(self, 'expected an exponent') end,
   forward = function(self, x, y) return y:pow(x, self.pow) end,
   backward = function(self, x, dy, dx) return dx:pow(x, self.pow - 1):cmul(dy):mul(self.pow) end,
})

-- x / (1 + |x|)
define('nn.SoftSign', {
   forward = function(_, x, y) return y:cdiv(x, y:abs(x):add(1)) end,
   backward = function(_, x, dy, dx) return dx:abs(x):add(1):pow(-2):cmul(dy) end,
})

-- x - tanh(x)
define('nn.TanhShrink', {
   init = function(self) self.tanh = nn.Tanh() end,
   forward = function(self, x, y) return y:csub(x, self.tanh:updateOutput(x)) end,
   backward = function(self, _, dy, dx) return dx:pow(self.tanh.output, 2):cmul(dy) end,
})

-- In place, forward overwrites the input, and the first backward pass restores it for the layer before.
local function constant(name, row)
   define(name, {
      init = function(self, value, inplace)
         if type(value) ~= 'number' and not (row.takesTensor and torch.isTensor(value)) then
            refuse(self, 'expected a number, got %s', torch.type(value))
         end
         self.constant_scalar, self.inplace = value, inplace and value ~= row.irreversible or false
      end,
      forward = function(self, x, y)
         if self.inplace then y:set(x) end
         self._restored = nil
         return y[row.op](y, x, row.operand(self, x))
      end,
      backward = function(self, x, dy, dx)
         if self.inplace then
            if not self._restored then x[row.inverse](x, row.operand(self, x)) end
            self._restored = true
            dx:set(dy)
         end
         return dx:mul(dy, row.derivative(self))
      end,
   })
end

constant('nn.AddConstant', {
   op = 'add', inverse = 'csub', takesTensor = true,
   operand = function(self, x)
      local value = self.constant_scalar
      return torch.isTensor(value) and broadcast.expand(self, value, x) or value
   end,
   derivative = function() return 1 end,
})

local function factor(self) return self.constant_scalar end

constant('nn.MulConstant', {op = 'mul', inverse = 'div', irreversible = 0, operand = factor, derivative = factor})
