--- Rules for pointwise maths, reductions, products and random fills.
local graph = require 'onnx.graph'
local lists = require 'onnx.lists'
local ops = require 'onnx.ops'
local rules = require 'onnx.rules'
local types = require 'onnx.types'

local define, op = rules.define, ops.op

-- Runtimes have little arithmetic for narrow integers. The result is cast back when it is written.
local function wide(x)
   if not torch.isTensor(x) then return x end
   return types.isInteger(types.of(x)) and ops.cast(x, 'int64') or ops.value(x)
end

-- Operands pair by element count, so `y` takes the shape of `x`.
local function like(x, y)
   return torch.isTensor(y) and ops.reshape(wide(y), x:size():totable()) or y
end

-- `build(x, y, z, arguments)`, where `y` is the second operand, be it a tensor or a number.
local function pointwise(names, build)
   define(names, 'out', function(a)
      local value = build(wide(a.x), like(a.x, a.y or tonumber(a.value or a.exponent)), like(a.x, a.z), a)
      value.shape = value.shape or a.x:size():totable()
      return value
   end)
end

local function direct(operator, attributes) return function(x, y) return op(operator, {x, y}, attributes) end end
local function scaled(x, scale) return scale and op('Mul', {x, tonumber(scale)}) or x end
local function trunc(x) return op('Mul', {op('Sign', {x}), op('Floor', {op('Abs', {x})})}) end

for names, operator in pairs{
   abs = 'Abs', acos = 'Acos', asin = 'Asin', atan = 'Atan', ceil = 'Ceil', cinv = 'Reciprocal', cos = 'Cos',
   cosh = 'Cosh', exp = 'Exp', floor = 'Floor', log = 'Log', ['neg __unm'] = 'Neg', sigmoid = 'Sigmoid', sign = 'Sign',
   sin = 'Sin', sinh = 'Sinh', sqrt = 'Sqrt', tan = 'Tan', tanh = 'Tanh',
   ['mul cmul'] = 'Mul', ['div cdiv __div'] = 'Div', cmax = 'Max', cmin = 'Min', cpow = 'Pow',
   lt = 'Less', le = 'LessOrEqual', gt = 'Greater', ge = 'GreaterOrEqual', eq = 'Equal',
} do
   pointwise(names, direct(operator))
end

pointwise('ne', function(x, y) return op('Not', {op('Equal', {x, y})}) end)
pointwise('add __add', function(x, y, _, a) return op('Add', {x, scaled(y, a.scale)}) end)
pointwise('csub', function(x, y, _, a) return op('Sub', {x, scaled(y, a.scale)}) end)
pointwise('addcmul', function(x, y, z, a) return op('Add', {x, op('Mul', {scaled(y, a.scale), z})}) end)
pointwise('addcdiv', function(x, y, z, a) return op('Add', {x, op('Div', {scaled(y, a.scale), z})}) end)
pointwise('lerp', function(x, y, _, a) return op('Add', {x, scaled(op('Sub', {y, x}), a.weight)}) end)
pointwise('clamp', function(x, _, _, a) return op('Clip', {x, a.low, a.high}) end)
pointwise('pow', function(x, y, _, a) return op('Pow', a.base and {a.base, x} or {x, y}) end)
pointwise('rsqrt', function(x) return op('Reciprocal', {op('Sqrt', {x})}) end)
pointwise('trunc', trunc)
pointwise('frac', function(x) return op('Sub', {x, trunc(x)}) end)
pointwise('fmod mod cfmod cmod', direct('Mod', {fmod = 1}))

-- `1 - x` and `x - 1` have the same arguments by name, and differ only in their order.
rules.rewrite('__sub', function() return true end, function(_, first, second)
   if torch.isTensor(first) then return torch.csub(first, second) end
   return torch.neg(second):add(first)
end)

pointwise('remainder cremainder __mod', function(x, y)
   if x.type ~= 'float' then return op('Mod', {x, y}) end
   return op('Sub', {x, op('Mul', {op('Floor', {op('Div', {x, y})}), y})})
end)

-- Halves go away from zero, where ONNX's Round takes them to the even neighbour.
pointwise('round', function(x)
   local whole = trunc(x)
   return op('Add', {whole, trunc(op('Mul', {op('Sub', {x, whole}), 2}))})
end)

-- The second factor undoes the rounding of 1 + x. It is 0/0 or inf/inf only where x is the answer.
pointwise('log1p', function(x)
   local sum = op('Add', {x, 1})
   local correction = op('Div', {x, op('Sub', {sum, 1})})
   local isExact = op('Or', {op('Equal', {sum, 1}), op('Equal', {sum, math.huge})})
   return op('Where', {isExact, x, op('Mul', {op('Log', {sum}), correction})})
end)

pointwise('atan2', function(y, x)
   local angle = op('Where', {op('Equal', {y, 0}), 0, op('Atan', {op('Div', {y, x})})})
   local turn = op('Where', {op('Less', {y, 0}), -math.pi, math.pi})
   return op('Where', {op('Less', {x, 0}), op('Add', {angle, turn}), angle})
end)

-- Copies

define('fill zero', 'x')
define('copy copyAsync', 'x', function(a) return ops.value(a.source) end)
define('clone contiguous reshape', 'out', function(a) return ops.value(a.x) end)

-- Reductions. With no `dim` they give a number, which is refused.

local function reduce(operator, x, dim)
   if operator == 'ReduceSum' then return op(operator, {x, {dim - 1}}) end
   return op(operator, {x}, {axes = {dim - 1}})
end

for name, operator in pairs{sum = 'ReduceSum', prod = 'ReduceProd', mean = 'ReduceMean'} do
   define(name, 'out', function(a) return reduce(operator, wide(a.x), a.dim) end)
end

for name, ending in pairs{max = 'Max', min = 'Min'} do
   define(name, 'out positions', function(a)
      local x = wide(a.x)
      return reduce('Reduce' .. ending, x, a.dim), op('Add', {op('Arg' .. ending, {x}, {axis = a.dim - 1}), 1})
   end)
end

define('norm', 'out', function(a)
   local p, dim = a.p, a.dim
   if p == 1 or p == 2 then return reduce(('ReduceL%d'):format(p), a.x, dim) end
   if p == 0 then return reduce('ReduceSum', op('Abs', {op('Sign', {a.x})}), dim) end
   local magnitudes = op('Abs', {a.x})
   if p == math.huge then return reduce('ReduceMax', magnitudes, dim) end
   return op('Pow', {reduce('ReduceSum', op('Pow', {magnitudes, p}), dim), 1 / p})
end)

local function variance(a)
   local x = ops.value(a.x)
   local squares = reduce('ReduceSumSquare', op('Sub', {x, reduce('ReduceMean', x, a.dim)}), a.dim)
   return op('Div', {squares, a.x:size(a.dim) - (a.biased and 0 or 1)})
end

define('var', 'out', variance)
define('std', 'out', function(a) return op('Sqrt', {variance(a)}) end)
define('cumsum', 'out', function(a) return op('CumSum', {wide(a.x), graph.scalar((a.dim or 1) - 1, 'int64')}) end)

define('renorm', 'out', function(a)
   local others = lists.make(a.x:dim() - 1, function(axis) return axis < a.dim and axis - 1 or axis end)
   local norms = op('Pow', {op('ReduceSum', {op('Pow', {op('Abs', {a.x}), a.p}), others}), 1 / a.p})
   local factors = op('Where', {op('Greater', {norms, a.limit}), op('Div', {a.limit, op('Add', {norms, 1e-7})}), 1})
   return op('Mul', {a.x, factors})
end)

-- Products

local function matmul(a) return op('MatMul', {wide(a.a), wide(a.b)}) end

for names, product in pairs{
   ['mv addmv mm addmm bmm baddbmm'] = matmul,
   ['ger addr'] = function(a) return op('Mul', {op('Unsqueeze', {wide(a.a), {1}}), wide(a.b)}) end,
   addbmm = function(a) return op('ReduceSum', {matmul(a), {0}}, {keepdims = 0}) end,
} do
   define(names, 'out', function(a)
      local value = scaled(product(a), a.alpha)
      if not a.start or a.beta == 0 then return value end
      return op('Add', {scaled(wide(a.start), a.beta), value})
   end)
end

define('__mul', 'out', function(a) return a.x and rules.functions.mul.build(a) or matmul(a) end)

-- Random numbers have the same distribution, and come from the runtime's generator.

local function random(names, result, build) define(names, result, build).isRandom = true end

local function drawn(operator, a, attributes)
   local sizes = a.x and a.x:size() or torch.isStorage(a.sizes) and a.sizes or torch.LongStorage(a.sizes)
   local zeros = torch.FloatTensor(torch.FloatStorage{0}, 1, sizes, torch.LongStorage(#sizes):fill(0))
   return op(operator, {zeros}, attributes)
end

for names, result in pairs{uniform = 'x', rand = 'out'} do
   random(names, result, function(a) return drawn('RandomUniformLike', a, {low = a.a, high = a.b}) end)
end

for names, result in pairs{normal = 'x', randn = 'out'} do
   random(names, result, function(a) return drawn('RandomNormalLike', a, {mean = a.a, scale = a.b}) end)
end

random('bernoulli', 'x', function(a)
   local p = torch.isTensor(a.p) and ops.cast(like(a.x, a.p), 'float') or a.p or 0.5
   return op('Less', {drawn('RandomUniformLike', a), p})
end)

random('random geometric exponential cauchy logNormal randperm multinomial multinomialAlias_', 'out')
