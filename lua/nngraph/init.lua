--- Models as graphs of layers. Defines the global `nngraph`.
-- Loading it changes what calling a layer means: `layer(node)` or `layer{node, ...}` makes a node that applies the
-- layer to the results of those, and `layer()` one with no inputs. `-layer` and `node - layer` say the same.
require 'nn'
require 'graph'

nngraph = {}

local expectNodes = require 'nngraph.expectNodes'
local inspection = require 'nngraph.inspection'
require 'nngraph.Node'
require 'nngraph.gModule'
require 'nngraph.layers'

nngraph.setDebug, nngraph.display = inspection.setDebug, inspection.display
nngraph.annotateNodes, nngraph.simple_print = inspection.annotateNodes, inspection.simplified

local function expectOneArgument(...)
   if select('#', ...) > 1 then error('nngraph: Use {input1, input2} to pass multiple inputs.', 3) end
end

function nn.Module:__call__(...)
   expectOneArgument(...)
   local sources = select('#', ...) == 0 and {}
      or expectNodes(torch.type((...)) == 'table' and ... or {[1] = ... or false}, 'inputs')
   local node = nngraph.Node{module = self}
   for _, source in ipairs(sources) do node:add(source, true) end
   return node
end

function nn.Criterion:__call__(...) return nn.ModuleFromCriterion(self)(...) end

local function feed(sources, layer) return layer(sources) end

function nn.Module:__unm__() return self() end
nn.Module.__sub__, nngraph.Node.__sub__ = feed, feed

--- Turns nested lists of nodes into one node, whose result is the same nesting of theirs.
function nngraph.nest(nodes, ...)
   expectOneArgument(nodes, ...)
   if torch.isTypeOf(nodes, 'nngraph.Node') then return nodes end
   if torch.type(nodes) ~= 'table' or #nodes == 0 then
      error('nngraph.nest: expected a node or a list that is not empty, got ' .. torch.type(nodes), 2)
   end
   local parts = {}
   for i, part in ipairs(nodes) do parts[i] = nngraph.nest(part) end
   return (#parts == 1 and nngraph.JustTable() or nn.Identity())(parts)
end

require 'torch.provide'('nngraph', nngraph, 'ModuleFromCriterion gmodule graphinspecting nest node simple_print')

return nngraph
