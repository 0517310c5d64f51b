--- `th --export FILE OUT`: writes a file's weights and running statistics as safetensors, each under its path.
-- What a class of unknown code keeps cannot be judged, so every tensor goes but those known to be scratch space.
require 'torch'
local outline = require 'torch.checkpoint.outline'
local safetensors = require 'torch.checkpoint.safetensors'

local MAX_DEPTH = 1000

-- A few bytes of a file can describe a vast tensor that repeats one element.
local MOST_REPEATS = 2^24

-- A field, and a pattern for the classes in which it is scratch space.
local SCRATCH = {indices = '^nn%..*Pooling$', noise = '^nn%..*Dropout$'}
for name in ([[
   output gradInput finput fgradInput _input _output _gradInput _gradOutput _ones addBuffer save_mean save_std
]]):gmatch('%S+') do SCRATCH[name] = '' end

-- An object's buffers, its gradients (`gradWeight` beside `weight`), and its shapes.
local function isScratch(node)
   local owner = node.parent
   if not owner.class or type(node.value) == 'table' and node.class then return false end
   local initial, rest = node.name:match('^grad(%u)(.*)')
   return SCRATCH[node.name] and owner.class:find(SCRATCH[node.name]) or node.class == 'torch.LongStorage'
      or initial and rawget(owner.value, initial:lower() .. rest) ~= nil
end

local function tensorOf(value, path)
   if torch.isStorage(value) then value = torch[torch.type(value):match('(%a+)Storage') .. 'Tensor'](value) end
   if not torch.isTensor(value) or value:dim() == 0 then return nil end
   if value:nElement() > value:storage():size() + MOST_REPEATS then
      error(('%s repeats %d elements into %d'):format(path, value:storage():size(), value:nElement()), 0)
   end
   return value
end

local function isInScratch(node)
   while node.parent and not isScratch(node) do node = node.parent end
   return node.parent ~= nil
end

-- The node whose children go under this one's path. A layer that is listed twice is exported under both paths, and any
-- other table once: where it was opened, unless that is scratch space.
local function sourceOf(node)
   local original = node.original
   if not original or node.isLayer then return original or node end
   if original.isClaimed or not isInScratch(original) then return node end
   original.isClaimed = true
   return original
end

local function collect(archive, node, path, enclosing, depth)
   local source = sourceOf(node)
   local tensor = tensorOf(node.value, path or 'the tensor')
   if tensor then return archive:add(path or 'tensor', tensor) end
   if not source.children or enclosing[source] then return end
   if depth > MAX_DEPTH then error(('tables nest more than %d deep, too deep to name'):format(MAX_DEPTH), 0) end
   if node.class then archive:note(path or '', node.class) end
   enclosing[source] = true
   for _, child in ipairs(source.children) do
      if not isScratch(child) then
         collect(archive, child, path and path .. '.' .. child.name or child.name, enclosing, depth + 1)
      end
   end
   enclosing[source] = nil
end

--- Returns the number of tensors that it wrote.
return function(path, target)
   local archive = safetensors.new()
   collect(archive, outline(path), nil, {}, 0)
   if not archive.entries[1] then error(path .. ': there is no tensor to export', 0) end
   archive:save(target)
   return #archive.entries
end
