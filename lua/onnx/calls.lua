--- Records the native calls of a forward pass. Each call still runs, which gives the sizes, checks the operands and
-- folds the constants. If an operand depends on the input, the function's rule also says what its results hold.
local lists = require 'onnx.lists'
local memory = require 'onnx.memory'
local ownerOf = require('torch.c').ownerOf
local rules = require 'onnx.rules'
local setTracer = require('torch7rs.onnx').setTracer

local set = lists.set

-- These look at a layout or make one. Some give an element instead of a view of it, which reads a value.
local SIZES = set 'size __len nElement numel stride isSize isSameSizeAs'
local VIEWS = set [[
   dim nDimension storage storageOffset isContiguous isSetTo __device new set resize resizeAs narrow sub
   transpose t permute unfold view viewAs expand expandAs
   reshapeAs View_updateOutput Reshape_updateOutput splitAs
]]
local ADDRESSES = set 'pointer identity cdata'
local VIEWS_OR_ELEMENTS = set 'select squeeze __index SplitTable_updateOutput'

-- With no rule, a function can still write constants over a buffer.
local NO_RULE = {results = {'out', 'output'}, isWriteOnly = {out = true, output = true}}

local function pack(finished, ...) return finished and {n = select('#', ...), ...} or error((...), 0) end

-- The list of a call's results. By way of pcall, an error does not give this file as its place.
local function run(call, ...) return pack(pcall(call, ...)) end

-- Whether `test` holds for a tensor or a storage among the arguments, or in a list among them.
local function any(named, test, skipped)
   for name, value in pairs(named) do
      if not (skipped and skipped[name]) then
         if torch.isTensor(value) or torch.isStorage(value) then
            if test(value) then return true end
         elseif type(value) == 'table' and any(value, test) then
            return true
         end
      end
   end
   return false
end

local function varies(x) return memory.isKnown(x) and (torch.isStorage(x) or x:dim() > 0 and memory.read(x).varies) end
local function isRagged(x) return torch.isTensor(x) and memory.isKnown(x) and memory.read(x).ragged end

local function isPlain(value)
   if type(value) == 'table' then return isPlain(value[1]) end
   return value ~= nil and type(value) ~= 'userdata'
end

local function shown(name) return (name:gsub('^_+', '')) end
local function readsValue(name) return ('it reads a value into Lua (%s)'):format(shown(name)) end

local function isTracedStorage(x) return torch.isStorage(x) and memory.isKnown(x) end

-- Runs a call, and returns the list of its results. Calls `fail(reason)` if it cannot be exported.
local function record(fail, call, name, named, ...)
   local rule = rules.functions[name] or NO_RULE
   if ADDRESSES[name] or not (rule.isRandom or any(named, memory.isKnown)) then return run(call, ...) end
   if any(named, isTracedStorage, {storage = true}) then
      fail(('it gives %s the storage of a tensor that depends on the input'):format(shown(name)))
   end
   if SIZES[name] and any(named, isRagged) then fail('it reads a size that depends on the values of the input') end
   if SIZES[name] or VIEWS[name] then return run(call, ...) end
   if VIEWS_OR_ELEMENTS[name] and not named.mask then
      local returned = run(call, ...)
      if isPlain(returned[1]) and any(named, varies) then fail(readsValue(name)) end
      return returned
   end

   -- The rule goes first, since the call may overwrite its operands. For bad ones, the call's error is clearer.
   local isTraced = rule.isRandom or any(named, varies, rule.isWriteOnly)
   local values = isTraced and rule.build and {pcall(rule.build, named)} or {true}
   local built = table.remove(values, 1)
   local returned = run(call, ...)
   if isTraced then
      if isPlain(returned[1]) and not named[rule.results[1]] then
         fail(rule.isRandom and 'it draws a random number in Lua' or readsValue(name))
      end
      if not rule.build or named.storage then fail(('%s has no ONNX form'):format(shown(name))) end
      if not built then fail(type(values[1]) == 'table' and values[1].reason or tostring(values[1])) end
   end
   for i, result in ipairs(rule.results) do
      local x = named[result] or rule.build and returned[i]
      local isUnchanged = name == 'contiguous' and rawequal(x, named.x)
      if torch.isTensor(x) and not isUnchanged then
         memory.write(x, isTraced and (values[i] or ('it reads the %s of %s'):format(result, shown(name))) or nil)
      end
   end
   return returned
end

--- A tracer for `setTracer`. It calls `fail(reason)`, which must raise, for what cannot be exported.
return function(fail)
   local function tracer(call, name, named, ...)
      for parameter, value in pairs(named) do named[parameter] = ownerOf(value) or value end
      local rewrite = rules.rewrites[name]
      if rewrite and any(named, memory.isKnown) and rewrite.applies(named) then
         setTracer(tracer)
         return rewrite.run(named, ...)
      end
      local finished, returned = pcall(record, fail, call, name, named, ...)
      setTracer(tracer)
      if not finished then error(returned, 0) end
      return unpack(returned, 1, returned.n)
   end
   return tracer
end
