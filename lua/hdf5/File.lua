--- hdf5.HDF5File: an open file, which is also its root group. Copies of it, in any thread, are the same open file.
local native = require 'hdf5.native'

local File, Group = torch.class('hdf5.HDF5File', 'hdf5.HDF5Group')

function File:__init(filename, fileID)
   Group.__init(self, fileID, '/')
   self._filename, self._rootGroup = filename, hdf5.HDF5Group(fileID, '/')
end

--- The mode is 'r', 'r+', 'w', 'w-' or, by default, 'a'.
function File.open(path, mode)
   local home = os.getenv('HOME')
   if home and type(path) == 'string' and path:find('^~/') then path = home .. path:sub(2) end
   local fileID, filename = native.open(path, mode or 'a')
   return hdf5.HDF5File(filename, fileID)
end

function File:filename() return self._filename end

function File:close() native.close(self._fileID) end

function File:__tostring() return ('[HDF5File: %s]'):format(self._filename) end
