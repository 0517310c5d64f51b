--- Makes an error name its layer and the layer's place in the model: "layer 3.1.2 of nn.Sequential (nn.Linear): ...".
-- A pass has one pcall, around its outermost container. Below that, a call only notes where it is.
local kernels = require('nn.THNN').kernels

local errors = {}

-- For each of the `depth` containers that are calling a child: the container, the child and its index.
local containers, children, indices = setmetatable({}, {__mode = 'v'}), setmetatable({}, {__mode = 'v'}), {}
local depth, isProtected = 0, false

local function describePath(name)
   return ('layer %s of %s (%s)'):format(table.concat(indices, '.', 1, depth), torch.type(containers[1]), name)
end

-- By layer: its last description, and the indices and the model's class that it was made from.
local descriptions = setmetatable({}, {__mode = 'k'})

--- Names a layer that is running, with its place.
function errors.describe(layer)
   if depth == 0 then return torch.type(layer) end
   local known, model = descriptions[layer], torch.type(containers[1])
   local isCurrent = known and #known == depth and known.model == model
   for level = 1, depth do isCurrent = isCurrent and known[level] == indices[level] end
   if not isCurrent then
      known = {text = describePath(torch.type(layer)), model = model, unpack(indices, 1, depth)}
      descriptions[layer] = known
   end
   return known.text
end

-- The list of containers after the cause is worded as in Torch7, for scripts that search it.
local function locate(problem)
   local name, lines = torch.type(children[depth]), {}
   local cause = problem:sub(1, #name + 2) == name .. ': ' and problem:sub(#name + 3) or problem
   for level = 1, depth do
      lines[level] = ('In %s module of %s:\n'):format(indices[level], torch.type(containers[level]))
   end
   return ('%s: %s\n%s%s'):format(describePath(name), cause, table.concat(lines), name)
end

local function finish(finished, ...)
   isProtected = false
   if finished then return ... end
   local problem = depth > 0 and locate(tostring((...))) or ...
   depth = 0
   error(problem, 0)
end

--- Wraps a container's method, so that an error in a child gains the child's place.
function errors.locating(method)
   return function(self, a, b, c)
      if isProtected then return method(self, a, b, c) end
      isProtected = true
      return finish(pcall(method, self, a, b, c))
   end
end

-- With more than three arguments, or none, `a` is a list of them.
local function invoke(child, method, count, a, b, c)
   if count == 1 then return child[method](child, a) end
   if count == 2 then return child[method](child, a, b) end
   if count == 3 then return child[method](child, a, b, c) end
   return child[method](child, unpack(a, 1, count))
end

-- It is not variadic, since LuaJIT cannot compile the return from such a function once that has called a kernel.
local function call(container, child, index, method, count, a, b, c)
   if not isProtected then
      isProtected = true
      return finish(pcall(call, container, child, index, method, count, a, b, c))
   end
   local level = depth + 1
   depth, containers[level], children[level], indices[level] = level, container, child, index
   local result = invoke(child, method, count, a, b, c)
   depth = level - 1
   return result
end

--- Returns `child[method](child, ...)`, for the container's child number `index`.
function errors.call(container, child, index, method, ...)
   local count = select('#', ...)
   if count == 0 or count > 3 then return call(container, child, index, method, count, {...}) end
   return call(container, child, index, method, count, ...)
end

-- Errors of native functions

--- `return errors.keepFrame(f())` is `return f()` without the tail call, which would take `self` off the stack.
function errors.keepFrame(...) return ... end

local ROOT = debug.getinfo(1, 'S').source:match('^(.*)nn/support/errors%.lua$') or ''
local OUR_PACKAGES = {nn = true, nngraph = true, cudnn = true, torch = true}

local function isOurs(frame)
   if frame.what == 'C' or frame.what == 'tail' then return true end
   return frame.source:sub(1, #ROOT) == ROOT and OUR_PACKAGES[frame.source:match('^%w+', #ROOT + 1)]
end

local function isLayer(value) return torch.isTypeOf(value, 'nn.Module') or torch.isTypeOf(value, 'nn.Criterion') end

-- The layer or criterion whose own code is running, if that is ours. Any that it is made of count as part of it.
local function runningLayer()
   local layer
   for level = 3, math.huge do
      local frame = debug.getinfo(level, 'Sf')
      if not (frame and isOurs(frame)) then return layer end
      if frame.func == call then return children[depth] end
      local name, value = debug.getlocal(level, 1)
      if name == 'self' and isLayer(value) then layer = value end
   end
end

-- What a mismatch of signatures means to the user of a layer, who has not seen the call.
local function explainArguments(types)
   local first
   for name in types:gmatch('torch%.%a+Tensor') do
      if not (name:find('Long') or name:find('Byte')) then -- indices and masks
         first = first or name
         if name ~= first then return ('expected tensors of one type, got %s and %s'):format(first, name) end
      end
   end
   local culprit = types:match('table') or types:match('^%((%l+)[,)]') or types:match('^%([%w.]+, (nil),')
   return culprit and 'expected a tensor, got a ' .. culprit or types
end

-- The boundary calls this with each message, as in "add: inconsistent tensor size", before it raises that.
debug.getregistry()['torch7rs.rewordError'] = function(message)
   local layer = runningLayer()
   if not layer then return end
   local name, cause = message:match('^([%w_]+): (.*)')
   local types = message:match('invalid arguments: (%b())')
   cause = types and 'invalid arguments: ' .. explainArguments(types) or kernels[name] and cause or message
   return torch.type(layer) .. ': ' .. cause
end

return errors
