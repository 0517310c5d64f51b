--- Lists that also map each member to its position.
local lists = {}

--- Appends `member` unless it is there already. Returns its position.
function lists.addUnique(list, member)
   if not list[member] then
      list[#list + 1] = member
      list[member] = #list
   end
   return list[member]
end

-- `isOpen` is true of a node while its descendants are being explored, and false afterwards.
local function explore(nodes, isOpen)
   for _, node in ipairs(nodes) do
      if isOpen[node] then return true end
      if isOpen[node] == nil then
         isOpen[node] = true
         if explore(node.children, isOpen) then return true end
         isOpen[node] = false
      end
   end
   return false
end

--- Whether any cycle can be reached from the given nodes.
function lists.reachCycle(nodes) return explore(nodes, {}) end

return lists
