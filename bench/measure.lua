--- Our half of one row of the benchmark, started by run.lua in a process of its own.
-- usage: th bench/measure.lua INDEX STEM [given] [results] [ours]
-- It writes each part that is named to STEM.PART: the tensors that the peer starts from, those that it should arrive
-- at, and our figures: milliseconds, and for training the peak bytes and the bytes of gradInput buffers among them.
local here = arg[0]:match('^(.*)/') or '.'
package.path = ('%s/?.lua;%s/../examples/?.lua;%s'):format(here, here, package.path)

require 'cunn'
local row, stem, wanted = require('workloads')[tonumber(arg[1])], arg[2], {}
for i = 3, #arg do wanted[arg[i]] = true end

local function writeTensors(part, tensors)
   local file = torch.DiskFile(stem .. '.' .. part, 'w'):binary()
   for _, tensor in ipairs(tensors) do
      file:writeLong(tensor:dim())
      file:writeLong(tensor:size())
      file:writeFloat(torch.FloatTensor(tensor:size()):copy(tensor):storage())
   end
   file:close()
end

local function medianMilliseconds(step)
   local timer, times = torch.Timer(), {}
   for round = 1, row.warmups + row.rounds do
      if round == row.warmups + 1 then cutorch.resetPeakMemory() end
      timer:reset()
      for _ = 1, row.calls do step() end
      cutorch.synchronize()
      if round > row.warmups then times[#times + 1] = timer:time().real * 1000 / row.calls end
   end
   table.sort(times)
   return times[math.ceil(#times / 2)]
end

-- Layers must keep these between steps, where PyTorch frees each after its use. One that is also an output counts.
local function gradInputBytes(model)
   local sizes, total = {}, 0
   local function count(value, share)
      if type(value) == 'table' then
         for _, item in pairs(value) do count(item, share) end
      elseif torch.isTensor(value) and value:storage() then
         sizes[torch.pointer(value:storage())] = share * value:storage():size() * value:elementSize()
      end
   end
   model:apply(function(layer) count(layer.gradInput, 1) end)
   model:apply(function(layer) count(layer.output, 0) end)
   for _, bytes in pairs(sizes) do total = total + bytes end
   return total
end

torch.setdefaulttensortype('torch.FloatTensor')
torch.manualSeed(1)
cutorch.manualSeed(1)
cutorch.setPrecision(row.precision)
local workload = row.prepare(function(full, small) return cutorch.isStandIn() and small or full end, 'torch.CudaTensor')
if wanted.given then writeTensors('given', workload.given) end
if not wanted.ours then return end

local results = workload.results and workload.results() or {workload.step()}
if wanted.results then writeTensors('results', results) end
collectgarbage()
local figures = {medianMilliseconds(workload.step)}
if workload.model then figures[2], figures[3] = cutorch.memoryStats().peak, gradInputBytes(workload.model) end
local file = assert(io.open(stem .. '.ours', 'w'))
file:write(table.concat(figures, ' '))
file:close()
