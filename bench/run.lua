--- Times each workload here and in PyTorch, checks that the two agree, and prints the ratios.
-- usage: th bench/run.lua [TEXT]     runs the workloads whose name and precision contain TEXT
-- PYTHON names an interpreter that has PyTorch (default python3).
-- With CUTORCH_DEVICE=cpu it rehearses: both sides run once on the CPU, the networks on a small input.
local here = arg[0]:match('^(.*)/') or '.'
package.path = ('%s/?.lua;%s/../examples/?.lua;%s'):format(here, here, package.path)

require 'cunn'
require 'paths'
local networks = require 'networks'
local tensors = require 'tensors'
local quote = require 'torch.quote'

-- Name, precision and target: the most that our time may be, as a multiple of PyTorch's in eager mode.
local WORKLOADS = {
   {'upconv_7', 'fp32', 1.0}, {'upconv_7', 'tf32', 1.0}, {'upcunet', 'fp32', 1.0}, {'upcunet', 'tf32', 1.0},
   {'add_256', 'fp32', 0.65, calls = 500},
   {'add', 'fp32', 1.05}, {'copy', 'fp32', 1.05}, {'sum', 'fp32', 1.05},
   {'sum_columns', 'fp32', 1.05}, {'sum_rows', 'fp32', 1.05}, {'transpose', 'fp32', 0.5}, {'sort', 'fp32', 1.5},
}

-- A round is some calls and a synchronisation. The time is the median round's, per call.
local rehearsal = cutorch.isStandIn()
local METHOD = rehearsal and {device = 'cpu', warmups = 1, rounds = 1} or {device = 'cuda', warmups = 3, rounds = 31}
local CALLS, SIDE = 10, rehearsal and 76 or 256

-- He's rule keeps activations of one size from layer to layer. Layers that make a picture take a noisy average
-- instead, so that the final clip to [0, 1] does not hide what came before.
local function randomise(layer)
   if not layer.weight then return end
   local fanIn = layer.nInputPlane * layer.kW * layer.kH
   if torch.type(layer) == 'nn.SpatialFullConvolution' then fanIn = fanIn / (layer.dW * layer.dH) end
   if layer.nOutputPlane == 3 then
      layer.weight:normal(1 / fanIn, 0.2 / math.sqrt(fanIn))
   else
      layer.weight:normal(0, math.sqrt(2 / fanIn))
   end
   if layer.bias then layer.bias:normal(0, 0.02) end
end

local function medianMilliseconds(call, calls)
   local timer, times = torch.Timer(), {}
   for round = 1, METHOD.warmups + METHOD.rounds do
      timer:reset()
      for _ = 1, calls do call() end
      cutorch.synchronize()
      if round > METHOD.warmups then times[#times + 1] = timer:time().real * 1000 / calls end
   end
   table.sort(times)
   return times[math.ceil(#times / 2)]
end

local function writeFloats(path, list)
   local file = torch.DiskFile(path, 'w'):binary()
   for _, tensor in ipairs(list) do file:writeFloat(torch.FloatTensor(tensor:size()):copy(tensor):storage()) end
   file:close()
end

-- These two give a workload's input, and the call to time. A network leaves its weights in a file.
local function prepareNetwork(name, stem)
   local model, input = networks[name](), torch.rand(1, 3, SIDE, SIDE):cuda()
   model:apply(randomise)
   writeFloats(stem .. '.weights', (model:parameters()))
   model:cuda():evaluate()
   return input, function() return model:forward(input) end
end

local function prepareTensors(name)
   local sizes, prepare = unpack(tensors[name])
   local input = torch.CudaTensor(torch.LongStorage(sizes)):uniform()
   return input, prepare(input)
end

-- Leaves the input and our output in files that start with `stem`; returns the row that the peer completes.
local function measure(workload, stem)
   local name, precision, target = unpack(workload)
   torch.manualSeed(1)
   cutorch.manualSeed(1)
   cutorch.setPrecision(precision)
   local input, call = (networks[name] and prepareNetwork or prepareTensors)(name, stem)
   local calls = rehearsal and 1 or workload.calls or CALLS
   local milliseconds = medianMilliseconds(call, calls)
   writeFloats(stem .. '.input', {input})
   writeFloats(stem .. '.output', {call()})
   io.stderr:write(('%s %s: %.4f ms here\n'):format(name, precision, milliseconds))
   local shape = table.concat(input:size():totable(), 'x')
   return ('%s %s %s %d %.6f %g'):format(name, precision, shape, calls, milliseconds, target)
end

-- Returns whether the peer ran and agreed.
local function compare(folder, filter)
   local command = {os.getenv('PYTHON') or 'python3', here .. '/peer.py', folder}
   for name, value in pairs(METHOD) do command[#command + 1] = ('--%s=%s'):format(name, value) end
   local count = 0
   for _, workload in ipairs(WORKLOADS) do
      if (workload[1] .. ' ' .. workload[2]):find(filter, 1, true) then
         command[#command + 1] = '--result=' .. measure(workload, ('%s/%s.%s'):format(folder, unpack(workload)))
         count = count + 1
         collectgarbage()
      end
   end
   if count == 0 then error('no workload matches ' .. filter, 0) end
   for i, word in ipairs(command) do command[i] = quote(word) end
   local status = os.execute(table.concat(command, ' '))
   return status == true or status == 0
end

torch.setdefaulttensortype('torch.FloatTensor')
local folder = os.tmpname()
assert(os.remove(folder) and paths.mkdir(folder))
local finished, outcome = pcall(compare, folder, arg[1] or '')
paths.rmall(folder, 'yes')
if not finished then io.stderr:write('bench: ', outcome, '\n') end
os.exit(finished and outcome and 0 or 1)
