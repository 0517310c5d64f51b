--- Times each workload here and in PyTorch, checks that the two agree, and prints the ratios.
-- usage: th bench/run.lua [TEXT]     runs the workloads whose name and precision contain TEXT
-- PYTHON names an interpreter that has PyTorch (default python3).
-- With CUTORCH_DEVICE=cpu it rehearses: both sides run once on the CPU, on a small input.
local here = arg[0]:match('^(.*)/') or '.'
package.path = ('%s/?.lua;%s/../examples/?.lua;%s'):format(here, here, package.path)

require 'cunn'
require 'paths'
local networks = require 'networks'

-- `target` is the most that our time may be, as a multiple of PyTorch's in eager mode.
local WORKLOADS = {
   {network = 'upconv_7', precision = 'fp32', target = 1.0},
   {network = 'upconv_7', precision = 'tf32', target = 1.0},
   {network = 'upcunet', precision = 'fp32', target = 1.0},
   {network = 'upcunet', precision = 'tf32', target = 1.0},
}

-- A round is `calls` forward passes and a synchronisation. The time is the median round's, per call.
local METHOD = cutorch.isStandIn()
   and {device = 'cpu', side = 76, warmups = 1, rounds = 1, calls = 1}
   or {device = 'cuda', side = 256, warmups = 3, rounds = 31, calls = 10}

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

local function medianMilliseconds(call)
   local timer, times = torch.Timer(), {}
   for round = 1, METHOD.warmups + METHOD.rounds do
      timer:reset()
      for _ = 1, METHOD.calls do call() end
      cutorch.synchronize()
      if round > METHOD.warmups then times[#times + 1] = timer:time().real * 1000 / METHOD.calls end
   end
   table.sort(times)
   return times[math.ceil(#times / 2)]
end

local function writeFloats(path, tensors)
   local file = torch.DiskFile(path, 'w'):binary()
   for _, tensor in ipairs(tensors) do file:writeFloat(torch.FloatTensor(tensor:size()):copy(tensor):storage()) end
   file:close()
end

-- Leaves the weights, the input and our output in files that start with `stem`; returns our time.
local function measure(workload, stem)
   torch.manualSeed(1)
   local model, input = networks[workload.network](), torch.rand(1, 3, METHOD.side, METHOD.side)
   model:apply(randomise)
   writeFloats(stem .. '.weights', (model:parameters()))
   writeFloats(stem .. '.input', {input})

   cutorch.setPrecision(workload.precision)
   model:cuda():evaluate()
   input = input:cuda()
   local milliseconds = medianMilliseconds(function() model:forward(input) end)
   writeFloats(stem .. '.output', {model.output})
   return milliseconds
end

local function quote(word) return "'" .. tostring(word):gsub("'", [['\'']]) .. "'" end

-- Returns whether the peer ran and agreed.
local function compare(folder, filter)
   local command = {os.getenv('PYTHON') or 'python3', here .. '/peer.py', folder}
   for name, value in pairs(METHOD) do command[#command + 1] = ('--%s=%s'):format(name, value) end
   local count = 0
   for _, workload in ipairs(WORKLOADS) do
      local name = workload.network .. ' ' .. workload.precision
      if name:find(filter, 1, true) then
         local time = measure(workload, ('%s/%s.%s'):format(folder, workload.network, workload.precision))
         io.stderr:write(('%s: %.3f ms here\n'):format(name, time))
         command[#command + 1] = ('--result=%s %.6f %g'):format(name, time, workload.target)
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
