--- Our half of the benchmark. run.lua starts it in a process of its own for each of these jobs:
--    given     writes STEM.inputs and STEM.weights, which the peer starts from
--    warm      warms up, which fills the cache of kernels
--    results   warms up, and writes the tensors that the peer should arrive at to STEM.PRECISION.results
--    time      writes the milliseconds, the peak bytes and the timed steps' peak bytes to STEM.PRECISION.ours
-- usage: th bench/measure.lua STEM JOB PRECISION, where STEM is a path that ends in the workload's name
local here = arg[0]:match('^(.*)/') or '.'
package.path = here .. '/?.lua;' .. package.path

require 'cunn'
local stem, job, precision = unpack(arg)
local row = require('workloads')[paths.basename(stem)]

torch.setdefaulttensortype('torch.FloatTensor')
torch.manualSeed(1)
cutorch.manualSeed(1)
cutorch.setPrecision(precision)
local workload = row.prepare(function(full, small) return cutorch.isStandIn() and small or full end, 'torch.CudaTensor')

local function writeTensors(part, tensors) require('writeTensors')(stem .. '.' .. part, tensors) end

local function milliseconds(calls)
   local timer = torch.Timer()
   for _ = 1, calls do workload.step() end
   cutorch.synchronize()
   return timer:time().real * 1000 / calls
end

local jobs = {}

function jobs.given()
   writeTensors('inputs', workload.inputs)
   writeTensors('weights', workload.weights or {})
end

-- Steps that repeat get fused kernels, which compile in the background until a synchronisation waits for them.
function jobs.warm()
   for _ = 1, row.warmups do milliseconds(math.max(row.calls, 4)) end
end

local function lastResult(warmUp)
   warmUp()
   return {workload.step()}
end

function jobs.results() writeTensors(precision .. '.results', (workload.results or lastResult)(jobs.warm)) end

function jobs.time()
   jobs.warm()
   collectgarbage()
   local earlyPeak, times = cutorch.memoryStats().peak, {}
   cutorch.resetPeakMemory()
   for round = 1, row.rounds do times[round] = milliseconds(row.calls) end
   local steadyPeak = cutorch.memoryStats().peak
   table.sort(times)
   local file = assert(io.open(('%s.%s.ours'):format(stem, precision), 'w'))
   file:write(table.concat({times[math.ceil(#times / 2)], math.max(earlyPeak, steadyPeak), steadyPeak}, ' '))
   file:close()
end

jobs[job]()
