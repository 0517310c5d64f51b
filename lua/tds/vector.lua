--- The methods of tds.Vec.
local access = require 'tds.access'
local elem = require 'tds.elem'
local native = require 'torch7rs.tds'

local append, count, get = access.append, access.count, access.get

local methods = {resize = native.resize, remove = access.remove}

--- insert([position,] value)
function methods:insert(...)
   local given = select('#', ...)
   if given == 1 then return append(self, (...)) end
   if given ~= 2 then error(('insert: expected [position,] value, got %d arguments'):format(given), 2) end
   return access.insert(self, ...)
end

-- Appends to `merged` the items of two sorted runs: from `left` to `middle`, and from there on to `last`.
local function merge(merged, vec, left, middle, last, precedes)
   local right = middle + 1
   local a, b = get(vec, left), get(vec, right)
   for _ = left, last do
      if right > last or left <= middle and precedes(a, b) then
         append(merged, a)
         left = left + 1
         a = get(vec, left)
      else
         append(merged, b)
         right = right + 1
         b = get(vec, right)
      end
   end
end

--- A merge sort, whose items stay off the Lua heap. Between passes, and so after an error, the vector is whole.
function methods:sort(precedes)
   if type(precedes) == 'cdata' then precedes = elem.comparison(precedes) end
   if type(precedes) ~= 'function' then error('sort: expected a Lua or C function, got a ' .. type(precedes), 2) end
   local size, run, merged = count(self), 1, native.Vec()
   while run < size do
      for left = 1, size, 2 * run do
         merge(merged, self, left, math.min(left + run - 1, size), math.min(left + 2 * run - 1, size), precedes)
      end
      native.moveItems(merged, self)
      run = 2 * run
   end
end

function methods:concatstorage(separator, first, last)
   local file = torch.MemoryFile():binary()
   first = first or 1
   for position = first, last or count(self) do
      if separator and position > first then file:writeString(separator) end
      file:writeString(tostring(get(self, position)))
   end
   local storage = file:storage()
   file:close()
   return storage:resize(storage:size() - 1)
end

function methods:concat(...) return methods.concatstorage(self, ...):string() end

return methods
