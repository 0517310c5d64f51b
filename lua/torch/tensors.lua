--- Completes the native tensor and storage classes with the methods that are best said in Lua.
local c = require 'torch.c'
local class = require 'torch.class'
local records = require('torch7rs.file').records

local BYTES = {Byte = 1, Char = 1, Short = 2, Int = 4, Long = 8, Half = 2, Float = 4, Double = 8}

local MOST_PIECES = 2^27 -- the longest array that LuaJIT's tables hold

local tensorMethods, storageMethods, sharedMethods = {}, {}, {}
local isTensorClass, isStorageClass = {}, {}

function torch.isTensor(value) return isTensorClass[getmetatable(value)] and type(value) == 'userdata' or false end

function torch.isStorage(value) return isStorageClass[getmetatable(value)] and type(value) == 'userdata' or false end

tensorMethods.isTensor, sharedMethods.isStorage = torch.isTensor, torch.isStorage

--- With a class name, the tensor as that class: itself if it is one already, or else a copy.
function tensorMethods:type(name)
   local own = torch.typename(self)
   if name == nil then return own end
   if name == own then return self end
   local target = torch.getmetatable(name)
   if not isTensorClass[target] then error(('type: %s is not a tensor class'):format(tostring(name)), 2) end
   return target.new():resize(self:size()):copy(self)
end

function tensorMethods:typeAs(other) return self:type(other:type()) end

function tensorMethods:real() return self:type(torch.getdefaulttensortype()) end

for name, method in pairs(require 'torch.apply') do tensorMethods[name] = method end

--- Views of `size` slices each along `dim`; the last may have fewer. They go into `result` if it is given.
local function split(...)
   local result, x, size, dim = ...
   if type(result) ~= 'table' then result, x, size, dim = {}, ... end
   if size < 1 or size ~= size then error(('split: expected a size of at least 1, got %s'):format(size), 2) end
   size, dim = math.floor(size), dim or 1
   for key in pairs(result) do result[key] = nil end
   local length = x:size(dim)
   if length / size > MOST_PIECES then error(('split: %g pieces make too large a table'):format(length / size), 2) end
   for first = 1, length, size do result[#result + 1] = x:narrow(dim, first, math.min(size, length - first + 1)) end
   return result
end

--- Like split, into at most `count` views.
local function chunk(...)
   local result, x, count, dim = ...
   if type(result) ~= 'table' then result, x, count, dim = {}, ... end
   return split(result, x, math.ceil(x:size(dim or 1) / count), dim)
end

tensorMethods.split, tensorMethods.chunk = split, chunk
torch.split, torch.chunk = split, chunk

function tensorMethods:write(file)
   records.writeHeader(file, self)
   file:writeObject(self:storage())
end

function tensorMethods:read(file) records.attach(file, self, records.readHeader(file), (file:readObject())) end

function storageMethods:write(file)
   file:writeLong(self:size())
   records.writeElements(file, self)
end

function storageMethods:read(file) records.readElements(file, self, records.readLength(file, self)) end

--- A typed FFI pointer to the first element. It is valid until the storage is resized or collected.
function sharedMethods:data()
   local address = self:__address()
   return address ~= 0 and require('ffi').cast(self.__pointerType, address) or nil
end

function torch.data(x, asNumber) return x and (asNumber and x:__address() or x:data()) end

function torch.cdata(x, asNumber) return x and (asNumber and torch.pointer(x) or x:cdata()) end

-- A function that makes a tensor from numbers may be given the name of a class last.
for name in ('zeros ones eye range linspace logspace rand randn randperm'):gmatch('%S+') do
   local make = torch[name]
   torch[name] = function(...)
      local count = select('#', ...)
      local named = count > 0 and class.metatables[select(count, ...)]
      if isTensorClass[named] then return make(named.new(), unpack({...}, 1, count - 1)) end
      return make(...)
   end
end

local tensors = {}

--- Gives every tensor class, present and future, a method that converts to the class `name`.
local function addConversion(method, name)
   tensorMethods[method] = function(self) return self:type(name) end
   for metatable in pairs(isTensorClass) do metatable[method] = tensorMethods[method] end
end

-- Finds a method without a native call, which would end a compiled trace.
local function findingMethods(index)
   return function(self, key)
      if type(key) == 'string' then return rawget(getmetatable(self), key) end
      return index(self, key)
   end
end

local function complete(name, metatable, side, element, noun)
   local methods, known = storageMethods, isStorageClass
   if noun == 'Tensor' then
      addConversion(side == 'Cuda' and 'cuda' .. element or element:lower(), name)
      methods, known = tensorMethods, isTensorClass
      if jit then metatable.__index = findingMethods(metatable.__index) end
   end
   known[metatable] = true
   for _, set in ipairs{methods, sharedMethods} do
      for key, method in pairs(set) do metatable[key] = method end
   end
   element = element == '' and 'Float' or element
   metatable.__pointerType = c.ELEMENTS[element] .. '*'
   metatable.cdata = c.cdataMethod(name)
   function metatable.elementSize() return BYTES[element] end -- scripts also ask the class, with no object
   metatable.__tostring__ = function(self) return require('torch.format')[noun:lower()](self) end
   if side == 'Cuda' then metatable.getDevice = metatable.__device end
end

--- Registers native classes, given their metatables by name.
function tensors.adopt(metatables)
   for name, metatable in pairs(metatables) do
      local side = name:match('^torch%.(Cuda)') or ''
      for _, noun in ipairs{'Tensor', 'Storage'} do
         local element = name:match('^torch%.' .. side .. '(%a*)' .. noun .. '$')
         if element then complete(name, metatable, side, element, noun) end
      end
      class.adopt(name, metatable)
   end
end

return tensors
