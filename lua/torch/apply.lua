--- apply, map and map2: a Lua function of each element, whose result is stored unless it is nil or false.
-- The loop is in Lua, over pointers where there is an FFI, so that LuaJIT compiles the function into it. The memory is
-- pinned meanwhile: if the function resizes a tensor, the loop goes on over the elements that it began with.
local hasFFI, ffi = pcall(require, 'ffi')

-- LuaJIT specialises a loop to the types that it meets, so each class and number of operands gets a copy of this one.
local LOOP = [[
   local tonumber, type, storable = tonumber, type, ...
   return function(count, f, a, b, c)
      for i = 0, count - 1 do
         local result = f(%s)
         if result then
            if type(result) == 'number' and %s then a[i] = result else a[i] = storable(result) end
         end
      end
   end
]]
local OPERANDS = {'tonumber(a[i])', 'tonumber(b[i])', 'tonumber(c[i])'}

-- How to go through the tensors of a class. A pointer can reach neither a GPU's memory nor the value of a half, so
-- those go `via` a copy of another class.
local function newPlan(x)
   local class = x.__typename
   if class == 'torch.CudaTensor' or class:find('Half') then return {via = 'torch.FloatTensor'} end
   if class:find('Cuda') then return {via = (class:gsub('Cuda', ''))} end

   -- The element that `fill` makes of a result. The FFI's own rule for an integer out of range is undefined.
   local scratch = x.new(1)
   local function storable(result)
      local number = result == true and 1 or tonumber(result)
      if not number then error(('given function should return a number or nil, got a %s'):format(type(result)), 0) end
      return hasFFI and scratch:fill(number):data()[0] or number
   end
   local inRange = (class:find('Float') or class:find('Double')) and 'true' or 'result * result < 2^62'
   local plan = {pointer = hasFFI and ffi.typeof(x.__pointerType)}
   for arity = 1, #OPERANDS do
      plan[arity] = assert(loadstring(LOOP:format(table.concat(OPERANDS, ', ', 1, arity), inRange), '=apply'))(storable)
   end
   return plan
end

local plans = {}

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
local function open(plan, x)
   if not x then return end
   local address, pin = x:__pin()
   if not hasFFI then return inOrder(x, x:storage(), x:storageOffset()), pin end
   local memory = ffi.cast(plan.pointer, address)
   return x:isContiguous() and memory or inOrder(x, memory, 0), pin
end

local function release(pin)
   if pin then getmetatable(pin).__gc(pin) end
end

local function paired(name, x, other)
   if torch.type(other) ~= x.__typename then
      error(('%s: expected a %s, got a %s'):format(name, x.__typename, torch.type(other)), 0)
   elseif other:nElement() ~= x:nElement() then
      error(('%s: size mismatch, got %d and %d elements'):format(name, x:nElement(), other:nElement()), 0)
   end
   return other
end

local function run(name, f, x, y, z)
   if type(f) ~= 'function' and not (getmetatable(f) or {}).__call then
      error(('%s: expected a function, got a %s'):format(name, torch.type(f)), 0)
   end
   local count, class = x:nElement(), x.__typename
   if count == 0 then return x end
   local plan = plans[class] or newPlan(x)
   plans[class] = plan
   if plan.via then
      x.new(x):copy(run(name, f, x:type(plan.via), y and y:type(plan.via), z and z:type(plan.via)))
      return x
   end
   local arity = z and 3 or y and 2 or 1
   local a, pinA = open(plan, x)
   local b, pinB = open(plan, y)
   local c, pinC = open(plan, z)
   plan[arity](count, f, a, b, c)
   release(pinA)
   release(pinB)
   release(pinC)
   return x
end

return {
   apply = function(x, f) return run('apply', f, x) end,
   map = function(x, y, f) return run('map', f, x, paired('map', x, y)) end,
   map2 = function(x, y, z, f) return run('map2', f, x, paired('map2', x, y), paired('map2', x, z)) end,
}
