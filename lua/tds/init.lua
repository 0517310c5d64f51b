--- tds: a hash, a vector and a counter that live off the Lua heap, and that threads can share. It sets no global.
require 'torch'
local access = require 'tds.access'
local class = require 'torch.class'
local formats = require 'tds.formats'
local native = require 'torch7rs.tds'
local vectorMethods = require 'tds.vector'

require('torch.compat').enableIterationMetamethods()

local count, get, nextEntry, set = access.count, access.get, access.next, access.set

local function hasOnlyPositions(source)
   for key in pairs(source) do
      if type(key) ~= 'number' then return false end
   end
   return true
end

-- Tables inside `source` become containers too. `open` is the set of those that are being converted.
local function fill(container, source, open)
   local function converted(value)
      if type(value) ~= 'table' then return value end
      return fill(hasOnlyPositions(value) and native.Vec() or native.Hash(), value, open)
   end
   if open[source] then error('a table that contains itself cannot become a tds container', 0) end
   open[source] = true
   for key, value in pairs(source) do set(container, converted(key), converted(value)) end
   open[source] = nil
   return container
end

local Hash = {__index = get, __newindex = set}

function Hash.new(source, ...)
   if source == nil then return native.Hash() end
   if type(source) ~= 'table' or select('#', ...) > 0 then error('tds.Hash: lua table or nothing expected', 2) end
   return fill(native.Hash(), source, {})
end

function Hash:__pairs()
   local cursor = 0
   return function()
      local following, key, value = nextEntry(self, cursor)
      cursor = following or cursor
      return key, value
   end
end

local Vec = {__newindex = access.setItem}

function Vec.new(...)
   local given = select('#', ...)
   if given == 0 then return native.Vec() end
   local source = given == 1 and type(...) == 'table' and ... or {...}
   if not hasOnlyPositions(source) then error('tds.Vec: lua table with number keys expected', 2) end
   return fill(native.Vec(), source, {})
end

function Vec:__index(key)
   if type(key) == 'number' then return get(self, key) end
   return vectorMethods[key] or error(('invalid key (number) or method name: %s'):format(tostring(key)), 2)
end

local function nextItem(vec, position)
   local following, _, value = nextEntry(vec, position)
   return following, value
end

function Vec:__ipairs() return nextItem, self, 0 end
Vec.__pairs = Vec.__ipairs

for _, container in ipairs{Hash, Vec} do
   container.__tostring = require 'tds.show'
   function container:__len() return count(self) end
end

local Counter = {get = native.load, set = native.store, inc = native.increment}

function Counter.new() return native.Counter() end

function Counter:__tostring() return ('tds.AtomicCounter=%.0f'):format(self:get()) end

local tds = {}

for name, members in pairs{['tds.Hash'] = Hash, ['tds.Vec'] = Vec, ['tds.AtomicCounter'] = Counter} do
   local metatable = native.classes[name]
   for key, member in pairs(members) do metatable[key] = member end
   metatable.__version, metatable.__read, metatable.__write = 0, formats[name].read, formats[name].write
   class.adopt(name, metatable, nil, tds)
end
torch.newmetatable('tds_hash', nil, nil, nil, function() return native.Hash() end).__read = formats.tds_hash.read

tds.hash, tds.vec, tds.atomic_counter = tds.Hash, tds.Vec, tds.AtomicCounter

return tds
