--- All that differs between versions of Lua.
-- Torch7's scripts and these packages are written for 5.1, so a later Lua gets back those of its names that it lacks.
local compat = {}

--- The upvalue through which a function reaches its globals, from Lua 5.2 on.
compat.GLOBALS_UPVALUE = '_ENV'

local function globalsSlot(closure)
   for slot = 1, debug.getinfo(closure, 'u').nups do
      if debug.getupvalue(closure, slot) == compat.GLOBALS_UPVALUE then return slot end
   end
end

--- The environment of a function or of a userdata.
compat.getenv = debug.getfenv or function(value)
   if type(value) == 'userdata' then return debug.getuservalue(value) or _G end
   local slot = globalsSlot(value)
   return slot and select(2, debug.getupvalue(value, slot)) or _G
end

compat.setenv = debug.setfenv or function(value, environment)
   if type(value) == 'userdata' then return debug.setuservalue(value, environment) end
   local slot = globalsSlot(value)
   -- A variable of its own, since the present one is shared with the rest of the function's chunk.
   if slot then debug.upvaluejoin(value, slot, function() return environment end, 1) end
   return value
end

--- An object that calls `finalizer` when it is collected, or else when the Lua state closes.
function compat.finalized(finalizer)
   if not newproxy then return setmetatable({}, {__gc = finalizer}) end
   local proxy = newproxy(true)
   getmetatable(proxy).__gc = finalizer
   return proxy
end

--- `newTable(items, fields)` is an empty table, which under LuaJIT has room for so many.
compat.newTable = jit and require 'table.new' or function() return {} end

--- Keeps a function and its closures from LuaJIT's compiler. A trace holds the closures that it calls for good, and
-- with them their upvalues, which may reach a whole model.
function compat.neverCompile(f)
   if jit then jit.off(f, true) end
end

--- Runs a shell command, and returns whether its status was 0.
function compat.succeeds(command)
   local status = os.execute(command)
   return status == true or status == 0
end

--- Makes `pairs` and `ipairs` follow the metamethods of their names, in a Lua whose own do not.
function compat.enableIterationMetamethods()
   for _, name in ipairs{'pairs', 'ipairs'} do
      local standard, event = _G[name], '__' .. name
      if standard(setmetatable({}, {[event] = function() return print end})) ~= print then
         _G[name] = function(value)
            local metatable = type(value) == 'userdata' and debug.getmetatable(value)
            return (metatable and rawget(metatable, event) or standard)(value)
         end
      end
   end
end

if _VERSION == 'Lua 5.1' then return compat end

-- A function, or the one that is running at a level counted from our caller's caller.
local function functionAt(place) return type(place) == 'function' and place or debug.getinfo(place + 2, 'f').func end

local function maxn(list)
   local largest = 0
   for key in pairs(list) do largest = type(key) == 'number' and key > largest and key or largest end
   return largest
end

for library, members in pairs{
   [_G] = {
      unpack = table.unpack,
      loadstring = load,
      getfenv = function(place) return compat.getenv(functionAt(place or 1)) end,
      setfenv = function(place, environment) return compat.setenv(functionAt(place), environment) end,
   },
   [table] = {maxn = maxn, getn = function(list) return #list end},
   [math] = {pow = function(x, y) return x ^ y end, log10 = function(x) return math.log(x, 10) end, atan2 = math.atan},
   [package] = {loaders = package.searchers},
} do
   for name, member in pairs(members) do library[name] = rawget(library, name) or member end
end

return compat
