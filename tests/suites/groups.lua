--- Processes that join by nccl.join, on the stand-in and this machine's loopback.
local t = ...

-- Below the range from which the system hands out ports, and different for each run and each group.
local port = 20000 + tonumber(t.readFile('/proc/self/stat'):match('%d+')) % 500 * 20

local function settings(rank, size) return ('RANK=%d WORLD_SIZE=%d'):format(rank, size) end

-- Runs `code` in a process for each of `environments` at once, and returns what each printed.
local function launch(environments, code, script)
   port = port + 1
   script = script or t.quote(t.writeFile(t.temporary('rank.lua'), "require 'cunn' require 'nccl'\n" .. code))
   local commands, outputs = {}, {}
   for i, environment in ipairs(environments) do
      commands[i] = ('MASTER_ADDR=127.0.0.1 MASTER_PORT=%d CUTORCH_DEVICE=cpu %s %s %s >%s 2>&1 &'):format(
         port, environment, t.interpreter(), script, t.quote(t.temporary('output' .. i)))
   end
   t.shell(table.concat(commands, ' ') .. ' wait')
   for i in ipairs(environments) do outputs[i] = t.readFile(t.temporary('output' .. i)) end
   return outputs
end

local THREE = {settings(2, 3), settings(1, 3), settings(0, 3)}

t.test('three processes run each collective', function()
   local outputs = launch(THREE, [[
      local group = nccl.join()
      local function own() return torch.range(1, 3):add(10 * group.rank):cuda() end
      local function show(x) io.write('<', table.concat(x:long():totable(), ' '), '>') end
      show(group:allReduce(own()))
      show(group:reduce(own(), nil, 1))
      show(group:bcast(own():long(), 2))
      show(group:reduceScatter(own(), torch.CudaTensor(1)))
      show(group:allGather(own():sub(1, 1), torch.CudaTensor(3)))]])
   t.contains(outputs[1], '<33 36 39><21 22 23><21 22 23><39><1 11 21>')
   t.contains(outputs[2], '<33 36 39><33 36 39><21 22 23><36><1 11 21>')
   t.contains(outputs[3], '<33 36 39><1 2 3><21 22 23><33><1 11 21>')
end)

t.test('three processes train as one does on the whole batch, with tied weights', function()
   local outputs = launch(THREE, [[
      local group = nccl.join()
      torch.manualSeed(1)
      local x, y = torch.rand(6, 4):cuda(), torch.rand(6, 4):cuda()
      local function train(seed, rows, together)
         torch.manualSeed(seed)
         local layer, loss = nn.Linear(4, 4), nn.MSECriterion():cuda()
         local net = nn.Sequential():add(layer):add(nn.Tanh()):add(layer:clone('weight', 'gradWeight')):cuda()
         if together then group:broadcastParameters(net) end
         for _ = 1, 5 do
            net:zeroGradParameters()
            net:backward(x[rows], loss:backward(net:forward(x[rows]), y[rows]))
            if together then group:averageGradients(net) end
            net:updateParameters(0.2)
         end
         return net:getParameters()
      end
      local own = train(2 + group.rank, {{2 * group.rank + 1, 2 * group.rank + 2}}, true)
      print('off by ' .. own:dist(train(2, {{1, 6}}), 2))]])
   for _, output in ipairs(outputs) do t.close(tonumber(output:match('off by (%S+)') or error(output)), 0, 1e-6) end
end)

t.test('gradients are averaged beyond a layer that has none', function()
   local outputs = launch({settings(0, 2), settings(1, 2)}, [[
      local group, frozen, last = nccl.join(), nn.Linear(1, 1), nn.Linear(1, 1)
      frozen.gradWeight, frozen.gradBias = nil, nil
      last.gradWeight:fill(2 + 2 * group.rank)
      group:averageGradients(nn.Sequential():add(frozen):add(last):cuda())
      print(('mean %d'):format(last.gradWeight:sum()))]])
   for _, output in ipairs(outputs) do t.contains(output, 'mean 3') end
end)

for _, row in ipairs{
   {'a rank that never comes', {settings(0, 3), settings(1, 3)}, 'nccl.join{timeout = 2}', '2] of 3 did not join'},
   {'no rank 0', {settings(1, 2)}, 'nccl.join{timeout = 0.1}', 'did not reach rank 0 at 127.0.0.1:'},
   {'two sizes', {settings(0, 2), settings(1, 3)}, 'nccl.join()', 'rank 1 has a world size of 3, and rank 0 one of 2'},
   {'a rank twice', {settings(0, 3), settings(1, 3), settings(1, 3)}, 'nccl.join()', 'two processes have rank 1'},
   {'unequal tensors', {settings(0, 2), settings(1, 2)},
      'local group = nccl.join() group:allReduce(torch.ones(2 + group.rank))', 'out of step', 'of 2 el', 'of 3 el'},
   {'a rank that ends', THREE,
      "local group = nccl.join() assert(group.rank ~= 1, 'has left the group') group:barrier()", 'has left the group'},
   {'a rank out of range', {settings(2, 2)}, 'nccl.join()', "RANK to be a whole number from 0 to 1, got '2'"},
   {'no size', {'RANK=0 WORLD_SIZE='}, 'nccl.join()', 'WORLD_SIZE is not set'},
   {'no address', {settings(0, 2) .. ' MASTER_ADDR='}, 'nccl.join()', 'MASTER_ADDR is not set'},
   {'a bad port', {settings(0, 2) .. ' MASTER_PORT=http'}, 'nccl.join()', "from 1 to 65535, got 'http'"},
} do
   t.test('every process is told of ' .. row[1], function()
      for _, output in ipairs(launch(row[2], row[3])) do
         for i = 4, #row do t.contains(output, row[i]) end
      end
   end)
end

-- Launchers -----------------------------------------------------------------------------------------------------------

local SUM = [[
   local group = nccl.join{timeout = 20}
   print(('sum %d on card %d'):format(group:allReduce(torch.CudaTensor{group.rank + 1})[1], cutorch.getDevice()))]]

-- What each sets for two ranks. In these, @ is the rank and # a number for the job.
local TORCHRUN = 'TORCHELASTIC_RUN_ID=none RANK=@ LOCAL_RANK=@ WORLD_SIZE=2 MASTER_ADDR=localhost MASTER_PORT=#'
local SRUN = 'SLURM_PROCID=@ SLURM_LOCALID=@ SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=# SLURM_STEP_ID=0 '
local MPIRUN = 'OMPI_COMM_WORLD_RANK=@ OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=@ PMIX_NAMESPACE=# '

local function under(launcher)
   local environments = {}
   for rank = 0, 1 do
      local own = launcher:gsub('@', rank):gsub('#', port)
      environments[rank + 1] = 'MASTER_ADDR= MASTER_PORT= CUTORCH_DEVICE=cpu:2 ' .. own
   end
   return environments
end

for name, launcher in pairs{
   torchrun = TORCHRUN,
   ['torchrun inside srun'] = TORCHRUN .. ' SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1',
   ['srun on one node'] = SRUN .. 'SLURM_STEP_NUM_NODES=1',
   ['srun on several'] = SRUN .. "SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST='127.0.0.[1-3,7],127.0.0.9'",
   mpirun = MPIRUN .. 'OMPI_COMM_WORLD_LOCAL_SIZE=2',
} do
   t.test(('the variables of %s are enough, and give each rank its card'):format(name), function()
      for card, output in ipairs(launch(under(launcher), SUM)) do t.contains(output, 'sum 3 on card ' .. card) end
   end)
end

t.test('under mpirun on several machines, rank 0 leaves a note of its host until all have joined', function()
   local launcher = MPIRUN .. 'OMPI_COMM_WORLD_LOCAL_SIZE=1 HOME=' .. t.quote(t.temporary('home'))
   t.shell('chmod +x ' .. t.quote(t.writeFile(t.temporary('uname'), '#!/bin/sh\necho localhost')))
   launcher = launcher .. ' PATH=' .. t.quote(t.temporary('')) .. ':"$PATH"'
   for _, output in ipairs(launch(under(launcher), SUM)) do t.contains(output, 'sum 3') end
   t.equal(t.shell('ls -A ' .. t.quote(t.temporary('home/.cache/torch7-rs/jobs'))), '')
   t.contains(launch({under(launcher)[2]}, 'nccl.join{timeout = 0.1}')[1], 'may not share that folder')
end)

t.test("under MPICH's own mpirun, ranks join twice and outlive each other", function()
   if not paths.findprogram('mpirun.mpich') then t.skip('MPICH is not installed') end
   local code = "require 'nccl' nccl.join()" .. SUM .. " require('sys').sleep(group.rank / 2) print('ended')"
   local command = 'CUTORCH_DEVICE=cpu:2 mpirun.mpich -launcher fork -hosts 127.0.0.1 -n 2 %s -e %s 2>/dev/null'
   local output = t.shell(command:format(t.interpreter(), t.quote(code)))
   t.contains(output, 'sum 3 on card 2')
   t.equal(select(2, output:gsub('ended', '')), 2)
end)

t.test('a batch script of Slurm, with no srun, is a group of one', function()
   t.contains(launch({'SLURM_PROCID=0 SLURM_NTASKS=4'}, SUM)[1], 'sum 1 on card 1')
end)

t.test('a card that the script chose stays current', function()
   t.contains(launch(under(TORCHRUN), 'cutorch.setDevice(2)' .. SUM)[1], 'sum 3 on card 2')
end)

t.test('the example trains', function()
   local example = t.quote(t.root .. '/examples/distributed.lua') .. ' -steps 40'
   local outputs = launch({settings(0, 2), settings(1, 2)}, nil, example)
   local first, last = outputs[1]:match('loss ([%d.]+).*loss ([%d.]+)')
   assert(first and tonumber(last) < first / 2, outputs[1])
   t.equal(outputs[2]:match('checksum %S+'), outputs[1]:match('checksum %S+') or 'a checksum')
end)
