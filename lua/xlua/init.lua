--- xlua: a progress bar, optional modules, and the additions to `string` and `table` that scripts count on.
local sys = require 'sys'
local dok = require 'dok'
local progress = require 'xlua.progress'

xlua = {
   progress = progress.show,
   formatTime = progress.formatTime,
   unpack_class = dok.unpack_class,
   usage = dok.usage,
}
local xlua = xlua

--- As dok.unpack, but Torch7 padded the values with nil to 64.
function xlua.unpack(...)
   local values = dok.unpack(...)
   return values, unpack(values, 1, 64)
end

function xlua.error(message, domain, usage)
   return dok.error(usage and tostring(message) .. '\n' .. tostring(usage) or message, domain)
end

function xlua.trycatch(try, catch)
   local finished, problem = pcall(try)
   if not finished then catch(problem) end
end

--- Like `require`, but a module that does not load gives a warning and false.
function xlua.require(name)
   local loaded, module = pcall(require, name)
   if not loaded then print(('warning: <%s> could not be loaded: %s'):format(name, tostring(module))) end
   return loaded and module
end

--- Whether `require` would find the module. It is not loaded.
function xlua.installed(name)
   for _, searcher in ipairs(package.loaders) do
      if type((searcher(name))) == 'function' then return true end
   end
   return false
end

local BOOLEANS = {['true'] = true, True = true, ['false'] = false, False = false}
local readers = {number = tonumber, boolean = function(word) return BOOLEANS[word] end}

--- A copy of `defaults` in which environment variables of the same names take over, converted to the same types.
function xlua.envparams(defaults)
   local values = {}
   for name, default in pairs(defaults) do
      local word = os.getenv(name)
      values[name] = default
      if word then values[name] = (readers[type(default)] or tostring)(word) end
      if values[name] == nil then error(('%s must be a %s, got %s'):format(name, type(default), word), 2) end
   end
   return values
end

--- Returns a list without the `count` items from `start` on (both 1 by default), and a list of those items.
local function splice(list, start, count)
   start, count = start or 1, count or 1
   local kept, taken = {}, {}
   for position, item in ipairs(list) do
      table.insert(position >= start and position < start + count and taken or kept, item)
   end
   return kept, taken
end

rawset(string, 'split', sys.split)
rawset(table, 'splice', splice)
rawset(_G, 'xerror', xlua.error)
rawset(_G, 'xrequire', xlua.require)

return xlua
