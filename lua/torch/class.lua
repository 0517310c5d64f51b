--- The class system: named metatables with single inheritance.
-- An object's metatable is its class, and a class's metatable is its parent. Scripts see a class twice: as that
-- metatable, and as a callable constructor table, published under the class's dotted name, that forwards to it.
-- Operators are inherited through methods named like `__add__`, since Lua does not inherit metamethods.
local compat = require 'torch.compat'
local identity = require('torch7rs.sharing').identity
local rawmetatable = debug.getmetatable

local metatables = {} -- name -> class
local names = {}      -- class, or the number of an FFI type -> name
local functions = {}
local decorators = {} -- a method's name -> what is applied to each method that a class gains under that name

local function fail(format, ...) error(format:format(...), 3) end

local function ffiTypeId(value) return tonumber(require('ffi').typeof(value)) end

--- The name of the object's class, or nil if it has none.
local function typename(object)
   if type(object) == 'cdata' then return names[ffiTypeId(object)] end
   return names[rawmetatable(object)]
end

local function typeOf(object) return typename(object) or type(object) end

--- Whether two tables or objects are one and the same. Several handles may stand for one native object.
local function isequal(a, b)
   if type(a) == 'userdata' and type(b) == 'userdata' and typename(a) and typename(b) then
      return identity(a) == identity(b)
   end
   return type(a) == 'table' and rawequal(a, b)
end

-- Operators -----------------------------------------------------------------------------------------------------------

local function methodOf(operand, key)
   local class = rawmetatable(operand)
   return names[class] and class[key]
end

local function unary(key, default)
   return function(object, ...)
      local method = methodOf(object, key) or default
      if not method then error(('%s has no %s operator'):format(typeOf(object), key), 2) end
      return method(object, ...)
   end
end

local function binary(key, default)
   return function(a, b)
      local method = methodOf(a, key) or methodOf(b, key) or default
      if not method then error(('both %s and %s have no %s operator'):format(typeOf(a), typeOf(b), key), 2) end
      return method(a, b)
   end
end

local operators = {
   __call = unary('__call__'),
   __unm = unary('__unm__'),
   __len = unary('__len__', rawget(_G, 'rawlen')), -- a Lua without rawlen never asks a table for __len
   __tostring = unary('__tostring__', typeOf),
   __eq = binary('__eq__', isequal),
}
for name in ('add sub mul div mod pow concat lt le'):gmatch('%S+') do
   operators['__' .. name] = binary('__' .. name .. '__')
end

-- Fields --------------------------------------------------------------------------------------------------------------

-- The `__index` of a class that has an `__index__`, which returns a value and true, or false to decline.
-- Subclasses come through here too, on their way to an inherited method.
local function index(object, key)
   local class = rawmetatable(object)
   local method = not names[object] and class.__index__
   if method then
      local value, found = method(object, key)
      if found then return value end
   end
   return class[key]
end

local function descends(class, ancestor)
   while class and not rawequal(class, ancestor) do class = rawmetatable(class) end
   return class ~= nil
end

-- A class without an `__index__` is its own `__index`, which lets Lua find a method without a call.
local function enableIndex(ancestor)
   for _, class in pairs(metatables) do
      if rawequal(rawget(class, '__index'), class) and descends(class, ancestor) then class.__index = index end
   end
end

-- Sees each new field of an object, and each new method of a class.
local function newindex(object, key, value)
   if names[object] then
      if key == '__index__' then enableIndex(object) end
      if decorators[key] then value = decorators[key](value) end
   else
      local method = rawmetatable(object).__newindex__
      if method and method(object, key, value) then return end
   end
   rawset(object, key, value)
end

-- Stands above every class that has no parent, hidden, so that `newindex` sees its methods too.
local root = {__newindex = newindex, __metatable = false}

-- Registration --------------------------------------------------------------------------------------------------------

-- Packages such as torchnet look in Lua's registry to tell whether a table is a class.
local function addToRegistry(name, class)
   local registry = debug.getregistry()
   metatables[name], names[class] = class, name
   registry[name], registry[class] = class, name
end

-- Puts a value under the last part of a dotted name: in `home`, or else in the package that the other parts name.
local function publish(name, value, home)
   local packages = name:match('^.*%.') or ''
   if not home then
      home = _G
      for part in packages:gmatch('([^.]*)%.') do
         home = home[part]
         if type(home) ~= 'table' then error(('cannot define %s: package %s is not loaded'):format(name, part), 0) end
      end
   end
   rawset(home, name:sub(#packages + 1), value)
end

local function constructorTable(class, new)
   return setmetatable({}, {
      __call = function(_, ...) return new(...) end,
      __index = class,
      __newindex = class,
      __metatable = class,
   })
end

-- Makes a class of a table, giving it whatever it lacks. Nothing is registered unless everything is in order.
local function register(name, class, parentName, home)
   if type(name) ~= 'string' then error('expected a class name, got a ' .. type(name), 0) end
   if metatables[name] then error(('cannot define %s: it has been already assigned to a class'):format(name), 0) end
   local parent = metatables[parentName]
   if parentName and not parent then
      error(('cannot define %s: invalid parent class name %s'):format(name, tostring(parentName)), 0)
   end
   if class.new then
      class.__constructor = constructorTable(class, class.new)
      publish(name, class.__constructor, home)
   end

   class.__typename = name
   class.__version = class.__version or 1
   class.__index = class.__index or ((class.__index__ or parent and parent.__index__) and index) or class
   class.__newindex = class.__newindex or newindex
   for event, handler in pairs(operators) do class[event] = class[event] or handler end
   addToRegistry(name, class)
   return setmetatable(class, parent or root), parent
end

--- Registers the ready-made metatable of a native class.
local function adopt(name, class, parentName, home)
   class.__native = true
   class.__factory = class.__factory or class.new and function() return class.new() end
   return (register(name, class, parentName, home))
end

-- The functions of `torch` --------------------------------------------------------------------------------------------

functions.typename, functions.type, functions.isequal = typename, typeOf, isequal

--- torch.class(name [, parentName] [, home]) returns the new class and its parent.
-- The constructor goes into the table `home`, or else into the package that `name` starts with.
function functions.class(name, parentName, home)
   if type(parentName) == 'table' and home == nil then parentName, home = nil, parentName end
   local class = compat.newTable(0, 32) -- `register` alone adds some twenty fields
   function class.__factory() return setmetatable({}, class) end
   function class.new(...)
      local object = setmetatable({}, class)
      local init = class.__init
      if init then init(object, ...) end
      return object
   end
   return register(name, class, parentName, home)
end

function functions.newmetatable(name, parentName, constructor, destructor, factory, home)
   return (register(name, {new = constructor, __gc = destructor, __factory = factory}, parentName, home))
end

--- Gives a name to a metatable, and optionally to an FFI type, without changing either.
function functions.metatype(name, class, ffiType)
   if type(name) ~= 'string' or type(class) ~= 'table' then fail('expected a class name and a metatable') end
   addToRegistry(name, class)
   if ffiType ~= nil then names[ffiTypeId(ffiType)] = name end
end

function functions.getmetatable(name) return metatables[name] end

function functions.setmetatable(object, name)
   return setmetatable(object, metatables[name] or fail('unknown class %s', tostring(name)))
end

function functions.factory(name) return metatables[name] and rawget(metatables[name], '__factory') end

function functions.getconstructortable(name) return metatables[name] and rawget(metatables[name], '__constructor') end

function functions.version(object)
   local class = metatables[typename(object)]
   return class and class.__version
end

-- A plain name must be the whole of the class's name; a pattern may match any part.
local function describes(pattern, name)
   local match = name:match(pattern)
   return match == name or match ~= nil and match ~= pattern
end

--- Whether the object's class or an ancestor is `wanted`: a class name, a Lua pattern or a constructor table.
function functions.isTypeOf(object, wanted)
   local class = metatables[typename(object)]
   if type(wanted) ~= 'string' then
      local ancestor = getmetatable(wanted)
      if not names[ancestor] then fail('expected a class name or a constructor, got a %s', typeOf(wanted)) end
      return descends(class, ancestor)
   end
   while names[class] do
      if describes(wanted, names[class]) then return true end
      class = rawmetatable(class)
   end
   return false
end

return {functions = functions, adopt = adopt, metatables = metatables, decorators = decorators}
