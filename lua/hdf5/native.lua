--- The native functions, each of which takes a file's number and mostly an absolute path in it.
local functions = require 'torch7rs.hdf5'

local native = setmetatable({}, {__index = functions})

function native.trace()
   for name, call in pairs(functions) do
      native[name] = function(file, path, ...)
         print(('hdf5: %s %s %s'):format(name, tostring(file), path or ''))
         return call(file, path, ...)
      end
   end
end

return native
