--- Reads a function that is only arithmetic as a list of terms, which `tensor:__evaluate` runs on vectors.
-- A term is a constant, or {operator, left, right} with the positions of two earlier values: the parameters come first.
local hasJIT, bytecode = pcall(require, 'jit.util')

local function opcodesOf(f)
   local opcodes = {}
   for position = 1, bytecode.funcinfo(f).bytecodes - 1 do opcodes[bytecode.funcbc(f, position) % 256] = true end
   return opcodes
end

-- Opcodes are numbered differently in each LuaJIT, so they are taken from a sample that has all those of arithmetic.
local upvalue = 1
local isArithmetic = hasJIT and opcodesOf(function(x)
   local copy, whole, fraction = x, 1, 0.5
   local withConstants = (x + 1) * (x - 1) * (x * 2) * (x / 2) * (1 + x) * (1 - x) * (2 * x) * (2 / x)
   return -(copy + whole) * (fraction - upvalue) / withConstants
end)

-- Such a function has no branch, call or effect, so one call tells what all would do.
local function isPure(f)
   local info = hasJIT and type(f) == 'function' and bytecode.funcinfo(f)
   if not (info and info.bytecodes) then return false end
   for opcode in pairs(opcodesOf(f)) do
      if not isArithmetic[opcode] then return false end
   end
   for i = 1, info.upvalues do
      if type(select(2, debug.getupvalue(f, i))) ~= 'number' then return false end
   end
   return true
end

-- Stands for a number in that call, and adds a term for each operator that meets it.
local Symbol = {__unm = function(x) return x * -1 end}

local function append(terms, term)
   terms[#terms + 1] = term
   return terms.parameters + #terms
end

local function positionIn(terms, value) return type(value) == 'number' and append(terms, value) or value.position end

for event, operator in pairs{__add = '+', __sub = '-', __mul = '*', __div = '/'} do
   Symbol[event] = function(left, right)
      local terms = (type(left) == 'number' and right or left).terms
      local term = {operator, positionIn(terms, left), positionIn(terms, right)}
      return setmetatable({terms = terms, position = append(terms, term)}, Symbol)
   end
end

--- The terms of `f` for so many arguments, of which the last is its result; or nothing if it is any other function.
return function(f, parameters)
   if not isPure(f) then return end
   local terms, symbols = {parameters = parameters}, {}
   for i = 1, parameters do symbols[i] = setmetatable({terms = terms, position = i}, Symbol) end
   local finished, result = pcall(f, unpack(symbols))
   if finished and type(result) == 'table' and result.position == parameters + #terms then return terms end
end
