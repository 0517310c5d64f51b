--- hdf5.HDF5Group: a folder in a file. A path below it is a string with slashes, or a list of names.
local native = require 'hdf5.native'
local sortedKeys = require 'torch.sortedKeys'

-- Links can form a loop, and so can tables.
local MAX_DEPTH = 100

local Group = torch.class('hdf5.HDF5Group')

function Group:__init(fileID, path) self._fileID, self._path = fileID, path end

local function below(base, path)
   if type(path) == 'table' then path = table.concat(path, '/') end
   if type(path) ~= 'string' then error('expected a path in the file, got a ' .. type(path), 0) end
   for name in path:gmatch('[^/]+') do base = (base == '/' and '/' or base .. '/') .. name end
   return base
end

local function find(fileID, path)
   local isGroup = native.read(fileID, path)
   if isGroup ~= nil then return (isGroup and hdf5.HDF5Group or hdf5.HDF5DataSet)(fileID, path) end
end

--- The group or the dataset at a path.
function Group:read(path)
   path = below(self._path, path or '')
   return find(self._fileID, path) or error(("read: no such child '%s'"):format(path), 2)
end

-- A link that leads nowhere is left out.
local function childrenOf(group)
   local children = {}
   for _, name in ipairs(native.names(group._fileID, group._path)) do
      children[name] = find(group._fileID, below(group._path, name))
   end
   return children
end

-- By group, until this Lua state next writes.
local listings = setmetatable({}, {__mode = 'k'})

--- torch-hdf5 has no call that lists a group, so scripts use its field `_children`, from names to objects.
function Group:__index__(key)
   if key ~= '_children' then return nil, false end
   listings[self] = listings[self] or childrenOf(self)
   return listings[self], true
end

local function contents(object, depth)
   if not torch.isTypeOf(object, hdf5.HDF5Group) then return object:all() end
   if depth > MAX_DEPTH then error('all: groups nest too deep, or contain themselves, at ' .. object._path, 0) end
   local all = childrenOf(object)
   for name, child in pairs(all) do all[name] = contents(child, depth + 1) end
   return all
end

--- Everything in the group, as tables within tables.
function Group:all() return contents(self, 1) end

local function isListOfStrings(data)
   local count = 0
   for _ in pairs(data) do
      count = count + 1
      if type(data[count]) ~= 'string' then return false end
   end
   return count > 0
end

local function store(call, fileID, path, data, settings, depth)
   if torch.isTensor(data) or type(data) == 'string' or type(data) == 'table' and isListOfStrings(data) then
      return native[call](fileID, path, data, settings.level, settings.chunk)
   end
   if type(data) ~= 'table' then
      error(('%s: expected a tensor, a string or a table for %s, got a %s'):format(call, path, torch.type(data)), 0)
   end
   if depth > MAX_DEPTH then error(call .. ': tables nest too deep, or contain themselves', 0) end
   native.createChild(fileID, path)
   for _, key in ipairs(sortedKeys(data)) do store(call, fileID, below(path, {key}), data[key], settings, depth + 1) end
end

--- write(path, data [, options]) and append(path, data [, options]). A table becomes a group.
for _, call in ipairs{'write', 'append'} do
   Group[call] = function(self, path, data, options)
      if options and not torch.isTypeOf(options, hdf5.DataSetOptions) then
         error(('%s: expected an hdf5.DataSetOptions, got a %s'):format(call, torch.type(options)), 2)
      end
      options, listings = options or {}, setmetatable({}, getmetatable(listings))
      local settings = {level = options._level or 0, chunk = torch.LongStorage(options._chunking or {})}
      store(call, self._fileID, below(self._path, path), data, settings, 1)
   end
end

function Group:getOrCreateChild(name)
   self:write(name, {})
   return self:read(name)
end
Group.createChild = Group.getOrCreateChild

-- A class's `write` and `read` would otherwise be taken for the methods that serialise it.
function Group:__write(file)
   local fields = {}
   for key, value in pairs(self) do fields[key] = value end
   file:writeObject(fields)
end

function Group:__read(file)
   for key, value in pairs(file:readObject()) do self[key] = value end
end

-- Only files hold anything that has to be freed.
function Group:close() end

function Group:__tostring() return ('[HDF5Group %s]'):format(self._path) end
