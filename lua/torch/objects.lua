--- Writes and reads graphs of Lua values, as the records that crates/th/src/t7.rs describes.
-- A class may take over with `write(file)` and `read(file, version)` methods, which usually come back here.
local c = require 'torch.c'
local compat = require 'torch.compat'
local records = require('torch7rs.file').records
local unknownClasses = require 'torch.unknownClasses'
local substitutes = require 'torch.substitutes'

local PLAIN_TAGS = {['nil'] = 0, number = 1, string = 2, boolean = 5}
local TABLE, OBJECT, PLAIN_FUNCTION, OLD_FUNCTION, FUNCTION = 3, 4, 6, 7, 8

local ESCAPE = 27 -- what the bytecode of every Lua starts with

local MAX_DEPTH = 50000
-- A Lua stack is small, so each run of this many levels gets that of a new coroutine.
local LEVELS_PER_STACK = 500

local upvalueid, upvaluejoin = debug.upvalueid, debug.upvaluejoin -- Lua 5.1 has neither

local objects = {}

local State = {}

--- What a file remembers between objects. It lives in the file's environment, and so no longer than the file.
local function stateOf(file)
   local state = compat.getenv(file)
   if getmetatable(state) == State then return state end
   state = setmetatable({
      referenced = true,
      depth = 0,
      indices = {}, written = {}, count = 0, -- identity -> index; index -> value, which keeps its address in use
      upvalueIds = {}, upvalueCount = 0,
      trail = {},                            -- depth -> the name under which the value there is being written
      loaded = {}, natives = 0,              -- index -> value; how many of them are tensors, storages and the like
      upvalueOwners = {},
      fields = 0,                            -- how many have been copied into objects
      notices = {},                          -- the set of things to tell the user
   }, State)
   compat.setenv(file, state)
   return state
end
objects.state = stateOf

--- Returns `body(file, state)`. Even if that fails, it closes the file and lets go of the objects that it remembers.
function objects.using(file, body)
   local finished, result = pcall(body, file, stateOf(file))
   records.abandon(file)
   compat.setenv(file, {})
   if not finished then error(result, 0) end
   return result
end

local function fail(format, ...) error(format:format(...), 0) end

-- Puts the file's name and offset in front of a message, once.
local function located(file, problem)
   if type(problem) ~= 'string' then return problem end
   local location = records.location(file) .. ': '
   local _, last = problem:find(location, 1, true)
   return location .. problem:sub((last or 0) + 1)
end

--- Calls `step(file, state, a, b)` one level down.
local function descend(step, file, state, a, b)
   local depth = state.depth
   state.depth = depth + 1
   local finished, result = true
   if depth % LEVELS_PER_STACK ~= 0 then
      result = step(file, state, a, b)
   elseif depth == 0 then
      finished, result = pcall(step, file, state, a, b)
   elseif depth < MAX_DEPTH then
      finished, result = coroutine.resume(coroutine.create(step), file, state, a, b)
   else
      finished, result = false, ('tables and objects nest more than %d deep'):format(MAX_DEPTH)
   end
   state.depth = depth
   if not finished then error(depth == 0 and located(file, result) or result, 0) end
   return result
end

local function methodOf(className, name)
   local class = className and torch.getmetatable(className)
   local method = class and (class['__' .. name] or class[name])
   return type(method) == 'function' and method
end

-- Writing -------------------------------------------------------------------------------------------------------------

--- The tag that a value is written with, or nil if it cannot be.
local function tagOf(value)
   local kind = type(value)
   if PLAIN_TAGS[kind] then return PLAIN_TAGS[kind] end
   local className = torch.typename(value)
   if className and torch.factory(className) then return OBJECT end
   if kind == 'table' then return TABLE end
   if kind == 'function' and pcall(string.dump, value) then return FUNCTION end
end
objects.tagOf = tagOf

-- The way from the outermost value to the one at `depth`, as `<?>.modules.1.weight`.
local function trailTo(state, depth)
   local names = {}
   for level = 1, depth do
      local name = state.trail[level]
      if name then names[#names + 1] = (type(name) == 'string' or type(name) == 'number') and name or '<?>' end
   end
   return table.concat(names, '.')
end

local write

-- Starts a new record, and returns its index.
local function begin(file, state, tag)
   state.count = state.count + 1
   records.writeReference(file, tag, state.count)
   return state.count
end

-- Writes the body of a table from a flat list of its keys and values. `entries.name`, if set, stands for every key in a
-- trail.
local function writeEntries(file, state, entries, hook)
   file:writeInt(entries.count)
   for i = 1, 2 * entries.count, 2 do
      write(file, state, entries[i], '<?>', hook)
      write(file, state, entries[i + 1], entries.name or entries[i], hook)
   end
end

local function add(entries, key, value)
   if value == nil then return end
   entries.count = entries.count + 1
   entries[2 * entries.count - 1], entries[2 * entries.count] = key, value
end

-- The format wraps an object's fields and a function's upvalues in tables. This starts one that only the file has, so
-- nothing need remember it, and calls `body(file, state, a, b)` to write what it holds.
local function wrap(file, state, name, body, a, b)
   state.trail[state.depth + 1] = name
   begin(file, state, TABLE)
   descend(body, file, state, a, b)
end

local function writeTable(file, state, value, hook)
   local count = 0
   for _ in pairs(value) do count = count + 1 end
   file:writeInt(count)
   for key, item in pairs(value) do
      write(file, state, key, '<?>', hook)
      write(file, state, item, key, hook)
   end
end

local function writeInstance(file, state, object, hook)
   local className = torch.typename(object)
   records.writeClass(file, className, torch.version(object))
   local method = methodOf(className, 'write')
   if method then return method(object, file) end
   if type(object) ~= 'table' then
      fail('<%s> is a non-serializable Torch object at %s', className, trailTo(state, state.depth))
   end
   local fields = {count = 0}
   for key, value in pairs(object) do
      if tagOf(value) then
         add(fields, key, value)
      else
         print(('$ Warning: cannot write object field <%s> of <%s> %s')
            :format(tostring(key), className, trailTo(state, state.depth)))
      end
   end
   wrap(file, state, className, writeEntries, fields, hook)
end

-- Closures that share a variable give it one number.
local function upvalueNumber(state, closure, slot)
   local variable = upvalueid(closure, slot)
   if not state.upvalueIds[variable] then
      state.upvalueCount = state.upvalueCount + 1
      state.upvalueIds[variable] = state.upvalueCount
   end
   return state.upvalueIds[variable]
end

local function writeUpvalues(file, state, closure, hook)
   local count = debug.getinfo(closure, 'u').nups
   file:writeInt(count)
   for slot = 1, count do
      local name, value = debug.getupvalue(closure, slot)
      local upvalue = {count = 0, name = name}
      add(upvalue, 'name', name)
      add(upvalue, 'id', upvalueid and upvalueNumber(state, closure, slot))
      if name ~= compat.GLOBALS_UPVALUE then add(upvalue, 'value', value) end
      records.write(file, slot)
      wrap(file, state, false, writeEntries, upvalue, hook)
   end
end

local function writeFunction(file, state, closure, hook)
   records.writeText(file, string.dump(closure))
   wrap(file, state, false, writeUpvalues, closure, hook)
end

local WRITERS = {[TABLE] = writeTable, [OBJECT] = writeInstance, [FUNCTION] = writeFunction}

function write(file, state, original, name, hook)
   local value = original
   if hook then value = hook(original) end
   if PLAIN_TAGS[type(value)] then return records.write(file, value) end

   state.trail[state.depth + 1] = name
   local tag = tagOf(value) or fail('Unwritable object <%s> at %s', type(value), trailTo(state, state.depth + 1))
   -- Several handles may stand for one native object.
   local identity = (type(original) == 'userdata' or type(original) == 'cdata') and c.identity(original) or original
   local remembered = state.referenced and not PLAIN_TAGS[type(original)]
   local index = remembered and state.indices[identity]
   if index then return records.writeReference(file, tag, index) end

   index = begin(file, state, tag)
   if remembered then state.indices[identity], state.written[index] = index, original end
   -- Such an object stays a bare reference, which the reader must find in its `loaded`.
   if state.isByReference and state.isByReference(value, index) then return end
   descend(WRITERS[tag], file, state, value, hook)
end

--- file:writeObject(value [, name [, hook]]). Errors call the value `name`; `hook(x)` is written in place of each x.
function objects.write(file, value, name, hook) write(file, stateOf(file), value, name or '<?>', hook) end

-- Reading -------------------------------------------------------------------------------------------------------------

local read
local readers = {}

local function remember(state, index, value)
   if state.referenced then state.loaded[index] = value end
   return value
end

local function readTable(file, state, what)
   local value = read(file, state)
   return type(value) == 'table' and value or fail('damaged: expected a table of %s, got a %s', what, type(value))
end

readers[TABLE] = function(file, state, index)
   local result = remember(state, index, {})
   for _ = 1, records.readEntries(file) do
      local key = read(file, state)
      if key == nil or key ~= key then fail('damaged: a table has the key %s', tostring(key)) end
      result[key] = read(file, state)
   end
   return result
end

-- The body of an object whose class has no `read`. Unless the class wrote it, that is a new table, with a later index.
local function readFields(file, state, object, index, name)
   local offset, isUnknown = file:position() - 1, not torch.typename(object)
   local found, value, tag = pcall(records.read, file)
   if not found and records.isAtEnd(file) then error(value, 0) end
   local known = state.referenced and state.loaded[value]
   if not found or tag ~= TABLE or type(known or {}) ~= 'table' or isUnknown and (known or value <= index) then
      fail('the %s at offset %d is not a table of fields: it is damaged, or its class has a `write` method and must be '
         .. 'defined', substitutes.shown(name), offset)
   end
   for key, item in pairs(known or descend(readers[TABLE], file, state, value)) do
      object[key], state.fields = item, state.fields + 1
   end
   -- Or else many objects that name one large table would take the square of the file's size.
   if known and state.fields > offset then fail('damaged: objects have more fields than the file has bytes') end
   if isUnknown then unknownClasses.note(state, name, offset) end
end

readers[OBJECT] = function(file, state, index)
   local savedName, version = records.readClass(file)
   local className = torch.factory(savedName) and savedName or substitutes.class(state, savedName)
   local object = remember(state, index, className and torch.factory(className)(file) or {})
   local method = methodOf(className, 'read') or not className and unknownClasses.reader(savedName)
   if method then
      method(object, file, version)
   elseif type(object) == 'table' then
      if not className and unknownClasses.hasHeader(savedName, version) then read(file, state) end
      readFields(file, state, object, index, savedName)
   else
      fail('cannot load objects of class <%s>', className)
   end
   if type(object) == 'table' then
      substitutes.complete(state, object, savedName)
   else
      state.natives = state.natives + 1
   end
   if state.savedNames then state.savedNames[object] = savedName end
   return object
end

local function shareUpvalue(state, closure, slot, id)
   local owner = state.upvalueOwners[id]
   if owner then return upvaluejoin(closure, slot, owner.closure, owner.slot) end
   state.upvalueOwners[id] = {closure = closure, slot = slot}
end

readers[FUNCTION] = function(file, state, index, tag)
   local bytecode = records.readText(file)
   local closure, problem = nil, 'the file was loaded as data'
   if not state.dataOnly then
      if bytecode:byte() ~= ESCAPE then fail('damaged: a function is not bytecode') end
      closure, problem = loadstring(bytecode, '=bytecode')
   end
   local result = closure or substitutes.lostFunction(state, records.location(file), problem)
   if tag ~= PLAIN_FUNCTION then remember(state, index, result) end

   local upvalues = readTable(file, state, 'upvalues')
   for slot = 1, closure and debug.getinfo(closure, 'u').nups or 0 do
      local upvalue = upvalues[slot]
      if tag ~= FUNCTION then upvalue = {value = upvalue} end
      if type(upvalue) ~= 'table' then fail('damaged: a function lacks upvalue %d', slot) end
      debug.setupvalue(closure, slot, upvalue.name == compat.GLOBALS_UPVALUE and _G or upvalue.value)
      if upvaluejoin and upvalue.id then shareUpvalue(state, closure, slot, upvalue.id) end
   end
   return result
end
readers[PLAIN_FUNCTION], readers[OLD_FUNCTION] = readers[FUNCTION], readers[FUNCTION]

function read(file, state)
   local value, tag = records.read(file)
   if not tag then return value end
   local known = state.referenced and tag ~= PLAIN_FUNCTION and state.loaded[value]
   return known or descend(readers[tag], file, state, value, tag)
end

--- Whether the next value is a table. A pipe cannot be looked into, and gives false.
function objects.isTableNext(file)
   local start = file:position()
   if records.isAtEnd(file) or not pcall(file.seek, file, start) then return false end
   local tag = file:readInt()
   file:seek(start)
   return tag == TABLE
end

--- file:readObject()
function objects.read(file)
   local state = stateOf(file)
   if state.depth > 0 then return read(file, state) end
   local finished, value = pcall(read, file, state)
   if not finished then error(located(file, value), 0) end
   if not state.silent then substitutes.announce(state) end
   return value
end

--- A deep copy, as writing and reading would make it. Only the structure passes through the file: each storage is
-- copied directly, to the GPU that is current when it is read, so nothing visits the host.
function objects.copy(value)
   return objects.using(torch.MemoryFile():binary(), function(file, state)
      local storages = {}
      function state.isByReference(object, index)
         storages[index] = torch.isStorage(object) and object or nil
         return storages[index]
      end
      setmetatable(state.loaded, {__index = function(loaded, index)
         local storage = storages[index]
         if storage then loaded[index] = storage.new(storage:size()):copy(storage) end
         return rawget(loaded, index)
      end})
      file:writeObject(value)
      return file:seek(1):readObject()
   end)
end

return objects
