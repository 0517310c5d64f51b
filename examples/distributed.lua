--- Trains one model in several processes, each with a GPU and its own batches, on a made-up regression.
-- Start it with mpirun, srun or torchrun --no-python:
--   mpirun -n 2 th examples/distributed.lua
require 'cunn'
require 'nccl'
require 'optim'

local cmd = torch.CmdLine()
cmd:option('-steps', 200, 'updates to make')
cmd:option('-batch', 64, 'samples in each update, for each process')
local options = cmd:parse(arg)

local group = nccl.join()
torch.manualSeed(group.rank)

local model = nn.Sequential():add(nn.Linear(8, 64)):add(nn.Tanh()):add(nn.Linear(64, 1)):cuda()
local criterion = nn.MSECriterion():cuda()
local parameters, gradients = model:getParameters()
group:broadcastParameters(model)

local function evaluate()
   local input = torch.randn(options.batch, 8):cuda()
   local target = input:mean(2):mul(3):sin()
   model:zeroGradParameters()
   local loss = criterion:forward(model:forward(input), target)
   model:backward(input, criterion:backward(model.output, target))
   group:averageGradients(gradients)
   return loss, gradients
end

local state = {learningRate = 0.01}
for step = 1, options.steps do
   local _, losses = optim.adam(evaluate, parameters, state)
   if group.rank == 0 and (step == 1 or step % 20 == 0) then print(('step %d: loss %.4f'):format(step, losses[1])) end
end
print(('rank %d: checksum %.6f'):format(group.rank, parameters:sum()))
