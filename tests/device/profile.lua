--- `th --profile`: what it counts, when it reports, and that it changes no result.
local t = ...
require 'cutorch'

local TH = t.launcher()

local function run(options, script)
   return t.shell(('%s %s %s'):format(TH, options, t.quote(t.writeFile(t.temporary('script.lua'), script))))
end

-- A row's calls, its two times, its share, its MiB on the host, and its time on the GPU.
local function row(output, name)
   local numbers, line = {}, output:match('\n' .. name:gsub('%p', '%%%0') .. '  +([^\n]*)')
   for number in assert(line, output):gmatch('[%d.]+') do numbers[#numbers + 1] = tonumber(number) end
   return numbers
end

local TRAINING = [[
   require 'cunn'
   torch.manualSeed(1)
   local Slow, parent = torch.class('nn.Slow', 'nn.Identity')
   function Slow:updateOutput(input) sys.sleep(0.02) return parent.updateOutput(self, input) end
   local model = nn.Sequential():add(nn.Linear(8, 8)):add(nn.Slow()):add(nn.Linear(8, 8)):add(nn.Tanh()):cuda()
   local input, criterion = torch.rand(2 ^ 15, 8):cuda(), nn.MSECriterion():cuda()
   for _ = 1, 3 do
      print('loss', criterion:forward(model:forward(input), input))
      model:backward(input, criterion:backward(model.output, input))
      model:updateParameters(0.1)
      model = model:clone()
   end
]]

t.test('layers are counted and timed apart from their containers, and results stay the same', function()
   local output, status = run('--profile', "require 'sys'" .. TRAINING)
   assert(status == 0, output)
   t.equal(output:match('loss.*loss[^\n]*'), run('', "require 'sys'" .. TRAINING):match('loss.*loss[^\n]*'))
   for name, calls in pairs{['nn.Linear(8 -> 8)'] = 6, ['nn.Slow'] = 3, ['nn.MSECriterion'] = 3} do
      t.equal(row(output, name)[1], calls)
   end
   assert(row(output, 'nn.Slow')[2] >= 60 and row(output, 'nn.Sequential')[2] < 60, output)
   assert(row(output, 'nn.Tanh')[3] > 0, output)
   -- Tanh has no time of its own on the GPU once its fused kernels are in the cache.
   t.equal(row(output, 'nn.Linear(8 -> 8)')[6] > 0, not cutorch.isStandIn())
   t.equal(row(output, 'Tanh_updateOutput (GPU)')[1], 3)
end)

t.test("an op is named as a function of Torch7's, or as a pass of a layer", function()
   local output = run('--profile', [[
      require 'nn'
      local model = nn.Sequential():add(nn.SpatialConvolution(3, 4, 3, 3)):add(nn.View(-1))
         :add(nn.ConcatTable():add(nn.Tanh()):add(nn.ReLU())):add(nn.CAddTable())
      local input, criterion = torch.rand(3, 5, 5), nn.ClassNLLCriterion()
      criterion:forward(model:forward(input), 1)
      model:backward(input, criterion:backward(model.output, 1))
   ]])
   t.equal(row(output, 'Convolution_updateOutput')[1], 1)
   for name in output:match('\nOp [^\n]*(.*)'):gmatch('\n([%w_]+)  ') do
      assert(torch[name] or torch.Tensor[name] or name:find('_update%u') or name:find('_accGradParameters$'), name)
   end
end)

t.test('an op has the memory that it needed', function()
   local output = run('--profile', 'print(torch.ones(2 ^ 18)[1])')
   t.equal(row(output, 'ones')[5], 2)
   t.equal(row(output, 't[...]')[1], 1)
end)

t.test('an op has the time of its kernels, and a fused kernel is named by its formulas', function()
   if cutorch.isStandIn() then t.skip('the stand-in has no kernels') end
   local output = run('--profile', [[
      require 'cutorch'
      local x, timer = torch.CudaTensor(8192, 8192):fill(1), torch.Timer()
      local square = torch.mm(x, x)
      cutorch.synchronize()
      timer:reset()
      for _ = 1, 4 do square:addmm(x, x) end
      cutorch.synchronize()
      print('took', 1000 * timer:time().real)
      for _ = 1, 3 do
         x:exp():tanh()
         cutorch.synchronize()
      end
   ]])
   t.close(row(output, 'addmm (GPU)')[6] / output:match('took%s+(%S+)'), 1, 0.25)
   assert(row(output, 'exp | Map: exp + tanh')[1] >= 2, output)
end)

t.test('an op that the report renames has the time of its kernels, and so has a recurrent layer', function()
   if cutorch.isStandIn() then t.skip('the stand-in has no kernels') end
   local output, status = run('--profile', [[
      require 'cudnn'
      local x = torch.CudaTensor(4096, 4096):fill(1)
      cutorch.synchronize()
      print((x / 3):sum())
      print(cudnn.LSTM(64, 64, 1):cuda():forward(x:view(-1, 512, 64):sub(1, 20)):sum())
      print('by cuDNN', require('torch7rs.cudnn').serves(x))
   ]])
   assert(status == 0 and row(output, '/ (GPU)')[6] > 0, output)
   if output:find('by cuDNN%s+true') then assert(row(output, 'cudnn.forward (GPU)')[6] > 0, output) end
end)

for ending, status in pairs{[''] = 0, ['os.exit(7)'] = 7, ['x:add(torch.ones(9))'] = 1} do
   t.test(('one report follows a script that ends with "%s"'):format(ending), function()
      local output, got = run('--profile', 'local x = torch.ones(4):cumsum():cumsum() ' .. ending)
      t.equal(got, status)
      t.equal(select(2, output:gsub('Profile of', '')), 1)
      t.equal(row(output, 'cumsum')[1], 2)
      if status == 1 then t.contains(output, 'script.lua:1:') end
   end)
end

t.test('without the option nothing is wrapped', function()
   t.contains(run('', "print(debug.getinfo(torch.Tensor.add).what, package.loaded['torch.profiler'])"), 'C\tnil')
end)
