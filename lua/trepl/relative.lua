--- Lets `require` take a file's path in place of a module's name, with or without the ending.
local adviceFor = require 'trepl.advice'
local paths = require 'paths'

local relative = {}

local requireModule = require

local function readModel(file)
   requireModule 'nn'
   return torch.load(file)
end

local function readJson(file)
   local stream = assert(io.open(file, 'rb'))
   local text = stream:read('*a')
   stream:close()
   return requireModule('cjson').decode(text)
end

local function openLibrary(file)
   return assert(package.loadlib(paths.concat(file), 'luaopen_' .. paths.basename(file, 'so')))()
end

local ENDINGS = {'.lua', '', '.th', '.net', '.json', '.so', '/init.lua'}
local READERS = {th = torch.load, net = readModel, json = readJson, so = openLibrary}

-- A function that gives the value of the file at `path`, or nil if there is no such file.
local function loaderOf(path)
   for _, ending in ipairs(ENDINGS) do
      local file = path .. ending
      if paths.filep(file) then
         local reader = READERS[paths.extname(file) or '']
         return reader and function() return reader(file) end or assert(loadfile(file))
      end
   end
end

--- The last of `package.loaders`: tries a name that is no module as a path from the working directory.
function relative.searcher(name)
   return loaderOf(name) or ("\n\tno file '%s' in the working directory"):format(name)
end

--- A name that starts with a dot is a path from the calling file, and is run at every call.
-- A well-known module that is missing gets a line of advice, in place of the list of paths that were tried.
function relative.require(name)
   if type(name) ~= 'string' then return requireModule(name) end
   local advice = adviceFor(name)
   if advice then error(("module '%s' not found: %s"):format(name, advice), 2) end
   if not name:find('^%.') then return requireModule(name) end
   local path = paths.thisfile(name, 3)
   return (loaderOf(path) or error(("module '%s' not found: no file '%s.lua'"):format(name, path), 2))()
end

return relative
