--- The serialiser that shares tensors, storages, allocators and the objects of tds, and copies the rest.
-- A message is the position of a list of retained objects, the value, and that list. `load` or `discard` takes the
-- references over, once.
require 'torch'
local objects = require 'torch.objects'

local pushudata = require('torch7rs.torch').functions.pushudata -- unlike torch's, it loads the object's package
local retain = require('torch7rs.sharing').retain

local SHARED = {['torch.Allocator'] = true, ['tds.Hash'] = true, ['tds.Vec'] = true, ['tds.AtomicCounter'] = true}

local function isShared(value)
   return type(value) == 'userdata'
      and (torch.isTensor(value) or torch.isStorage(value) or SHARED[torch.typename(value)])
end

local function using(file, body) return objects.using(file:binary(), body) end

local function save(value)
   return using(torch.MemoryFile(), function(file, state)
      local references = {}
      function state.isByReference(object, index)
         if isShared(object) then references[index] = object end
         return references[index]
      end
      file:writeLong(0)
      file:writeObject(value)

      -- Nothing is retained until the whole value has proved writable.
      local position = file:position()
      for index, object in pairs(references) do
         file:writeInt(index)
         file:writeDouble(retain(object))
         file:writeString(torch.typename(object) .. '\n')
      end
      file:writeInt(0)
      file:seek(1):writeLong(position)
      return file:storage()
   end)
end

-- Takes over the references into `state.loaded`, and returns the file at the start of the value.
local function takeReferences(file, state)
   local position = file:readLong()
   local start = file:position()
   file:seek(position)
   for index in function() return file:readInt() end do
      if index == 0 then break end
      local pointer, className = file:readDouble(), file:readString('*l')
      state.loaded[index] = pushudata(pointer, className)
   end
   return file:seek(start)
end

local function load(storage)
   return using(torch.MemoryFile(storage, 'r'), function(...) return takeReferences(...):readObject() end)
end

local function discard(storage) using(torch.MemoryFile(storage, 'r'), takeReferences) end

return {save = save, load = load, discard = discard}
