--- A file's contents as a tree, by the data-only load, for the tools that need no model code.
-- A node has a `value`, a `name`, a `parent`, a `depth`, and a `class` if it is an object. A table or an object is
-- opened into `children` at one place only, which its other nodes give as `original`. That is the shortest path to it,
-- except that a layer belongs in its container's `modules`.
require 'torch'
local survey = require('torch.serialize').survey

-- An nngraph keeps its layers in nodes, which chain together as deep as the graph is long.
local WIRING = {fg = true, bg = true, innode = true, outnode = true, forwardnodes = true, backwardnodes = true}

local function field(value, key) return type(value) == 'table' and rawget(value, key) or nil end

local function isGraph(object) return type(field(object, 'forwardnodes')) == 'table' and field(object, 'fg') end

-- Old graphs have no `modules`.
local function layersOf(graph)
   local layers = {}
   for _, node in ipairs(graph.forwardnodes) do layers[#layers + 1] = field(field(node, 'data'), 'module') end
   return layers
end

local RANKS = {number = 1, string = 2, boolean = 3}

local function precedes(a, b)
   if a.rank ~= b.rank then return a.rank < b.rank end
   return a.key < b.key
end

-- The entries of a table in order. A key that is not a plain value has no name, so it is numbered, and listed itself.
local function entriesOf(value, class)
   local entries, unnamed, hidden = {}, 0, class and isGraph(value) and WIRING or {}
   for key, item in next, value do
      local rank = RANKS[type(key)]
      if not rank then
         unnamed = unnamed + 1
         entries[#entries + 1] = {rank = 4, key = #entries, name = 'key#' .. unnamed, value = key}
         entries[#entries + 1] = {rank = 4, key = #entries, name = 'value#' .. unnamed, value = item}
      elseif not hidden[key] and not (class and key == '__typename') then
         entries[#entries + 1] = {rank = rank, key = rank == 1 and key or tostring(key), value = item}
         entries[#entries].name = rank == 1 and ('%.17g'):format(key) or tostring(key)
      end
   end
   table.sort(entries, precedes)
   return entries
end

local function isLayerList(node) return node and node.name == 'modules' and node.parent.class end

--- The top node of the file at `path`. If the file holds several values in a row, that is their list, with a `count`.
-- Also returns the class that each object was saved as. `keepsStubs` is for `survey`.
return function(path, keepsStubs)
   local values, classes = survey(path, keepsStubs)
   local top = values.n > 1 and {} or values[1]
   for i = 1, values.n > 1 and values.n or 0 do top[i] = values[i] end
   local isListed, isList = {}, {}
   for object in pairs(classes) do
      if isGraph(object) and not field(object, 'modules') then rawset(object, 'modules', layersOf(object)) end
      local layers = field(object, 'modules')
      if type(layers) == 'table' and not isList[layers] then
         isList[layers] = true
         for _, layer in next, layers do
            if classes[layer] then isListed[layer] = true end
         end
      end
   end

   local root = {value = top, depth = 0, class = classes[top], count = values.n > 1 and values.n}
   local opened, queue, shortcuts = {}, {root}, {}
   local function open(node)
      node.original = opened[node.value]
      if node.original or type(node.value) ~= 'table' then return end
      opened[node.value], node.children = node, entriesOf(node.value, node.class)
      for _, child in ipairs(node.children) do
         child.parent, child.depth, child.class = node, node.depth + 1, classes[child.value]
         child.isLayer = child.class and isLayerList(node)
         table.insert(isListed[child.value] and not child.isLayer and shortcuts or queue, child)
      end
   end
   local done, shortcutsDone = 0, 0
   while queue[done + 1] or shortcuts[shortcutsDone + 1] do
      if queue[done + 1] then
         done = done + 1
         open(queue[done])
      else
         shortcutsDone = shortcutsDone + 1
         open(shortcuts[shortcutsDone])
      end
   end
   return root, classes
end
