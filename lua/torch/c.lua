--- The Lua side of the C interface: loads libTH and its kin, declares their types to the FFI, and has the
-- functions that give and take the addresses of objects.
local class = require 'torch.class'
local identity = require('torch7rs.sharing').identity
local native = require 'torch7rs.c'
local strict = require('torch7rs.torch').functions

local ffi = package.loaded.jit and require 'ffi'
local libraries = require('torch.installation').prefix .. '/lib'

local c = {}

c.ELEMENTS = {
   Byte = 'uint8_t', Char = 'char', Short = 'int16_t', Int = 'int32_t', Long = 'int64_t',
   Half = 'uint16_t', Float = 'float', Double = 'double',
}

native.connect(libraries)
local helpers = {address = native.address, expose = native.expose, newmetatable = class.functions.newmetatable}
local luaT = assert(package.loadlib(libraries .. '/libluaT.so', 'luaT_open'))(helpers)

-- Types ---------------------------------------------------------------------------------------------------------------

-- As in c/include/TH/rows/structs.h. Scripts declare the functions that they call.
local STRUCTS = [[
   typedef struct THXStorage {
      ELEMENT *DATA; ptrdiff_t size; int refcount; char flag;
      ALLOCATOR *allocator; void *allocatorContext; struct THXStorage *view; int device;
   } THXStorage;
   typedef struct THXTensor {
      long *size, *stride; int nDimension; THXStorage *storage; ptrdiff_t storageOffset; int refcount; char flag;
   } THXTensor;
]]

local function declare(stem, words) ffi.cdef((STRUCTS:gsub('THX', 'TH' .. stem):gsub('%f[%w]%u+%f[%W]', words))) end

if ffi then
   ffi.cdef [[
      typedef struct { unsigned short x; } __THHalf;
      typedef __THHalf THHalf;
      typedef struct THAllocator {
         void *(*malloc)(void *, ptrdiff_t), *(*realloc)(void *, void *, ptrdiff_t), (*free)(void *, void *);
      } THAllocator;
   ]]
   for name, element in pairs(c.ELEMENTS) do
      declare(name, {ELEMENT = name == 'Half' and 'THHalf' or element, DATA = 'data', ALLOCATOR = 'THAllocator'})
   end
end

-- Reading `data` is what exposes a Cuda storage.
local function exposingIndex(storage, field)
   if field ~= 'data' then error(("a storage has no member named '%s'"):format(tostring(field)), 2) end
   native.exposeAt(tonumber(ffi.cast('intptr_t', ffi.cast('void*', storage))))
   return storage.exposedData
end

--- Declares THC's types, and returns its state. For cutorch to call, once.
function c.cudaState()
   if ffi then
      ffi.cdef [[
         typedef struct THCState THCState;
         typedef struct CUstream_st *cudaStream_t;
         typedef struct cublasContext *cublasHandle_t;
         typedef struct { unsigned short x; } __half;
         typedef __half half;
         cudaStream_t THCState_getCurrentStream(THCState *);
      ]]
      for name, element in pairs(c.ELEMENTS) do
         local stem = name == 'Float' and 'Cuda' or 'Cuda' .. name
         declare(stem, {ELEMENT = name == 'Half' and 'half' or element, DATA = 'exposedData', ALLOCATOR = 'void'})
         ffi.metatype('TH' .. stem .. 'Storage', {__index = exposingIndex})
      end
   end
   return luaT.cudaState()
end

-- Addresses -----------------------------------------------------------------------------------------------------------

-- From each pointer that `cdata` gave to its object, so that native functions can take the one for the other.
local owners = setmetatable({}, {__mode = 'k'})
debug.getregistry()['torch.c.owners'] = owners

--- The object whose `cdata` gave this pointer, if any did.
function c.ownerOf(pointer) return owners[pointer] end

--- The method `cdata` of a class. Without an FFI it gives the object itself, which THNN also takes.
function c.cdataMethod(className)
   if not ffi then return function(self) return self end end
   local pointerType = ffi.typeof(className:gsub('^torch%.', 'TH') .. '*')
   return function(self)
      if self == nil then return nil end
      luaT.note()
      local pointer = ffi.cast(pointerType, native.cdata(self))
      owners[pointer] = self
      return pointer
   end
end

-- What a pointer holds, or where a reference, a struct or an array is.
local function addressIn(cdata) return tonumber(ffi.cast('intptr_t', ffi.cast('const void*', cdata))) end

local function numbering(ofNative)
   return function(value)
      if type(value) == 'cdata' then return addressIn(value) end
      return type(value) == 'userdata' and torch.typename(value) and luaT.unbox(value) or ofNative(value)
   end
end

--- A number that is the same for all references to one object: the address that C knows it by.
torch.pointer = numbering(strict.pointer)

--- Such a number that is no use to C, and so spares a tensor the upkeep of a struct.
c.identity = numbering(identity)

local function pushing(take)
   return function(address, className)
      local metatable = class.metatables[className]
      if not metatable then error(('pushudata: unknown class %s'):format(tostring(className)), 3) end
      if rawget(metatable, '__native') then return take(address, className) end
      return luaT.box(address, metatable)
   end
end

-- C and the FFI may hand an object over first, and retain it after.
helpers.push = pushing(native.adopt)
local pushRetained = pushing(strict.pushudata)

--- Takes over a reference that C holds or that `retain` set aside, in this Lua state or another.
function torch.pushudata(pointer, className)
   if type(pointer) == 'number' then return pushRetained(pointer, className) end
   local address = torch.pointer(pointer)
   return address ~= 0 and helpers.push(address, className) or nil
end

return c
