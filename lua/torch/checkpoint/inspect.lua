--- `th --inspect FILE`: prints a file's structure, with the class and the shape of each tensor.
require 'torch'
local outline = require 'torch.checkpoint.outline'
local shape = require('torch.format').shape

local MAX_DEPTH = 100
local MOST_SETTINGS = 24 -- plain values that are shown for one table
local LONGEST_TEXT = 60

-- Text from the file must not steer the terminal.
local function printable(text)
   local start = text:sub(1, LONGEST_TEXT):gsub('[^ -~]', function(byte) return ('\\%03d'):format(byte:byte()) end)
   return #text > LONGEST_TEXT and start .. '...' or start
end

local PLAIN = {
   ['nil'] = tostring,
   boolean = tostring,
   number = function(number) return ('%.14g'):format(number) end,
   string = function(text) return "'" .. printable(text) .. "'" end,
}

local function pathOf(node)
   if not node.parent then return 'the whole' end
   if node.depth > MAX_DEPTH then return 'one that lies too deep to show' end
   return (node.parent.parent and pathOf(node.parent) .. '.' or '') .. printable(node.name)
end

local function describe(node)
   local value, kind = node.value, node.class and printable(node.class) or type(node.value)
   if node.count then return node.count .. ' values in a row' end
   if PLAIN[type(value)] then return PLAIN[type(value)](value) end
   if node.original then return ('%s, the same as %s'):format(kind, pathOf(node.original)) end
   if torch.isStorage(value) then return ('%s of %d'):format(kind, value:size()) end
   return torch.isTensor(value) and kind .. ' ' .. shape(value) or kind
end

-- Plain values share the line of their table.
local function show(node, name)
   local words, nested, settings = {describe(node)}, {}, 0
   for _, child in ipairs(node.children or {}) do
      if PLAIN[type(child.value)] and not node.count then
         settings = settings + 1
         if settings <= MOST_SETTINGS then words[#words + 1] = printable(child.name) .. '=' .. describe(child) end
      else
         nested[#nested + 1] = child
      end
   end
   if settings > MOST_SETTINGS then words[#words + 1] = ('and %d more'):format(settings - MOST_SETTINGS) end
   if node.depth == MAX_DEPTH and nested[1] then words[#words + 1], nested = 'and more, too deep to show', {} end
   io.write(('  '):rep(node.depth), name, ': ', table.concat(words, ' '), '\n')
   for _, child in ipairs(nested) do show(child, printable(child.name)) end
end

return function(path) show((outline(path)), path) end
