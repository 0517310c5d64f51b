--- apply, map and map2: a Lua function of each element, whose result is stored unless it is nil or false.
-- The loop is in Lua, over pointers where there is an FFI, so that LuaJIT compiles the function into it. The memory is
-- pinned meanwhile: if the function resizes a tensor, the loop goes on over the elements that it began with.
local hasFFI, ffi = pcall(require, 'ffi')

-- LuaJIT specialises a loop to the first function and type that it meets, and every other pays for a side exit. So each
-- function gets a copy of this source, once it has been given enough elements to repay compiling it.
local LOOP = [[
   local tonumber, type, storable = tonumber, type, ...
   return function(x, count, f, a, b, c)
      for i = 0, count - 1 do
         local result = f(%s)
         if result then
            if type(result) == 'number' and %s then a[i] = result else a[i] = storable(x, result) end
         end
      end
   end
]]
local OPERANDS = {'tonumber(a[i])', 'tonumber(b[i])', 'tonumber(c[i])'}
local OWN_LOOP_FROM = 2^14

local function isFloating(x) return x.__pointerType == 'double*' or x.__pointerType == 'float*' end

local scratch = {} -- one element of each class

-- Any other result, as the element that `x[i] = result` would store. The FFI's own rule for large numbers is undefined.
local function storable(x, result)
   local number = result == true and 1 or tonumber(result)
   if not number then error(('given function should return a number or nil, got a %s'):format(type(result)), 0) end
   if not hasFFI then return number end
   scratch[x.__typename] = scratch[x.__typename] or x.new(1)
   return scratch[x.__typename]:fill(number):data()[0]
end

local function compile(arity, floating)
   local source = LOOP:format(table.concat(OPERANDS, ', ', 1, arity), floating and 'true' or 'result * result < 2^62')
   return assert(loadstring(source, '=apply'))(storable)
end

-- By arity, class and the place where the function is defined; bounded by the size of the script.
local loops = {}

local function loopFor(arity, x, count, f)
   local key = x.__typename .. arity
   if count >= OWN_LOOP_FROM and type(f) == 'function' then
      local info = debug.getinfo(f, 'S')
      key = key .. info.short_src .. info.linedefined
   end
   loops[key] = loops[key] or compile(arity, isFloating(x))
   return loops[key]
end

-- The elements of `x` in row-major order, indexed from 0, given those of its storage and the index of its first.
local function inOrder(x, memory, first)
   local sizes, strides = x:size():totable(), x:stride():totable()
   local function offset(index)
      local at = first
      for dim = #sizes, 2, -1 do
         local within = index % sizes[dim]
         at, index = at + within * strides[dim], (index - within) / sizes[dim]
      end
      return at + index * strides[1]
   end
   return setmetatable({}, {
      __index = function(_, index) return memory[offset(index)] end,
      __newindex = function(_, index, value) memory[offset(index)] = value end,
   })
end

-- The elements of a tensor, and the pin that keeps them alive.
local function open(x)
   if not x then return end
   local address, pin = x:__pin()
   if not hasFFI then return inOrder(x, x:storage(), x:storageOffset()), pin end
   local memory = ffi.cast(x.__pointerType, address)
   return x:isContiguous() and memory or inOrder(x, memory, 0), pin
end

local function release(pin)
   if pin then getmetatable(pin).__gc(pin) end
end

-- A pointer can reach neither a GPU's memory nor the value of a half, so those go by way of a copy of this class.
local function standIn(class)
   if class == 'torch.CudaTensor' or class:find('Half', 1, true) then return 'torch.FloatTensor' end
   return class:find('Cuda', 1, true) and class:gsub('Cuda', '')
end

local function check(name, x, other)
   if torch.type(other) ~= x.__typename then
      error(('%s: expected a %s, got a %s'):format(name, x.__typename, torch.type(other)), 0)
   elseif other:nElement() ~= x:nElement() then
      error(('%s: size mismatch, got %d and %d elements'):format(name, x:nElement(), other:nElement()), 0)
   end
   return other
end

local function run(name, arity, f, x, y, z)
   if type(f) ~= 'function' and not (getmetatable(f) or {}).__call then
      error(('%s: expected a function, got a %s'):format(name, torch.type(f)), 0)
   end
   local count, class = x:nElement(), standIn(x.__typename)
   if count == 0 then return x end
   if class then
      x.new(x):copy(run(name, arity, f, x:type(class), y and y:type(class), z and z:type(class)))
      return x
   end
   local a, pinA = open(x)
   local b, pinB = open(y)
   local c, pinC = open(z)
   loopFor(arity, x, count, f)(x, count, f, a, b, c)
   release(pinA)
   release(pinB)
   release(pinC)
   return x
end

return {
   apply = function(x, f) return run('apply', 1, f, x) end,
   map = function(x, y, f) return run('map', 2, f, x, check('map', x, y)) end,
   map2 = function(x, y, z, f) return run('map2', 3, f, x, check('map2', x, y), check('map2', x, z)) end,
}
