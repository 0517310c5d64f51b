--- Refuses a C extension that was built for the original Torch7, whose structs are not ours, before it is loaded.
local native = require 'torch7rs.c'

local ADVICE = "%s is a C extension that was built for Torch7's libTH or libluaT: rebuild it with `th --rocks make` or "
   .. '`th --rocks install` (see docs/extensions.md)'

local function check(file, description)
   if file and native.isForTheOriginal(file) then error(ADVICE:format(description), 0) end
end

local C_SEARCHER = 3
local search = package.loaders[C_SEARCHER]

package.loaders[C_SEARCHER] = function(name)
   for template in package.cpath:gmatch('[^;]+') do
      local file = template:gsub('%?', function() return (name:gsub('%.', '/')) end)
      if paths.filep(file) then
         check(file, ("module '%s'"):format(name))
         break
      end
   end
   return search(name)
end

if not jit then return end

local ffi = require 'ffi'
local load = ffi.load

-- Torch7's installer put the libraries of rocks where the loader looks, so a bare name is also tried among the modules.
function ffi.load(name, ...)
   local file = name:find('/') and name or package.searchpath('lib' .. name:gsub('^lib(.*)%.so$', '%1'), package.cpath)
   check(file, name)
   local loaded, library = pcall(load, name, ...)
   if loaded then return library end
   if not file or file == name then error(library, 2) end
   return load(file, ...)
end
