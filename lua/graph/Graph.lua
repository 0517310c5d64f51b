--- A graph is a list of `edges`, and the list of their `nodes` in order of appearance.
local compat = require 'torch.compat'
local dot = require 'graph.dot'
local lists = require 'graph.lists'

local Edge = torch.class('graph.Edge')

function Edge:__init(from, to, weight) self.from, self.to, self.weight = from, to, weight end

local Graph = torch.class('graph.Graph')

function Graph:__init() self.nodes, self.edges = {}, {} end

--- Takes an edge or a list of edges. The end of an edge becomes a child of its start.
function Graph:add(edge)
   if torch.type(edge) == 'table' then
      for _, each in ipairs(edge) do self:add(each) end
      return
   end
   if type(edge) ~= 'table' or not (edge.from and edge.to) then
      error('graph.Graph: expected an edge or a list of edges, got ' .. torch.type(edge), 2)
   end
   lists.addUnique(self.edges, edge)
   for _, node in ipairs{edge.from, edge.to} do node.id = lists.addUnique(self.nodes, node) end
   edge.from:add(edge.to)
end

-- A graph of new nodes with the same data, and the map from old nodes to new.
local function rebuild(self, start, finish)
   local result, twins = graph.Graph(), {}
   for _, node in ipairs(self.nodes) do twins[node] = node.new(node.data) end
   for _, edge in ipairs(self.edges) do result:add(edge.new(twins[edge[start]], twins[edge[finish]], edge.weight)) end
   return result, twins
end

function Graph:clone() return (rebuild(self, 'from', 'to')) end
function Graph:reverse() return rebuild(self, 'to', 'from') end

-- The nodes that are at the given side of no edge.
local function neverAt(self, side)
   local isThere, nodes = {}, {}
   for _, edge in ipairs(self.edges) do isThere[edge[side]] = true end
   for _, node in ipairs(self.nodes) do
      if not isThere[node] then nodes[#nodes + 1] = node end
   end
   return nodes
end

function Graph:roots() return neverAt(self, 'to') end
function Graph:leaves() return neverAt(self, 'from') end
function Graph:hasCycle() return lists.reachCycle(self.nodes) end

--- The nodes, each after all that lead to it; then the reversed graph and its roots.
function Graph:topsort()
   if self:hasCycle() then error('graph.Graph: cannot sort, as the graph has cycles', 2) end
   local reversed, twins = self:reverse()
   local originals, sorted, roots, top = {}, {}, reversed:roots(), graph.Node()
   for node, twin in pairs(twins) do originals[twin] = node end
   top:add(roots)
   top:dfs(function(twin) sorted[#sorted + 1] = originals[twin] end)
   return sorted, reversed, roots
end
compat.neverCompile(Graph.topsort)

function Graph:todot(title) return dot.describe(self.nodes, self.edges, title) end
