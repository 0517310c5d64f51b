--- Loads the model in a checkpoint for `th --export` to run, and makes no code from the file.
local outline = require 'torch.checkpoint.outline'
local quote = require 'torch.quote'
local shown = require('torch.substitutes').shown

local function looksLikeLayer(value) return type(value) == 'table' and rawget(value, 'output') ~= nil end

local function undefined() error('its class is not defined: name the file that defines it with -l', 0) end

-- A layer of an unknown class gets a class that fails when it runs, unless a rule is registered for it. Class names
-- are keys of Lua's registry, so one that is taken there is left alone.
local function defineStandIns(classes)
   for object, name in pairs(classes) do
      if looksLikeLayer(object) and not getmetatable(object) and name:find('^%a[%w_.]*$') then
         if debug.getregistry()[name] == nil then
            local class = torch.class(name, 'nn.Module', {})
            class.updateOutput = undefined
            function class:evaluate()
               (type(self.modules) == 'table' and nn.Container or nn.Module).evaluate(self)
            end
         end
         setmetatable(object, torch.getmetatable(name))
      end
   end
end

local function pathOf(node) return node.parent.parent and pathOf(node.parent) .. '.' .. node.name or node.name end

-- A path as it is typed in a shell, without the C0 and C1 controls by which a file could steer the terminal.
local function typed(path)
   return path:find('^[%w_.-]+$') and path or quote((path:gsub('%c', '?'):gsub('\194[\128-\159]', '?')))
end

local function isModel(node) return torch.isTypeOf(node.value, 'nn.Module') end

-- The models that are no part of another, or of a criterion.
local function modelsIn(root)
   local found, queue = {}, {root}
   for _, node in ipairs(queue) do
      if isModel(node) then
         found[#found + 1] = not node.original and node or nil
      elseif not torch.isTypeOf(node.value, 'nn.Criterion') then
         for _, child in ipairs(node.children or {}) do queue[#queue + 1] = child end
      end
   end
   return found
end

-- A key may have a dot in it.
local function nodeAt(node, path)
   for _, child in ipairs((node.original or node).children or {}) do
      if path == child.name then return child end
      local found = path:sub(1, #child.name + 1) == child.name .. '.' and nodeAt(child, path:sub(#child.name + 2))
      if found then return found end
   end
end

local function listing(models)
   local lines = {}
   for i, node in ipairs(models) do
      local option = node.parent and '--model ' .. typed(pathOf(node)) or 'no --model'
      lines[i] = ('\n  %s  %s'):format(option, shown(node.class))
   end
   return table.concat(lines)
end

--- The model at `place` in the file at `path`, or without a place the only one.
return function(path, place)
   require 'nngraph'
   require 'cudnn.layers.standalone'
   require 'cunn.DataParallelTable'
   require 'upscale.w2nn'
   local root, classes = outline(path, true)
   defineStandIns(classes)
   local chosen, models = place and nodeAt(root, place), modelsIn(root)
   if chosen and isModel(chosen) then return chosen.value end
   if not models[1] then error(path .. ': there is no model in it', 0) end
   if place then error(('%s: there is no model at %s. There is:%s'):format(path, place, listing(models)), 0) end
   if models[2] then error(('%s: it has %d models. Choose one:%s'):format(path, #models, listing(models)), 0) end
   return models[1].value
end
