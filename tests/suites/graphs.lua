--- graph and nngraph. Graphviz is played by a script, so that these run without it.
local t = ...
require 'cunn'

-- Loading nngraph changes what calling a layer means, and other suites may share this process.
local plainCalls = {nn.Module.__call__, nn.Criterion.__call__}
require 'nngraph'
local graphCalls = {nn.Module.__call__, nn.Criterion.__call__}

local function useCalls(calls) nn.Module.__call__, nn.Criterion.__call__ = unpack(calls) end
useCalls(plainCalls)

local function test(name, body)
   t.test(name, function()
      useCalls(graphCalls)
      local finished, problem = xpcall(body, debug.traceback)
      useCalls(plainCalls)
      assert(finished, problem)
   end)
end

-- A graph from edges written as pairs of letters, and its nodes by letter.
local function letters(text)
   local g, nodes = graph.Graph(), {}
   for from, to in text:gmatch('(%a)(%a)') do
      for _, name in ipairs{from, to} do nodes[name] = nodes[name] or graph.Node(name) end
      g:add(graph.Edge(nodes[from], nodes[to]))
   end
   return g, nodes
end

local function spelling(nodes)
   local text = ''
   for _, node in ipairs(nodes) do text = text .. node.data end
   return text
end

test('a graph is searched and sorted in a fixed order', function()
   local g, nodes = letters('ab ac bd cd ce fc')
   t.equal(spelling(g:roots()) .. ' ' .. spelling(g:leaves()), 'af de')
   t.equal(spelling((g:topsort())), 'abfcde')
   t.equal(spelling(g:reverse():roots()), 'de')
   t.equal(g:clone():todot(), g:todot())
   for search, order in pairs{dfs = 'dbeca', bfs = 'abcde'} do
      local seen = {}
      for _ = 1, 2 do nodes.a[search](nodes.a, function(node) seen[#seen + 1] = node end) end
      t.equal(spelling(seen), order:rep(2))
   end
   t.equal(spelling(nodes.c:graph().nodes), 'cde')
   t.equal(g:hasCycle(), false)
end)

test('a cycle is found wherever it is', function()
   for _, edges in ipairs{'ab ba', 'ab bc cb cd', 'ab cd dc'} do
      t.equal(letters(edges):hasCycle(), true)
      t.raises(function() letters(edges):topsort() end, 'cycles')
   end
end)

test("dot text keeps the user's words as text", function()
   local g = graph.Graph()
   g:add(graph.Edge(graph.Node('say "hi"'), graph.Node('C:\\')))
   t.equal(g:todot('node'), table.concat({
      'digraph G {', 'labelloc="t";', 'label="node";', 'node [shape = oval]; ',
      [[n1[label="Node1\nsay \"hi\""];]], [[n2[label="Node2\nC:\\"];]], 'n1 -> n2;', '}',
   }, '\n'))
end)

-- Uses a value twice, a split, a criterion, a graph within a graph, and both notations.
local function model()
   local x, target = nn.Identity()(), nn.Identity()()
   local inner = -nn.Linear(3, 3)
   local hidden = nn.gModule({inner}, {inner - nn.Tanh()})(x):annotate{name = 'hidden'}
   local first, second = nn.SplitTable(1)(hidden):split(2)
   local mixed = {first, nn.CMul(3)(second), nn.Select(1, 1)(hidden)} - nn.CMulTable()
   local pair = nngraph.nest{{mixed}, first}
   local loss = nn.MSECriterion(){nn.SelectTable(1)(pair):split(1), target}
   return nn.gModule({x, target}, {loss, mixed})
end

local function sample() return {torch.rand(2, 3), torch.rand(3)} end

test('gradients match finite differences', function()
   local target = nn.Constant(torch.rand(3))
   local net = nn.Sequential():add(nn.ConcatTable():add(nn.Identity()):add(target)):add(model()):add(nn.JoinTable(1))
   local x, weights, gradients = torch.Tensor(2, 3), net:getParameters()
   assert(nn.Jacobian.testJacobian(net, x) < 1e-7)
   assert(nn.Jacobian.testJacobianParameters(net, x, weights, gradients) < 1e-7)
   assert(nn.Jacobian.testJacobianUpdateParameters(net, x, weights) < 1e-7)
end)

test('a used model survives casts, saving and clearState, and leaves its input alone', function()
   local net, input = model(), sample()
   local output = nn.utils.recursiveCopy(nil, net:forward(input))
   local gradient = net:backward(input, output)[1]:clone()
   for _, typeName in ipairs{'torch.DoubleTensor', 'torch.CudaTensor'} do
      local function cast(list) return {list[1]:type(typeName), list[2]:type(typeName)} end
      local twin = torch.deserialize(torch.serialize(net:type(typeName))):clearState()
      t.raises(function() twin:backward(cast(input), cast(output)) end, 'a forward pass')
      t.close(twin:forward(cast(input))[2], output[2], 1e-6)
      t.close(twin:backward(cast(input), cast(output))[1], gradient, 1e-6)
   end
   t.equal(input[1]:type(), 'torch.DoubleTensor')
end)

test('a model can be fed its own output table', function()
   local a, b = -nn.Identity(), -nn.Identity()
   local swap = nn.gModule({a, b}, {b, a})
   t.close(swap:forward(swap:forward{torch.ones(1), torch.zeros(1)})[1], {1})
end)

test('replace, map and runForwardFunction reach every layer', function()
   local x = -nn.Mul()
   local net = nn.gModule({x}, {x - nn.Tanh()})
   net:replace(function(layer) return torch.type(layer) == 'nn.Tanh' and nn.Exp() or layer end)
   net:clone():map(net, function(_, theirs) if theirs.weight then theirs.weight:zero() end end)
   t.close(net:forward(torch.ones(1)), {1})
   t.equal(net:runForwardFunction(function(layer, text) return text .. torch.type(layer) end, ''), 'nn.Mulnn.Exp')
   t.raises(function() net:map(model(), function() end) end, 'structures differ')
end)

local MISTAKES = {
   {'inputs[2] is an nn.Module (nn.Tanh)', function(a) nn.CAddTable(){a, nn.Tanh()} end},
   {'inputs[1] is nil', function() nn.Tanh()(nil) end},
   {'inputs[1] is a torch.DoubleTensor', function() nn.Tanh()(torch.ones(1)) end},
   {'an empty table', function() nn.Tanh(){} end},
   {'to pass multiple inputs', function(a, b) nn.CAddTable()(a, b) end},
   {'the same input twice', function(a) nn.CAddTable(){a, a} end},
   {'a list of nodes as outputs', function(a) nn.gModule({a}, a) end},
   {'not among the inputs', function(a, b) nn.gModule({a}, {nn.CAddTable(){a, b}}) end},
   {'has inputs of its own', function(a) nn.gModule({nn.Tanh()(a)}, {a}) end},
   {'1 of split(2) outputs', function(a, b) nn.gModule({a, b}, {a}) end},
   {'graphs.lua]:', function(a) nn.gModule({a}, {nn.Tanh()(a), nn.Exp()(a) and nil}) end},
   {'split(2) cannot split 1', function(a) nn.gModule({a}, {a:split(2)}):forward{torch.ones(1)} end},
   {'Got 1 inputs instead of 2', function() model():forward{torch.ones(1)} end},
   {'updateGradInput before', function() model():accGradParameters(sample()) end},
   {'layer 2.1 of nn.gModule (nn.Linear)', function() model():forward{torch.ones(2, 2), torch.ones(3)} end},
}

for _, row in ipairs(MISTAKES) do
   test('a mistake is reported with "' .. row[1] .. '"', function()
      t.raises(function() row[2](nn.Identity()(), nn.Identity()()) end, row[1])
   end)
end

test('drawings show names, sizes and trouble, or only the layers that matter', function()
   local start = nn.Log()()
   local finish = nn.Tanh()(nn.Identity()(start)):annotate{description = 'last', graphAttributes = {color = 'red'}}
   nngraph.annotateNodes()
   local net = nn.gModule({start}, {finish})
   net:forward(torch.Tensor{-1, 1})
   for _, part in ipairs{'"finish (1)\\ndesc = last', 'input = {Tensor[2]NaN}', 'color=red'} do
      t.contains(net.fg:todot(), part)
   end
   local simple = nngraph.simple_print.todot(net.fg)
   assert(not simple:find('Identity') and select(2, simple:gsub('%-> n', '')) == 1)
end)

-- Runs a script in the temporary folder, where `dot` is the given shell script.
local function withDot(program, script)
   t.writeFile(t.temporary('dot'), '#!/bin/sh\n' .. program)
   local path = t.writeFile(t.temporary('script.lua'), ([[
      require 'nngraph'
      local x = nn.Linear(2, 2)()
      local net, stem = nn.gModule({x}, {x}), %q
      %s]]):format(t.temporary("it's $(mine)"), script))
   local folder = t.quote(t.temporary(''))
   return t.shell(('chmod +x %s/dot && PATH=%s:$PATH %s %s'):format(folder, folder, t.interpreter(), t.quote(path)))
end

test('Graphviz draws and lays out, whatever the file is called', function()
   local output = withDot([[printf 'graph 1 2 4\nnode n2 1 1 .5 .5\n%s\n' "$*"; cat]], [[
      graph.dot(net.fg, 'title', stem)
      graph.graphvizFile(net.fg, 'neato', stem .. '.png')
      io.write(table.concat(graph.graphvizLayout(net.fg)[2]:totable(), ' '))]])
   t.equal(output, '0.5 0.25')
   t.contains(t.readFile(t.temporary("it's $(mine).dot")), 'nn.Linear(2 -> 2)')
   t.contains(t.readFile(t.temporary("it's $(mine).svg")), '-Kdot -Tsvg')
   t.contains(t.readFile(t.temporary("it's $(mine).png")), '-Kneato -Tpng')
end)

test('in debug mode a failure is drawn, and still raised if Graphviz fails too', function()
   local output, status = withDot('echo no fonts >&2; exit 3', [[
      net.name = stem
      nngraph.setDebug(true)
      net:forward(torch.ones(3))]])
   t.equal(status, 1)
   for _, part in ipairs{'no fonts', 'size mismatch'} do t.contains(output, part) end
   t.contains(t.readFile(t.temporary("it's $(mine).dot")), 'n1[style=filled, fillcolor=red]')
end)

test('a list that a layer was given keeps its entries through later passes', function()
   local a, b = nn.Identity()(), nn.Identity()()
   local net = nn.gModule({a, b}, {nn.Identity(){a, b}})
   local x, y, z = torch.ones(1), torch.ones(2), torch.ones(3)
   local first = net:forward{x, y}
   local second = net:forward{x, z}
   t.equal(first[2]:size(1), 2)
   t.equal(second[2]:size(1), 3)
   second[3] = y
   t.equal(#net:forward{x, z}, 2)
end)

-- In a new process, since LuaJIT compiles in only the first closures that a function makes.
t.test('the first graphs of a script are freed once it drops them', function()
   local printed = t.shell(t.interpreter() .. ' -e ' .. t.quote [[
      require 'nngraph' require 'cudnn'
      local alive = setmetatable({}, {__mode = 'k'})
      local function use()
         local input = nn.Identity()()
         local node = input
         for _ = 1, 70 do node = nn.CAddTable(){node, nn.Tanh()(nn.Linear(2, 2)(node))} end
         local net, x = cudnn.convert(nn.gModule({input}, {node}):cuda(), cudnn), torch.ones(2):cuda()
         net:getParameters()
         for _ = 1, 3 do net:backward(x, net:forward(x)) end
         for _, layer in ipairs(net:clone('weight'):clearState():listModules()) do alive[layer] = true end
         for _, layer in ipairs(net:listModules()) do alive[layer], alive[layer.weight or layer] = true, true end
      end
      use() use()
      for _ = 1, 3 do collectgarbage() end
      io.write('left: ', torch.type((next(alive))))]])
   t.contains(printed, 'left: nil')
end)
