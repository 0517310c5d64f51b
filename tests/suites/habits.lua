--- What old programs count on from the runtime. The launcher, threads and device suites have the rest.
local t = ...

local function output(code) return (t.shell(('%s -e %s'):format(t.interpreter(), t.quote(code)))) end

for name, globals in pairs{cunn = 'nn cutorch', cudnn = 'nn cutorch cudnn', image = 'xlua dok', nngraph = 'nn graph'} do
   t.test(('%s brings %s as globals'):format(name, globals), function()
      local code = "require '%s' for name in ('%s'):gmatch('%%S+') do assert(rawget(_G, name), name) end io.write('ok')"
      assert(output(code:format(name, globals)):find('ok$'))
   end)
end

for _, name in ipairs{'cutorch', 'cunn', 'cudnn'} do
   t.test(('without a GPU, a protected require of %s fails twice alike and leaves no global'):format(name), function()
      local code = ([[
         for _ = 1, 2 do
            local loaded, problem = pcall(require, '%s')
            io.write(tostring(loaded), ' ', tostring(problem:match('no usable GPU')), ' ')
         end
         io.write(tostring(cutorch or cunn or cudnn))
      ]]):format(name)
      t.equal(t.shell(('CUTORCH_DEVICE=gpu CUDA_VISIBLE_DEVICES= %s -e %s'):format(t.interpreter(), t.quote(code))),
         'false no usable GPU false no usable GPU nil')
   end)
end

t.test('one collection gives the memory of a tensor back to the system', function()
   local function resident() return t.readFile('/proc/self/status'):match('VmRSS:%s*(%d+)') * 1024 end
   collectgarbage()
   local held = {torch.ByteTensor(2^27):fill(1)}
   local before = resident()
   held[1] = nil
   collectgarbage()
   assert(before - resident() > 2^26 and not held[1])
end)

t.test('the functions of torch can be listed and wrapped, and more added', function()
   t.equal(output [[
      require 'torch'
      local calls = {}
      for name, body in pairs(torch) do
         if type(body) == 'function' then torch[name] = function(...) calls[name] = true return body(...) end end
      end
      function torch.two() return torch.ones(2):sum() end
      io.write(('%d %s'):format(torch.two(), tostring(calls.ones)))
   ]], '2 true')
end)

t.test('a subclass of torch.Tester sees every assertion', function()
   local home, seen = {}, {}
   torch.class('habits.Tester', 'torch.Tester', home)._assert_sub = function(_, holds) seen[#seen + 1] = holds end
   local tester = home.Tester():add(function() end, 'only')
   tester:eq(1, 1)
   tester:assertlt(2, 1)
   t.equal(('%s %s %s'):format(tostring(seen[1]), tostring(seen[2]), (next(tester:_getTests('on')))), 'true false only')
end)

t.test('nngraph.nesting works on tables of tensors', function()
   local nesting, source = require 'nngraph.nesting', {torch.ones(2), {torch.ones(1)}}
   local total = nesting.cloneNested(source)
   nesting.fillNested(total, 2)
   nesting.addNestedTo(total, source)
   t.close({total[1][2], total[2][1][1], source[1][1]}, {3, 3, 1})
end)

t.test('a function that makes a tensor takes a class last', function()
   t.equal(torch.range(1, 3, 'torch.IntTensor'):type(), 'torch.IntTensor')
   t.close(torch.ones(1, 2, 'torch.FloatTensor'), {{1, 1}})
   t.equal(torch.randperm(torch.Generator(), 2, 'torch.LongTensor'):type(), 'torch.LongTensor')
end)

t.test('a class knows the size of its elements, and is in the registry', function()
   t.equal(torch.ShortStorage.elementSize() + torch.FloatTensor.elementSize(), 6)
   t.equal(debug.getregistry()[getmetatable(torch.Timer)], 'torch.Timer')
end)

t.test('a value is deserialised from part of a CharTensor', function()
   local bytes = torch.CharTensor(torch.CharStorage():string('junk' .. torch.serialize{7}))
   t.equal(torch.deserializeFromStorage(bytes:sub(5, -1))[1], 7)
end)

t.test('a single sample takes the first of several labels', function()
   t.equal(require('nn').ClassNLLCriterion():forward(torch.Tensor{-1, -2}, torch.IntTensor{2, 1}), 2)
end)

t.test('a criterion with two results can be a node', function()
   require 'nngraph'
   local layer = nn.ModuleFromCriterion(nn.ClassNLLCriterion())
   t.close(layer:forward{torch.Tensor{{-1, -2}}, torch.Tensor{2}}, {2})
end)

t.test('a container gives a child no extra argument, which argcheck would refuse', function()
   require 'nn'
   for _, wrap in ipairs{
      function(child) return nn.Sequential():add(child) end, function(child) return nn.Concat(2):add(child) end,
      nn.Bottle,
   } do
      local child, counts = nn.Identity(), {}
      for i, method in ipairs{'updateOutput', 'updateGradInput'} do
         child[method] = function(self, ...)
            counts[i] = select('#', ...)
            return nn.Identity[method](self, ...)
         end
      end
      local container, x = wrap(child), torch.ones(2, 3)
      container:updateGradInput(x, container:forward(x))
      t.close(counts, {1, 2})
   end
end)

t.test("a seed that is set before nn loads gives Torch7's stream", function()
   t.equal(output("torch.manualSeed(2) require 'nn' io.write(('%.0f'):format(torch.random()))"), '2360782358')
end)

t.test('a class can be required by name, once its package is loaded', function()
   require 'cudnn'
   require 'nngraph'
   require 'optim'
   for name in ('nn.Linear nn.ReLU nn.hessian cudnn.ReLU optim.sgd nngraph.gmodule'):gmatch('%S+') do
      assert(require(name))
   end
   t.raises(function() require 'nn.Nonesuch' end, 'not found')
end)

t.test('a wrapper of torch.factory is given only the names of classes', function()
   local factory, value = torch.factory, {1, {require('nn').Tanh()}, f = function() end}
   torch.factory = function(name) return factory(name:sub(1)) end
   local finished, copy = pcall(function() return torch.deserialize(torch.serialize(value)) end)
   torch.factory = factory
   assert(finished, copy)
   t.equal(torch.type(copy[2][1]), 'nn.Tanh')
end)

t.test('the keys of an index end at a nil', function()
   local x = torch.range(1, 6):view(2, 3)
   t.close(x[{nil, 2}], x)
   t.close(x[{2, nil}], {4, 5, 6})
   t.close(x[{2, {nil, 2}}], {4, 5})
   x[{nil, 2}] = 0
   t.equal(x:sum(), 0)
end)

t.test("THNN's flags may be numbers, and its numbers booleans", function()
   require 'nn'
   local norm, x = nn.SpatialBatchNormalization(1), torch.rand(1, 1, 4, 4)
   norm:evaluate()
   local want = norm:forward(x):clone()
   norm.train = 0
   t.close(norm:forward(x), want)

   local function pooled(ceil, countPad)
      x.THNN.SpatialAveragePooling_updateOutput(x, norm.output, 3, 3, 2, 2, true, true, ceil, countPad)
      return norm.output
   end
   t.close(pooled(0, 1), nn.SpatialAveragePooling(3, 3, 2, 2, 1, 1):forward(x))
   t.close(pooled(0, true), nn.SpatialAveragePooling(3, 3, 2, 2, 1, 1):forward(x))
   t.close(pooled(2, false), nn.SpatialAveragePooling(3, 3, 2, 2, 1, 1):ceil():setCountExcludePad():forward(x))
end)

t.test('old fields count when they are set on a new layer', function()
   require 'nn'
   for _, name in ipairs{'SpatialConvolution', 'SpatialConvolutionMM', 'SpatialDepthWiseConvolution'} do
      local layer = nn[name](1, 1, 3, 3)
      layer.padding = 1
      t.equal(layer:forward(torch.ones(1, 6, 6)):size(2), 6)
   end
   local layer = nn.SpatialConvolution(2, 3, 1, 2)
   layer.weight = layer.weight:view(3, -1)
   layer:forward(torch.ones(2, 2, 2))
   t.close(layer.weight:size():totable(), {3, 2, 2, 1})
end)

t.test('torch.pointer of an FFI reference is the address', function()
   local ffi = rawget(_G, 'jit') and require 'ffi' or t.skip('this Lua has no FFI')
   local box = ffi.typeof('struct { double n; }')
   local memory = ffi.new(ffi.typeof('$[1]', box))
   t.equal(torch.pointer(memory[0]), tonumber(ffi.cast('intptr_t', memory)))
end)
