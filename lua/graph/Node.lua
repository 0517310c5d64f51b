--- A node holds any `data`, and a list of `children`. Its `id` is its position in the graph that last took it in.
local compat = require 'torch.compat'
local lists = require 'graph.lists'

local Node = torch.class('graph.Node')

function Node:__init(data)
   self.data, self.children, self.id, self.visited, self.marked = data, {}, 0, false, false
end

--- Takes a node or a list of nodes.
function Node:add(child)
   if torch.type(child) ~= 'table' then
      lists.addUnique(self.children, child)
      return
   end
   for _, each in ipairs(child) do self:add(each) end
end

function Node:label() return tostring(self.data) end

--- Calls `before` and `after` around the descendants of each node, passing over nodes whose `visited` is set.
function Node:visit(before, after)
   if self.visited then return end
   if before then before(self) end
   for _, child in ipairs(self.children) do child:visit(before, after) end
   if after then after(self) end
end

-- Depth first, children before their parents.
local function depthFirst(start, flag)
   local order = {}
   start:visit(function(node) node[flag] = true end, function(node) order[#order + 1] = node end)
   return order
end
compat.neverCompile(depthFirst)

local function breadthFirst(start, flag)
   local queue = {start}
   start[flag] = true
   for _, node in ipairs(queue) do
      for _, child in ipairs(node.children) do
         if not child[flag] then queue[#queue + 1], child[flag] = child, true end
      end
   end
   return queue
end

-- A traversal calls a function on each node. Its "dirty" form leaves `flag` set on the nodes, and returns them.
local function traversal(name, flag, order)
   Node[name .. '_dirty'] = function(self, visit)
      local nodes = order(self, flag)
      for _, node in ipairs(nodes) do visit(node) end
      return nodes
   end

   Node[name] = function(self, visit)
      local nodes = order(self, flag)
      for _, node in ipairs(nodes) do node[flag] = false end
      for _, node in ipairs(nodes) do visit(node) end
   end
end

traversal('dfs', 'visited', depthFirst)
traversal('bfs', 'marked', breadthFirst)

function Node:hasCycle() return lists.reachCycle{self} end

--- The graph of this node and its descendants.
function Node:graph()
   local edges, result = {}, graph.Graph()
   self:bfs(function(node)
      for _, child in ipairs(node.children) do edges[#edges + 1] = graph.Edge(node, child) end
   end)
   result:add(edges)
   return result
end
compat.neverCompile(Node.graph)
