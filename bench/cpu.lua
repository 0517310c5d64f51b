--- Times CPU workloads here and in another Torch7, checks that the two agree, and prints the ratios.
-- usage: th bench/cpu.lua PEER [-threads N] [-rounds N] [-only TEXT] [-cpuTime]
-- PEER is the path of the other Torch7's interpreter. The two sides take turns, each turn in a new process that runs
-- this script with -sample, so both meet the same noise. Times and ratios are medians over the rounds.
local here = arg[0]:match('^(.*)/') or '.'
-- The peer needs waifu2x's layers, from our checkout or our archive. Its own packages come first.
package.path = ('%s/?.lua;%s;%s/../lua/?.lua;%s/../share/lua/5.1/?.lua'):format(here, package.path, here, here)

local startedAt = os.clock()
require 'torch'
local torchSeconds = os.clock() - startedAt

local CALLS, LARGE = 20000, 2^22
local SECONDS_PER_TURN = 0.15
local TOLERANCE = 1e-4

local workloads = {}

-- `prepare` returns the function to time, and one that gives a number to compare. `per` divides the time.
local function workload(name, prepare, per)
   workloads[#workloads + 1] = {name = name, prepare = prepare, per = per or 1}
end

-- `loop` makes CALLS calls, and returns a number.
local function perCall(name, loop)
   workload(name, function()
      local vector, matrix, result = torch.rand(4), torch.rand(8, 8), nil
      return function() result = loop(vector, matrix) end, function() return result end
   end, CALLS)
end

perCall('dim', function(_, matrix)
   local sum = 0
   for _ = 1, CALLS do sum = sum + matrix:dim() end
   return sum
end)
perCall('t[i]', function(vector)
   local sum = 0
   for i = 1, CALLS do sum = sum + vector[i % 4 + 1] end
   return sum
end)
perCall('t[i][j]', function(_, matrix)
   local sum = 0
   for i = 1, CALLS do sum = sum + matrix[i % 8 + 1][3] end
   return sum
end)
perCall('narrow', function(_, matrix)
   local view
   for i = 1, CALLS do view = matrix:narrow(2, i % 4 + 1, 4) end
   return view:sum()
end)
perCall('add, 4 elements', function(vector)
   local sum = torch.zeros(4)
   for _ = 1, CALLS do sum:add(vector) end
   return sum:sum()
end)

for _, layout in ipairs{'contiguous', 't'} do
   workload(layout == 't' and 'apply, transposed' or 'apply, contiguous', function()
      local x = torch.rand(512, 512)
      local function run() x[layout](x):apply(function(value) return 1 - value end) end
      run()
      local sum = x:sum()
      return run, function() return sum end
   end, 512 * 512)
end

local function onFloats(name, op)
   workload(name .. ', 2^22 floats', function()
      local x, y = torch.FloatTensor(LARGE):uniform(-4, 4), torch.FloatTensor(LARGE):uniform()
      local out, positions = y:clone(), torch.LongTensor()
      return function() op(out, x, y, positions) end, function() return out:narrow(1, 1, 4096):norm() end
   end)
end

for _, name in ipairs{'exp', 'tanh', 'sigmoid'} do onFloats(name, function(out, x) torch[name](out, x) end) end
onFloats('add', function(out, x, y) out:add(x, y) end)
onFloats('sum', function(out, _, y) out[1] = y:sum() end)
onFloats('transposed copy', function(out, x) out:view(2048, 2048):copy(x:view(2048, 2048):t()) end)
onFloats('sort', function(out, x, _, positions) torch.sort(out, positions, x) end)
onFloats('pow', function(out, _, y) torch.pow(out, y, 2.5) end)
onFloats('log1p', function(out, _, y) torch.log1p(out, y) end)
onFloats('norm(3)', function(out, _, y) out[1] = y:norm(3) end)
onFloats('linspace', function(out) torch.linspace(out, 1, 2, LARGE) end)
onFloats('tril', function(out, x) torch.tril(out:view(2048, 2048), x:view(2048, 2048)) end)
onFloats('nonzero', function(out, _, y) out[1] = y:lt(0.1):nonzero():size(1) end)
onFloats('conv2 by 5x5', function(out, x, y)
   torch.conv2(out:sub(1, 2044 ^ 2):view(2044, 2044), x:view(2048, 2048), y:sub(1, 25):view(5, 5))
end)

workload('fractional pooling, 4x32x64x64', function()
   require 'nn'
   torch.manualSeed(1)
   local layer, input = nn.SpatialFractionalMaxPooling(2, 2, 0.7, 0.7):float(), torch.rand(4, 32, 64, 64):float()
   local first = layer:forward(input):mean() -- each pass draws new windows
   return function() layer:backward(input, layer:forward(input)) end, function() return first end
end)

for _, name in ipairs{'potrf', 'qr', 'inverse', 'gesv'} do
   workload(name .. ', 256 square, float', function()
      local x, result = torch.FloatTensor(256, 256):uniform(-1, 1), nil
      local a = torch.eye(256):float():addmm(256, 1, x, x:t())
      local operands = name == 'gesv' and {x, a} or {a}
      return function() result = torch[name](unpack(operands)) end, function() return result:norm() end
   end)
end

for _, side in ipairs{1024, 64} do
   for _, element in ipairs{'Float', 'Double'} do
      local repeats = side < 100 and 100 or 1
      workload(('mm, %d square, %s'):format(side, element:lower()), function()
         local class = torch[element .. 'Tensor']
         local a, b, out = class(side, side):uniform(), class(side, side):uniform(), class(side, side)
         return function() for _ = 1, repeats do out:mm(a, b) end end, function() return out:sum() end
      end, repeats)
   end
end

workload('upconv_7 forward, 1x3x128x128', function()
   local networks = require 'networks'
   local model = networks.upconv_7():float()
   torch.manualSeed(1)
   local input = torch.rand(1, 3, 128, 128):float()
   networks.randomise(model):evaluate()
   return function() model:forward(input) end, function() return model.output:std() end
end)

workload('LSTM training step', function()
   torch.setdefaulttensortype('torch.FloatTensor')
   local training = require 'training'
   torch.manualSeed(1) -- Torch7's packages draw a number as they load
   local step = training.lstm(function(full) return full end, 'torch.FloatTensor').step
   step()
   local loss = step()
   return step, function() return loss end
end)

-- In memory, so that the disk is not what is timed.
local reserved = os.tmpname()
local scratch = '/dev/shm/' .. reserved:match('[^/]*$')

workload('torch.load of upcunet, ascii', function()
   local model = require('networks').upcunet():float()
   torch.manualSeed(1)
   for _, weights in ipairs(model:parameters()) do weights:normal(0, 0.1) end
   torch.save(scratch, model, 'ascii')
   return function() model = torch.load(scratch, 'ascii') end, function() return model:getParameters():norm() end
end)

-- Our saves end by forcing the file to its device, which costs nothing here.
local function gigabyte() return torch.FloatTensor(2^28):fill(0.5) end

for _, isNew in ipairs{true, false} do
   workload(isNew and 'torch.save of 1 GB, new file' or 'torch.save of 1 GB, over a file', function()
      local x = gigabyte()
      torch.save(scratch, x) -- so that the untimed first run meets a file, as the timed ones do
      return function()
         if isNew then os.remove(scratch) end
         torch.save(scratch, x)
      end, function() return io.open(scratch):seek('end') end
   end)
end

workload('torch.load of 1 GB', function()
   torch.save(scratch, gigabyte())
   local last
   return function()
      collectgarbage()
      last = torch.load(scratch)[2^28]
   end, function() return last end
end)

workload("require 'nn'")

local function median(times)
   table.sort(times)
   return times[math.ceil(#times / 2)]
end

-- Prints a result and the median seconds after the first run. A package loads once, and is timed by the CPU's clock.
local function sample(chosen, options)
   if not chosen.prepare then
      local before = os.clock()
      require 'nn'
      return print(1, torchSeconds + os.clock() - before)
   end
   local function seconds(time) return options.cpuTime and time.user + time.sys or time.real end
   torch.manualSeed(1)
   local run, result = chosen.prepare()
   local turn, timer, times = torch.Timer(), torch.Timer(), {}
   repeat
      timer:reset()
      run()
      times[#times + 1] = seconds(timer:time()) / chosen.per
   until #times > 1 and turn:time().real > SECONDS_PER_TURN
   table.remove(times, 1)
   print(result(), median(times))
end

local function quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

-- Returns a turn's result and its time.
local function takeTurn(interpreter, index, options)
   local command = 'OMP_NUM_THREADS=%d OPENBLAS_NUM_THREADS=%d %s %s - -sample %d %s'
   local threads, clock = options.threads, options.cpuTime and '-cpuTime' or ''
   local pipe = io.popen(command:format(threads, threads, quote(interpreter), quote(arg[0]), index, clock))
   local result, seconds = pipe:read('*n', '*n')
   pipe:close()
   return result, assert(seconds, interpreter .. ' gave no result')
end

local function duration(seconds)
   for _, unit in ipairs{{'ms', 1e-3}, {'us', 1e-6}} do
      if seconds >= unit[2] then return ('%.2f %s'):format(seconds / unit[2], unit[1]) end
   end
   return ('%.2f ns'):format(seconds * 1e9)
end

local function compare(options)
   local first = 0
   while arg[first - 1] do first = first - 1 end
   local ROW = '%-32s %12s %12s %6s'
   print(ROW:format('threads: ' .. options.threads, 'here', 'peer', 'ratio'))
   for index, each in ipairs(workloads) do
      if each.name:find(options.only, 1, true) then
         local ours, theirs, ratios = {}, {}, {}
         for round = 1, options.rounds do
            local got, want
            got, ours[round] = takeTurn(arg[first], index, options)
            want, theirs[round] = takeTurn(options.peer, index, options)
            assert(math.abs(got / want - 1) <= TOLERANCE, ('%s: %s against %s'):format(each.name, got, want))
            ratios[round] = ours[round] / theirs[round]
         end
         print(ROW:format(each.name, duration(median(ours)), duration(median(theirs)), ('%.2f'):format(median(ratios))))
         io.stdout:flush()
      end
   end
end

local cmd = torch.CmdLine()
cmd:argument('-peer', "the path of the other Torch7's interpreter")
cmd:option('-threads', 1, 'threads on each side')
cmd:option('-rounds', 9, 'turns for each side')
cmd:option('-only', '', 'run the workloads whose name contains this')
cmd:option('-cpuTime', false, 'count time on the processor, for a machine that runs other work')
cmd:option('-sample', 0, 'take one turn at the workload that has this number')
local options = cmd:parse(arg)
local finished, problem = pcall(function()
   if workloads[options.sample] then sample(workloads[options.sample], options) else compare(options) end
end)
os.remove(scratch)
os.remove(reserved)
assert(finished, problem)
