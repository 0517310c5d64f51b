--- Custom layers are exported by tracing. What cannot be is refused, or has its size fixed, and never differs.
local t = ...
require 'cudnn'
local models = require 'lib.models'
local onnx = require 'onnx'
local runtime = require 'lib.runtime'

local R, chain = models.random, models.chain

local Custom = torch.class('tracing.Custom', 'nn.Module', {})

function Custom:__init(body)
   nn.Module.__init(self)
   self.body = body
end

function Custom:updateOutput(input)
   self.output = self:body(input)
   return self.output
end

local function compile(source)
   return assert(loadstring('local self, x = ... local L = torch.LongTensor '
      .. (source:find('return') and source or 'return ' .. source)))
end

local function custom(source) return Custom.new(compile(source)) end

-- Each takes a batch of 3x4 matrices, and leaves the batch free.
for source in ([[
   torch.acos(x) + torch.asin(x) + torch.atan(x) + torch.cos(x) + torch.cosh(x) + torch.sin(x) + torch.sinh(x)
   torch.tan(x) + torch.tanh(x) + torch.sigmoid(x) + torch.exp(x) - torch.abs(x):sqrt():add(1):log():cinv()
   torch.ceil(x * 5) + torch.floor(x * 7) + torch.round(x * 9) + torch.trunc(x * 3) + torch.frac(x * 3) + torch.sign(x)
   torch.round(torch.floor(x * 9) / 2) + (x + 2):rsqrt() + torch.log1p(x * 1e-9) * 1e9 + torch.neg(x)
   (1 - x) + (x - 2) + -x + 2 * x / 3
   torch.fmod(x * 9, 2) + (x * 9) % 2 + torch.cremainder(x * 9, x + 2) + torch.cfmod(x * 9, x + 2)
   torch.pow(2, x) + torch.pow(x, 3) + torch.cpow(x + 2, x) + torch.lerp(x, x * 3, 0.25) + torch.atan2(x, 0.5 - x)
   x:clone():add(2, x):csub(0.5, x):addcmul(2, x, x):addcdiv(3, x, x + 2):cmax(-1):cmin(x * 9):clamp(-2, 2)
   {x:lt(0), x:le(x * 2), x:gt(0.5):double(), x:ge(0), x:ne(x:clone():cmax(0)), x:eq(x:clone():cmin(0))}
   {(x * 99):long():div(7), (x * 99):int():abs():byte():mul(5), (x * 99):short() % 7, (x * 99):char():max(2)}
   {x:sum(2), x:prod(3), x:mean(1), x:var(1, true), x:std(3), x:var(2), x:cumsum(3), x:min(3)}
   {x:norm(1, 2), x:norm(2, 3), x:norm(3, 2), x:norm(0, 2), x:norm(math.huge, 3), x:clone():renorm(2, 2, 1)}
   {select(2, x:sort(3, true)), x:sort(2), select(2, x:topk(2, 3)), x:kthvalue(2, 3), x:median(1)}
   {x[1] * x[2]:t(), x[1] * x[2][1], torch.bmm(x, x:transpose(2, 3)), torch.ger(x[1][1], x[2][2])}
   {torch.addmm(2, x[1], 3, torch.eye(3), x[2]), torch.addr(x[1], x[1]:t()[1], x[2][1]), torch.mv(x[1], x[2][1])}
   {torch.addbmm(torch.ones(3, 3), x, x:transpose(2, 3)), torch.baddbmm(x, 2, x:narrow(3, 1, 3), x)}
   {x:index(2, L{3, 3, 1}), x:gather(3, select(2, x:max(3))), x:clone():scatter(3, select(2, x:min(3)), x * 2)}
   local y = x:clone() y:indexAdd(2, L{1, 1}, x:narrow(2, 2, 2)) y:indexFill(3, L{2}, 7) return y
   local y = x:clone() y:indexCopy(3, L{4, 1}, x:narrow(3, 2, 2)) y[x:lt(0)] = 5 return y
   {x:cat(x * 2, 2), torch.cat({x, torch.Tensor(), x}, 4), x:repeatTensor(2, 1, 2, 1), x:reshape(x:size(1), 12)}
   {x[1]:tril(), x[2]:triu(1), x:permute(3, 1, 2), x:transpose(1, 3):contiguous():view(-1, 6), x:unfold(3, 2, 1)}
   {x:select(1, x:size(1)), x:sub(2, -1), x:chunk(2, 3), x[{{}, 2, {2, -2}}], x:view(-1):narrow(1, 3, 7)}
   local y = x:clone() y[{{}, 2}] = 0 y[{{}, {}, {1, 2}}]:mul(3) y[{{}, 3, 4}] = x[{{}, 1, 1}] return y
   local y = x.new(x:size(1), 5, 6):fill(2) y:narrow(2, 2, 3):narrow(3, 3, 4):copy(x) return y:transpose(2, 3)
   local y = x * 1 local z = y:view(-1, 4) z:narrow(2, 2, 1):exp() y:select(2, 1):add(y:select(2, 3)) return {y, z}
   x:sum(1):div(x:size(1)) + x:sum(1):mul(1 / x:nElement()) + x:sum(1):div(math.sqrt(x:size(1)))
   torch.ones(x:size(1), 1, 1):expandAs(x) * x:size(1) + x + torch.range(1, 4):repeatTensor(x:size(1) * 3)
   x:narrow(1, 1, math.floor((x:size(1) + 1) / 2))
   local y = x.new() x.THNN.SoftMax_updateOutput(x:view(-1, 4):cdata(), y:cdata()) return y
   local exp = torch.exp return nn.Tanh():forward(exp(x))
]]):gmatch('[^\n]+') do
   t.test(source:sub(4), function()
      local summary = runtime.check(t, custom(source), R(3, 3, 4), R(2, 3, 4), R(20, 3, 4))
      assert(type(summary.inputs[1].sizes[1]) == 'string', table.concat(summary.notes, '\n'))
   end)
end

-- TORCH7_ONNX_PROGRAMS is how many random programs to try.
-- Views of a view `v`, as source text. Each suits any sizes, or raises an error. D is a dimension.
local VIEWS = {
   'v:transpose(1, D)', 'v:transpose(v:dim(), D)', 'v:narrow(D, 2, v:size(D) - 1)', 'v:narrow(D, 1, 2)',
   'v:narrow(D, v:size(D), 1)', 'v:dim() > 1 and v:select(D, 2) or v', 'v:isContiguous() and v:view(-1, 2) or v',
   'v:isContiguous() and v:view(v:size(1), -1) or v', 'nn.utils.addSingletonDimension(v, D)', 'v:unfold(D, 1, 2)',
}
local WRITES = {'v:mul(-2)', 'v:fill(3)', 'v:sin()', 'v:add(v:clone():cos())', 'v:copy(v:mean(D):expandAs(v):clone())'}

local function randomProgram()
   local function pick(list)
      return (list[torch.random(#list)]:gsub('%f[%w]D%f[%W]', '(' .. torch.random(4) .. ' %% v:dim() + 1)'))
   end
   local lines = {'local y, results, v = x * 2, {}'}
   for step = 1, 4 do
      lines[#lines + 1] = 'v = y'
      for _ = 1, torch.random(3) do lines[#lines + 1] = 'v = ' .. pick(VIEWS) end
      lines[#lines + 1] = step < 4 and pick(WRITES) or 'results[1] = v:clone()'
   end
   return table.concat(lines, '\n') .. '\nreturn {y, results}'
end

t.test('random programs that write and read through views agree', function()
   runtime.need(t)
   local agreed, path = 0, t.temporary('model.onnx')
   for _ = 1, tonumber(os.getenv('TORCH7_ONNX_PROGRAMS')) or 100 do
      local source = randomProgram()
      local layer, x = custom(source), R(4, 3, 6)
      local result = pcall(layer.forward, layer, x) and select(2, pcall(onnx.export, layer, x, path))
      assert(type(result) ~= 'string', ('%s:\n%s'):format(result, source))
      for dim = 0, result and 3 or -1 do
         local sizes = x:size()
         if dim > 0 and type(result.inputs[1].sizes[dim]) == 'string' then sizes[dim] = torch.random(12) end
         local other = R(sizes)
         if pcall(layer.forward, layer, other) then
            local same, problem = pcall(runtime.compare, t, path, layer, other, nil, runtime.keepsBatch(result))
            assert(same, ('%s on %s:\n%s'):format(problem, table.concat(sizes:totable(), 'x'), source))
         end
      end
      agreed = agreed + (result and 1 or 0)
   end
   assert(agreed >= 40, agreed)
end)

t.test('a mask gives an output of any length', function()
   local summary = runtime.check(t, custom('x[x:gt(0)] * 2'), R(3, 4), R(3, 4), R(9, 4))
   t.equal(type(summary.outputs[1].sizes[1]), 'string')
end)

t.test('a thousand steps that each write a slice make one Concat', function()
   local layer = custom [[
      local y = self.output:resizeAs(x)
      for step = 1, x:size(2) do y[{{}, step}]:tanh(step > 1 and y[{{}, step - 1}] + x[{{}, step}] or x[{{}, 1}]) end
      return y
   ]]
   runtime.need(t)
   local path = t.temporary('model.onnx')
   onnx.export(layer, R(2, 1000, 2), path, {fixed = true})
   runtime.compare(t, path, layer, R(2, 1000, 2))
   t.equal(select(2, runtime.listing(t, path):gsub('Concat=', '')), 1)
end)

t.test('noise that a layer draws at inference has its distribution', function()
   runtime.need(t)
   local path = t.temporary('model.onnx')
   onnx.export(custom('{x + x:clone():normal(3, 2), x + torch.rand(x:size()), nn.Dropout(0.25):forward(x + 1)}'),
      R(2, 4), path)
   local normal, uniform, kept = unpack(runtime.run(t, path, torch.zeros(20000, 4)))
   t.close({normal:mean(), normal:std(), uniform:mean(), kept:mean(), kept:eq(0):double():mean()},
      {3, 2, 0.5, 1, 0.25}, 0.05)
end)

for source, reason in pairs{
   ['local y = x:clone() for _ = 1, x:size(1) do y:sin() end return y'] = 'takes other steps',
   ['x:size(1) > 1000 and torch.sin(x) or torch.cos(x)'] = 'takes other steps',
   ['x:size(1) == 1 and torch.sin(x) or torch.cos(x)'] = 'takes other steps',
   ['x * math.min(x:size(1), 100)'] = 'no simple rule',
   ['x + torch.range(1, x:nElement())'] = 'other constants',
} do
   t.test('the batch is fixed for ' .. source, function()
      local summary, path = runtime.check(t, chain(nn.Linear(4, 4), custom(source)), R(3, 4))
      t.equal(runtime.inputSizes(summary), '3,4')
      t.contains(summary.notes[1], 'dimension 1 of input is fixed; at another size, layer 2 of nn.Sequential')
      t.contains(summary.notes[1], reason)
      t.raises(function() runtime.run(t, path, R(5, 4)) end, 'invalid dimensions')
   end)
end

local REFUSED = {
   {'reads a value into Lua (max)', 'x / x:max()'},
   {'reads a value into Lua (index)', 'x * x[1][1]'},
   {'reads a value into Lua (totable)', 'torch.Tensor(x:totable())'},
   {'reads a value into Lua (index)', 'x * x:storage()[1]'},
   {'reads a value into Lua', 'x:clone():apply(math.sin)'},
   {'reads a value into Lua (sum)', 'local ok, sum = pcall(x.sum, x) return x * (ok and sum or 1)'},
   {'reads a size that depends on the values', 'local y = x[x:gt(-2)] return y / y:size(1)'},
   {'gives view the storage of a tensor', 'x:view(x:sum(1):long():mul(0):add(1):index(2, L{1}):mul(12):storage())'},
   {'fill has no ONNX form', 'local y = x * 2 y:storage():fill(1) return y'},
   {'cumprod has no ONNX form', 'x:cumprod(2)'},
   {'keeps state from one forward pass', 'self.total = x + (self.total or 0) return self.total'},
   {'keeps state', 'self.count = (self.count or 1) + 1 return x * self.count'},
   {'draws a random number in Lua', 'x * torch.uniform()'},
   {'draws a random number in Lua', 'x * math.random()'},
}

for _, row in ipairs(REFUSED) do
   t.test('a layer is refused for ' .. row[2], function()
      local model = chain(nn.Tanh(), chain(nn.Identity(), custom(row[2])))
      local path = t.writeFile(t.temporary('a.onnx'), 'old')
      t.raises(function() onnx.export(model, R(3, 4), path) end,
         'layer 2.2 of nn.Sequential (tracing.Custom): ', row[1], "register('tracing.Custom', rule)")
      t.equal(t.readFile(path), 'old')
      t.equal(t.shell('ls -A ' .. t.quote(t.temporary(''))), 'a.onnx\n')
      t.close(torch.ones(2):sum(), 2)
   end)
end

-- C code reaches the elements with no call that a tracer sees.
for name, source in pairs{
   ['writes its output'] = 'return unseen(function() return x * 2 end)',
   ['changes a tensor in place'] = 'local y = x:clone() unseen(function() y:neg() end) return y',
} do
   t.test('a layer is refused if C code ' .. name, function()
      local layer = custom("local unseen = require('onnx.trace').paused " .. source)
      t.raises(function() onnx.export(chain(layer), R(3, 4), t.temporary('a.onnx')) end, 'layer 1 of', 'C code')
   end)
end

t.test('state that no output needs is no obstacle', function()
   runtime.check(t, custom('self.total = x:sum(1) + (self.total or 0) return x * 2'), R(3, 4), R(5, 4))
end)

t.test("a layer's own updateOutput is traced, and named in errors", function()
   local layer = nn.Identity()
   layer.updateOutput = compile('x * 3')
   runtime.check(t, nn.MapTable(layer), {R(2, 3), R(2, 3)})
   layer.updateOutput = compile('x * x:sum()')
   t.raises(function() onnx.export(chain(layer), R(2), t.temporary('a.onnx')) end,
      'layer 1 of nn.Sequential (nn.Identity)')
end)

for name, rule in pairs{
   ['ONNX operators'] = function(_, x) return onnx.op('Div', {x, onnx.op('ReduceMax', {x})}) end,
   ['tensor ops'] = function(_, x) return torch.cdiv(x, x:max(1):max(2):expandAs(x)) end,
} do
   t.test('a registered rule may use ' .. name, function()
      onnx.register('tracing.Custom', rule)
      local finished, problem = pcall(runtime.check, t, chain(nn.Exp(), custom('x / x:max()'), nn.Linear(4, 2)),
         R(3, 4), R(5, 4))
      onnx.register('tracing.Custom', nil)
      if not finished then error(problem, 0) end
   end)
end

t.test("a model's own error comes through, and so do bad arguments", function()
   local path = t.temporary('a.onnx')
   t.raises(function() onnx.export(chain(nn.Linear(4, 2)), R(3, 5), path) end, 'layer 1 of', 'size mismatch')
   t.raises(function() onnx.export({}, R(3), path) end, 'expected a model')
   t.raises(function() onnx.export(nn.Tanh(), {R(3), 2}, path) end, 'input.2')
   t.raises(function() onnx.export(nn.Tanh(), R(3), t.temporary('no/a.onnx')) end, 'cannot open')
   local loop = nn.Sequential()
   loop.modules[1] = loop
   t.raises(function() onnx.export(loop, R(3), path) end, 'holds itself')
end)

t.test('the model, the input, the classes and the random stream are as they were', function()
   local model, x = chain(nn.ReLU(true), nn.Dropout(), nn.Linear(4, 2)), R(3, 4)
   local before, method, state = torch.serialize{model, x}, nn.Linear.updateOutput, torch.getRNGState()
   onnx.export(model, x, t.temporary('a.onnx'))
   assert(torch.serialize{model, x} == before and nn.Linear.updateOutput == method and state:equal(torch.getRNGState()))
end)
