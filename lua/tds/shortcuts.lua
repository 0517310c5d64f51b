--- Faster forms of the functions in tds.access, for LuaJIT: it compiles calls of the FFI, and no other native calls.
-- crates/luat/src/boundary/shortcuts.rs has the other side. What that declines goes to the function's general form.
local ffi = require 'ffi'
local addresses = require('torch7rs.tds').shortcuts

local NIL, FALSE, TRUE, NUMBER, DECLINED = -1, -2, -3, -4, -5
local VALUE = 'int, double, const char*'

local Results = ffi.typeof('struct { double number; int tag; char text[1024]; }[2]')

local function bind(name, parameters) return ffi.cast(('double (*)(%s)'):format(parameters), addresses[name]) end

local count, next = bind('count', 'void*'), bind('next', 'void*, double, void*')
local get, append = bind('get', 'void*, ' .. VALUE .. ', void*'), bind('append', 'void*, ' .. VALUE)
local set = bind('set', 'void*, ' .. VALUE .. ', ' .. VALUE)
local setNumber = bind('setNumber', 'void*, double, double')

local function encode(value)
   local kind = type(value)
   if kind == 'number' then return NUMBER, value, nil end
   if kind == 'string' then return #value, 0, value end
   return kind == 'nil' and NIL or kind ~= 'boolean' and DECLINED or value and TRUE or FALSE, 0, nil
end

local function decode(result)
   local tag = result.tag
   if tag == NUMBER then return result.number end
   if tag >= 0 then return ffi.string(result.text, tag) end
   if tag == NIL then return nil end
   return tag == TRUE
end

-- It is taken away while in use, since a finalizer may run, and come here, before the results have been decoded.
local spare

local function borrow()
   local results = spare or Results()
   spare = false
   return results
end

return function(general)
   local fast = {}

   function fast.count(container)
      local answer = count(container)
      return answer ~= DECLINED and answer or general.count(container)
   end

   function fast.get(container, key)
      local results, tag, number, text = borrow(), encode(key)
      local found = tag ~= DECLINED and get(container, tag, number, text, results) ~= DECLINED
      local value = found and decode(results[0])
      spare = results
      if found then return value end
      return general.get(container, key)
   end

   function fast.set(container, key, value)
      local keyTag, keyNumber, keyText = encode(key)
      local tag, number, text = encode(value)
      if tag == DECLINED or set(container, keyTag, keyNumber, keyText, tag, number, text) == DECLINED then
         general.set(container, key, value)
      end
   end

   function fast.setItem(vec, position, value)
      local isDone = type(value) == 'number' and type(position) == 'number' and setNumber(vec, position, value) == 0
      if not isDone then fast.set(vec, position, value) end
   end

   function fast.append(container, value)
      if append(container, encode(value)) == DECLINED then general.append(container, value) end
   end

   function fast.next(container, cursor)
      local results = borrow()
      local following, key, value = next(container, cursor, results), nil, nil
      if following ~= DECLINED then key, value = decode(results[0]), decode(results[1]) end
      spare = results
      if following ~= DECLINED then return following, key, value end
      return general.next(container, cursor)
   end

   return setmetatable(fast, {__index = general})
end
