--- Directed graphs, on which nngraph is built. Defines the global `graph`.
-- The orders in which nodes are numbered, visited and sorted are Torch7's: they decide the order of a model's
-- parameters. Lists of nodes and of edges also map each member to its position.
require 'torch'

graph = {}

require 'graph.Node'
require 'graph.Graph'

local graphviz = require 'graph.graphviz'
graph.dot, graph.graphvizFile, graph.graphvizLayout = graphviz.draw, graphviz.file, graphviz.layout
graph._dotEscape = require('graph.dot').quote

return graph
