--- Saving and loading one value: to a file, a string or a storage.
local compat = require 'torch.compat'
local objects = require 'torch.objects'
local records = require('torch7rs.file').records
local unknownClasses = require 'torch.unknownClasses'

local WRITE_FORMATS = {binary = true, ascii = true}
-- The widths of a long to try. Whether a file is binary shows in its first bytes.
local READ_FORMATS = {binary = {8, 4}, ascii = {8, 4}, b64 = {8}, b32 = {4}}

local function check(formats, format, referenced)
   if not formats[format or 'binary'] then
      error(("expected the format 'binary' or 'ascii', got '%s'"):format(tostring(format)), 0)
   end
   if referenced ~= nil and type(referenced) ~= 'boolean' then
      error('expected true, false or nil for `referenced`, got a ' .. type(referenced), 0)
   end
   return format or 'binary', referenced ~= false
end

-- Writes `value` to `open(target)`, and returns the result of the file's method `finish`.
local function save(open, target, finish, value, format, referenced)
   format, referenced = check(WRITE_FORMATS, format, referenced)
   return objects.using(open(target), function(file)
      file[format](file):referenced(referenced):writeObject(value)
      return file[finish](file)
   end)
end

-- The list of the values in a row, with their count in `n`. `rest` says why it stops before the file does.
local function readSeries(file, state)
   local values = {n = 1, (file:readObject())}
   while not (values.rest or records.isAtEnd(file)) do
      values.doubt = values.doubt or unknownClasses.hasForeign(state) and unknownClasses.suspects(state)
      local start, finished, value = records.location(file), pcall(file.readObject, file)
      if finished then
         values.n, values[values.n + 1] = values.n + 1, value
      else
         values.rest = ('%s: the rest of the file is left out, as it is not a whole value (%s)'):format(start, value)
      end
   end
   return values
end

local function attempt(file, longSize, referenced, settings)
   compat.setenv(file, {})
   local state = objects.state(file:longSize(longSize):referenced(referenced))
   for name, setting in pairs(settings) do state[name] = setting end
   local finished, result = pcall(settings.series and readSeries or file.readObject, file, settings.series and state)
   if finished and state.unknownClasses and not (settings.series or records.isAtEnd(file)) then
      finished, result = false, records.location(file) .. ': more follows the end of the value'
   end
   if not finished and type(result) == 'string' then result = result .. unknownClasses.suspects(state) end
   local isWhole = finished and not (settings.series and result.rest)
   return {finished = finished, isWhole = isWhole, result = result, position = file:position(), natives = state.natives}
end

-- Nothing in a binary file says how wide its longs are, so a file that fails is read again with the other width.
local function read(file, widths, referenced, settings)
   records.recognize(file)
   local first = attempt(file, widths[1], referenced, settings)
   if first.isWhole or not (widths[2] and file:isBinary() and pcall(file.seek, file, 1)) then return first end
   local second = attempt(file, widths[2], referenced, settings)
   -- One storage alone proves nothing: cut short, it can pass for a whole one with narrower longs.
   if second.natives < 2 then return first end
   if second.isWhole then return records.isAtEnd(file) and second or first end
   if first.finished and not second.finished then return first end
   return second.position > first.position and second or first
end

-- `settings` are fields for the file's state.
local function load(file, format, referenced, settings)
   local finished, outcome = pcall(objects.using, file, function()
      format, referenced = check(READ_FORMATS, format, referenced)
      return read(file, READ_FORMATS[format], referenced, settings or {})
   end)
   if not finished then error(outcome:gsub('^.-recognize: ', ''), 0) end
   if not outcome.finished then error(outcome.result, 0) end
   return outcome.result
end

--- The file at `path` is replaced only once all is written.
function torch.save(path, value, format, referenced) save(records.replace, path, 'close', value, format, referenced) end

function torch.load(path, format, referenced) return load(records.open(path), format, referenced) end

--- Like torch.load, but no function in the file becomes code, and objects of unknown classes become plain tables.
function torch.loadData(path, format, referenced)
   return load(records.open(path), format, referenced, {dataOnly = true})
end

function torch.serializeToStorage(value, format)
   local storage = save(torch.MemoryFile, 'w', 'storage', value, format)
   return storage:resize(storage:size() - 1)
end

function torch.serialize(value, format) return torch.serializeToStorage(value, format):string() end

function torch.deserialize(bytes, format)
   return load(records.over(torch.isTensor(bytes) and bytes:clone():storage() or bytes), format)
end

torch.deserializeFromStorage = torch.deserialize
torch.saveobj, torch.loadobj = torch.save, torch.load

--- For tools: the values in a row that a file holds, each as torch.loadData gives it, with their count in `n`; and a
-- table of the class that each object was saved as. What may be missing or misread is said on standard error.
-- With `keepsStubs`, a function that hid a method stays a stub, and the method does not take its place.
local function survey(path, keepsStubs)
   local savedNames = {}
   local values = load(records.open(path), nil, nil,
      {dataOnly = true, silent = true, series = true, savedNames = savedNames, keepsStubs = keepsStubs})
   if values.rest or values.doubt then
      io.stderr:write('th: ', values.rest or path .. ': more follows the first value', values.doubt or '', '\n')
   end
   return values, savedNames
end

--- For tools: torch.loadData with no notice.
local function loadDataQuietly(path) return load(records.open(path), nil, nil, {dataOnly = true, silent = true}) end

return {survey = survey, loadDataQuietly = loadDataQuietly}
