--- A node of a model. It has a twin in the reversed graph, with which it shares `data`:
--   module                       the layer, if there is one; without it, the node passes its input on
--   mapindex                     the data of its sources in order, and the position of each
--   reverseMap                   the set of nodes that it feeds
--   nSplitOutputs, selectindex   it is a table that is split into so many nodes, or it is one of those
--   input, gradOutput            the lists of what it received in the last passes
--   output, position             what it gave in the last forward pass, and its layer's index in `modules`
--   annotations                  `name`, `description`, `graphAttributes`, and where it was made: `_debugLabel`
local lists = require 'graph.lists'

local Node, parent = torch.class('nngraph.Node', 'graph.Node')

local FOLDER = debug.getinfo(1, 'S').source:match('^.*/')
local CLASSES = debug.getinfo(torch.class, 'S').source

-- The innermost line of the user's program that is running.
local function callSite()
   for level = 2, math.huge do
      local frame = debug.getinfo(level, 'Sl')
      if not frame then return '[?]:0' end
      if frame.currentline > 0 and frame.source ~= CLASSES and frame.source:match('^.*/') ~= FOLDER then
         return ('[%s]:%d'):format(frame.short_src, frame.currentline)
      end
   end
end

function Node:__init(data)
   parent.__init(self, data)
   for _, field in ipairs{'annotations', 'mapindex', 'reverseMap'} do data[field] = data[field] or {} end
   data.annotations._debugLabel = data.annotations._debugLabel or callSite() .. '_'
end

--- With `isSource`, the child's result becomes this node's next input.
function Node:add(child, isSource)
   if isSource then
      if self.data.mapindex[child.data] then error("nngraph: Don't pass the same input twice.", 0) end
      lists.addUnique(self.data.mapindex, child.data)
      child.data.reverseMap[self] = true
   end
   parent.add(self, child)
end

local function nodeAfter(source, data, label)
   data.annotations = {_debugLabel = label}
   local node = nngraph.Node(data)
   node:add(source, true)
   return node
end

--- Returns a node for each of the `count` entries of the table that this one gives.
function Node:split(count)
   if count == 1 then return nngraph.JustElement()(self) end
   local label, parts = self.data.annotations._debugLabel, {}
   local whole = nodeAfter(self, {nSplitOutputs = count}, ('%s split at %s-mnode'):format(label, callSite()))
   for i = 1, count do parts[i] = nodeAfter(whole, {selectindex = i, input = {}}, label .. '-' .. i) end
   return unpack(parts)
end

function Node:annotate(annotations)
   for key, value in pairs(annotations) do self.data.annotations[key] = value end
   return self
end

-- Drawing. Old files have no annotations.

local function annotationsOf(node) return node.data.annotations or {} end

function Node:graphNodeName()
   local name = annotationsOf(self).name
   return name and ('%s (%d)'):format(name, self.id) or 'Node' .. self.id
end

function Node:graphNodeAttributes()
   local annotations = annotationsOf(self)
   local attributes = annotations.graphAttributes or {}
   annotations.graphAttributes, attributes.tooltip = attributes, attributes.tooltip or annotations._debugLabel
   return attributes
end

local function listed(list, describe)
   local words = {}
   for i, item in ipairs(list) do words[i] = describe(item) end
   return '{' .. table.concat(words, ',') .. '}'
end

local function nonFinite(x)
   if x:dim() == 0 then return '' end
   return x:ne(x):max() > 0 and 'NaN' or x:max() == math.huge and 'inf' or x:min() == -math.huge and '-inf' or ''
end

local function summary(value)
   if torch.type(value) == 'table' then return listed(value, summary) end
   if not torch.isTensor(value) then return (tostring(value):gsub('\n', '\\l')) end
   local kind = value:type() == torch.getdefaulttensortype() and 'Tensor' or value:type()
   return ('%s[%s]%s'):format(kind, table.concat(value:size():totable(), 'x'), nonFinite(value))
end

local function reference(data) return 'Node' .. (data.forwardNodeId or '') end

local UNLISTED = {
   annotations = true, forwardNodeId = true, mapindex = true, output = true, position = true, reverseMap = true,
}

function Node:label()
   local lines, sources, description = {}, self.data.mapindex, annotationsOf(self).description
   for field, value in pairs(self.data) do
      if not UNLISTED[field] then lines[#lines + 1] = field .. ' = ' .. summary(value) end
   end
   if #sources > 1 then lines[#lines + 1] = 'mapindex = ' .. listed(sources, reference) end
   table.sort(lines)
   return (description and ('desc = %s\\n'):format(description) or '') .. table.concat(lines, '\\l')
end
