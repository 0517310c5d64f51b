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

--- Whether any cycle can be reached from the given nodes.
function lists.reachCycle(nodes)
   local isOpen = {} -- true while a node's descendants are being explored, and false afterwards
   local function explore(list)
      for _, node in ipairs(list) do
         if isOpen[node] then return true end
         if isOpen[node] == nil then
            isOpen[node] = true
            if explore(node.children) then return true end
            isOpen[node] = false
         end
      end
      return false
   end
   return explore(nodes)
end

return lists
