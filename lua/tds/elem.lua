--- Where tds meets C, which needs LuaJIT's FFI: further types of item, and comparisons written in C.
require 'torch'
local native = require 'torch7rs.tds'

local Pointer = native.classes['tds.Pointer']

local elem = {type = torch.typename}

local setters, getters = {}, {} -- by the name of a type; by the address of its destructor

local function addressOf(pointer)
   local ffi = require 'ffi'
   return tonumber(ffi.cast('uintptr_t', ffi.cast('void*', pointer)))
end

--- Lets containers hold objects whose `elem.type` is `name`. `set(object)` gives a new reference to one, as a pointer,
-- and the C function `free` that gives such a reference up. `get(pointer)` makes an object with a reference of its own.
function elem.addctype(name, free, set, get) setters[name], getters[addressOf(free)] = set, get end

--- A value as the native functions take it.
function elem.wrap(value)
   local set = next(setters) and setters[elem.type(value)]
   if not set then return value end
   local pointer, free = set(value)
   return native.wrap(addressOf(pointer), addressOf(free))
end

function elem.unwrap(value)
   if type(value) ~= 'userdata' or getmetatable(value) ~= Pointer then return value end
   local address, free = native.unwrap(value)
   local get = getters[free] or error('the item is of a C type that this thread has not added to tds.elem', 0)
   local object = get(require('ffi').cast('void*', address))
   Pointer.__gc(value)
   return object
end

if not jit then return elem end

local ffi = require 'ffi'

ffi.cdef [[
typedef struct {
   union {
      double num;
      bool flag;
      struct { const char *data; size_t size; } str;
      struct { void *data, *free; } ptr;
   } value;
   char type, subtype;
} tds_elem;
]]

local function describe(item, value)
   local kind, fields = type(value), item.value
   if kind == 'number' then
      item.type, fields.num = ('n'):byte(), value
   elseif kind == 'boolean' then
      item.type, fields.flag = ('b'):byte(), value
   elseif kind == 'string' then
      item.type, fields.str.data, fields.str.size = ('s'):byte(), value, #value
   elseif kind == 'nil' then
      item.type = 0
   else
      item.type, fields.ptr.data = ('p'):byte(), ffi.cast('void*', kind == 'cdata' and value or torch.pointer(value))
   end
   return item
end

--- A Lua comparison, from a C one in the manner of qsort's.
function elem.comparison(compare)
   local left, right = ffi.new('tds_elem'), ffi.new('tds_elem')
   local function precedes(a, b) return compare(describe(left, a), describe(right, b)) <= 0 end
   jit.off(precedes) -- `compare` may be a callback, which compiled code must not enter
   return precedes
end

return elem
