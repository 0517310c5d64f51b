--- The body of each class in a .t7 file. The readers also fill plain tables, for a data-only load without tds.
local function readCount(file)
   local count = file:readLong()
   return count >= 0 and count or error(('damaged: a container has %.0f entries'):format(count), 0)
end

-- Another thread may be changing the container, and a count that the entries belie would spoil the whole file.
local function writeAll(container, file, withKeys)
   local left = #container
   file:writeLong(left)
   for key, value in pairs(container) do
      left = left - 1
      if left < 0 then break end
      if withKeys then file:writeObject(key) end
      file:writeObject(value)
   end
   if left ~= 0 then error(('a %s changed its size while it was written'):format(torch.typename(container)), 0) end
end

local hash, vec, counter = {}, {}, {}

function hash:write(file) writeAll(self, file, true) end

function hash:read(file)
   for _ = 1, readCount(file) do
      local key = file:readObject()
      if key == nil or key ~= key then error('damaged: a hash has the key ' .. tostring(key), 0) end
      self[key] = file:readObject()
   end
end

function vec:write(file) writeAll(self, file, false) end

function vec:read(file)
   for position = 1, readCount(file) do self[position] = file:readObject() end
end

function counter:write(file) file:writeLong(self:get()) end

function counter:read(file)
   if type(self) == 'table' then self.value = file:readLong() else self:set(file:readLong()) end
end

-- The oldest files call a hash `tds_hash`.
return {['tds.Hash'] = hash, tds_hash = hash, ['tds.Vec'] = vec, ['tds.AtomicCounter'] = counter}
