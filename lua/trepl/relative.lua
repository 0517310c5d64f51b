--- Lets `require` take a file's path in place of a module's name, with or without the `.lua`.
local paths = require 'paths'

local relative = {}

local requireModule = require

local function sourceAt(path)
   for _, ending in ipairs{'.lua', '', '/init.lua'} do
      if paths.filep(path .. ending) then return path .. ending end
   end
end

--- The last of `package.loaders`: tries a name that is no module as a path from the working directory.
function relative.searcher(name)
   local file = sourceAt(name)
   if not file then return ("\n\tno file '%s' in the working directory"):format(name) end
   return assert(loadfile(file))
end

--- A name that starts with a dot is a path from the calling file, and is run at every call.
function relative.require(name)
   if type(name) ~= 'string' or not name:find('^%.') then return requireModule(name) end
   local path = paths.thisfile(name, 3)
   return dofile(sourceAt(path) or error(("module '%s' not found: no file '%s.lua'"):format(name, path), 2))
end

return relative
