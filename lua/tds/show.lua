--- A container as text: its first entries, one under the other.
local MOST_ENTRIES = 20
local MAX_DEPTH = 50

local PLAIN = {string = true, number = true, boolean = true}

local function isContainer(value) return torch.typename(value) == 'tds.Hash' or torch.typename(value) == 'tds.Vec' end

-- `path` is the set of the containers that are being shown, and `depth` is their number.
local function show(container, path, depth)
   local class, identity = torch.typename(container), torch.pointer(container)
   local heading = ('%s[%d]{'):format(class, #container)
   if path[identity] or depth == MAX_DEPTH then return heading .. '...}' end

   local labels, texts, width = {}, {}, 0
   path[identity] = true
   for key, value in pairs(container) do
      local label = class == 'tds.Vec' and ('%5d'):format(key) or PLAIN[type(key)] and tostring(key) or torch.type(key)
      labels[#labels + 1], width = label, math.max(width, #label)
      texts[#labels] = isContainer(value) and show(value, path, depth + 1) or tostring(value)
      if #labels == MOST_ENTRIES then break end
   end
   path[identity] = nil

   local lines, margin = {heading}, '\n' .. (' '):rep(width + 3)
   for i, label in ipairs(labels) do
      lines[i + 1] = label .. (' '):rep(width - #label) .. ' : ' .. texts[i]:gsub('\n([^\n])', margin .. '%1')
   end
   if #container > MOST_ENTRIES then lines[#lines + 1] = '...' end
   return table.concat(lines, '\n') .. '\n}'
end

return function(container) return show(container, {}, 0) end
