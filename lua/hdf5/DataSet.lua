--- hdf5.HDF5DataSet: an array in a file. It holds only the file's number and its own path, so it is never out of date.
local native = require 'hdf5.native'

local DataSet = torch.class('hdf5.HDF5DataSet')

function DataSet:__init(fileID, path) self._fileID, self._path = fileID, path end

-- Puts the fields of records under their names.
local function named(data)
   if type(data) ~= 'table' then return data end
   local result = data.names and {} or data
   for i, value in ipairs(data.values or data) do result[data.names and data.names[i] or i] = named(value) end
   return result
end

-- Results take turns in less memory, which stays in the processor's cache, if they are collected early. A collection
-- costs little beside reading this many times the size of the Lua heap.
local BYTES_PER_HEAP_BYTE = 64
local uncollected = 0

local function paced(data)
   if torch.isTensor(data) then uncollected = uncollected + data:nElement() * data:elementSize() end
   if uncollected > BYTES_PER_HEAP_BYTE * 1024 * collectgarbage('count') then
      uncollected = 0
      collectgarbage()
   end
   return data
end

function DataSet:all() return named(native.all(self._fileID, self._path)) end

--- Takes `{first, last}`, or one position, for each dimension. The result keeps every dimension.
function DataSet:partial(...)
   local ranges, bounds = {...}, {}
   for dim = 1, select('#', ...) do
      local first, last = ranges[dim], ranges[dim]
      if type(first) == 'table' then first, last = first[1], first[2] end
      if not (tonumber(first) and tonumber(last)) then
         error(('partial: expected {first, last} or a position for dimension %d'):format(dim), 2)
      end
      bounds[2 * dim - 1], bounds[2 * dim] = first, last
   end
   return named(paced(native.partial(self._fileID, self._path, unpack(bounds))))
end

function DataSet:dataspaceSize() return native.dataspaceSize(self._fileID, self._path) end

--- A function that makes an empty tensor of the dataset's type.
function DataSet:getTensorFactory() return torch.factory(native.getTensorFactory(self._fileID, self._path)) end

-- Only files hold anything that has to be freed.
function DataSet:close() end

function DataSet:__tostring() return ('[HDF5DataSet %s]'):format(self._path) end
