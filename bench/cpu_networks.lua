--- Times networks on the CPU, here and in PyTorch (eager and channels-last), after checking that the two agree.
-- usage: [PYTHON=python3] th bench/cpu_networks.lua [-threads 1,8] [-rounds N] [-only TEXT] [-cpuTime]
-- The two sides take turns, so both meet the same noise. Times and ratios are medians over the rounds.
local here = arg[0]:match('^(.*)/') or '.'
package.path = here .. '/?.lua;' .. package.path

local quote = require 'torch.quote'
local shell = require 'shell'
local workloads = require 'workloads'
local writeTensors = require 'writeTensors'

-- A turn is one step to warm up, and then steps for this long.
local SECONDS_PER_TURN = 0.3
-- Of the output's relative error, and of those of the gradients and the update.
local TOLERANCES = {1e-4, 0.05, 0.05}

-- `sizes` replaces those of the GPU's workload.
local ROWS = {
   {name = 'upconv_7', title = 'upconv_7 forward, 1x3x256x256', sizes = {}},
   {name = 'resnet_1', title = 'ResNet-50 forward, 1x3x224x224', sizes = {}},
   {name = 'train_resnet', title = 'ResNet-50 training step, 4x3x224x224', sizes = {[64] = 4}},
}

local cmd = torch.CmdLine()
cmd:option('-threads', '1,8', 'the numbers of threads to compare at')
cmd:option('-rounds', 9, 'turns for each side')
cmd:option('-only', '', 'run the workloads whose title contains this')
cmd:option('-cpuTime', false, 'count time on the processor, for one thread on a machine that runs other work')
local options = cmd:parse(arg)

local function median(values)
   table.sort(values)
   return values[math.ceil(#values / 2)]
end

local function takeTurn(step)
   local timer, steps = torch.Timer(), 0
   step()
   timer:reset()
   repeat
      step()
      steps = steps + 1
   until timer:time().real > SECONDS_PER_TURN
   local time = timer:time()
   return (options.cpuTime and time.user + time.sys or time.real) * 1000 / steps
end

local function compare(row, stem)
   torch.manualSeed(1)
   local workload = workloads[row.name].prepare(function(full) return row.sizes[full] or full end, 'torch.FloatTensor')
   writeTensors(stem .. '.inputs', workload.inputs)
   writeTensors(stem .. '.weights', workload.weights)
   writeTensors(stem .. '.fp32.results', workload.results and workload.results(function() end) or {workload.step()})

   -- The peer takes a turn for each line that it gets, and answers through a named pipe.
   local clock, pipe = options.cpuTime and 'process_time' or 'perf_counter', quote(stem .. '.answers')
   os.execute('mkfifo ' .. pipe)
   local peer = io.popen(('%s > %s'):format(shell.python('cpu_networks.py', stem, SECONDS_PER_TURN, clock), pipe), 'w')
   local answers = assert(io.open(stem .. '.answers'))
   local function answer() return assert(answers:read('*l'), 'PyTorch gave no result') end
   local errors = {}
   for word in answer():gmatch('%S+') do
      errors[#errors + 1] = ('%.0e'):format(word)
      assert(tonumber(word) <= TOLERANCES[#errors], ('%s: result %d is off by %s'):format(row.title, #errors, word))
   end

   for threads in options.threads:gmatch('%d+') do
      torch.setnumthreads(tonumber(threads))
      local ours, theirs, ratios = {}, {}, {}
      for round = 1, options.rounds do
         ours[round] = takeTurn(workload.step)
         peer:write(threads, '\n')
         peer:flush()
         theirs[round] = tonumber((answer()))
         ratios[round] = ours[round] / theirs[round]
      end
      print(('| %s | %s | %.1f ms | %.1f ms | %.2f | %s |'):format(
         row.title, threads, median(ours), median(theirs), median(ratios), table.concat(errors, ' ')))
      io.stdout:flush()
   end
   peer:close()
   answers:close()
end

torch.setdefaulttensortype('torch.FloatTensor')
local folder = os.tmpname()
os.remove(folder)
assert(paths.mkdir(folder))
print('| Workload | Threads | Here | PyTorch | Ratio | Errors |\n|---|---|---|---|---|---|')
local finished, problem = pcall(function()
   for _, row in ipairs(ROWS) do
      if row.title:find(options.only, 1, true) then compare(row, paths.concat(folder, row.name)) end
   end
end)
paths.rmall(folder, 'yes')
assert(finished, problem)
