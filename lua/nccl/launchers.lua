--- What the program that started this process says of its place in the job.
local paths = require 'paths'
local system = require 'torch7rs.system'

local launchers = {}

local LOOPBACK = '127.0.0.1'

--- A variable of the environment, or nil if it is blank.
function launchers.variable(name) return name and (os.getenv(name) or ''):match('^%s*(.*%S)') end
local variable = launchers.variable

local function firstLine(command)
   local pipe = io.popen(command)
   local line = pipe:read('*l')
   pipe:close()
   return line or ''
end

-- Slurm writes a list of hosts as in gpu[07-09,12],login1.
local function firstHost(list) return list and list:gsub('%[(%d+)[^%]]*%]', '%1'):match('^[^,]+') end

-- Hydra tells the job's name only through the socket of MPI's process manager interface, and then only once: a rank
-- that has spoken must finalise, or its exit kills the others.
local ASK_HYDRA = [[bash -c 'for request in get_my_kvsname finalize; do
   echo cmd=$request >&"$PMI_FD" && read -r -t 10 -u "$PMI_FD" && printf "%s " "$REPLY"; done']]
local hydraName

local function hydraJob()
   hydraName = hydraName or firstLine(ASK_HYDRA):match('kvsname=(%S+)')
   return hydraName
end

local function joined(...)
   local values = {}
   for i, name in ipairs{...} do values[i] = variable(name) or '' end
   return table.concat(values, '-')
end

-- `rank`, `size`, `localRank` and `localSize` name variables. `job` gives a name that all ranks share and other jobs do
-- not, and `host` that of rank 0's machine. One launcher may run inside another, so the innermost come first.
local KNOWN = {
   {  -- torchrun, which listens at MASTER_PORT itself
      sign = 'TORCHELASTIC_RUN_ID', rank = 'RANK', size = 'WORLD_SIZE', localRank = 'LOCAL_RANK', holdsPort = true,
      job = function() return joined('TORCHELASTIC_RUN_ID', 'MASTER_PORT') end,
   },
   {sign = 'RANK', rank = 'RANK', size = 'WORLD_SIZE', localRank = 'LOCAL_RANK'},
   {  -- Open MPI's mpirun
      sign = 'OMPI_COMM_WORLD_RANK', rank = 'OMPI_COMM_WORLD_RANK', size = 'OMPI_COMM_WORLD_SIZE',
      localRank = 'OMPI_COMM_WORLD_LOCAL_RANK', localSize = 'OMPI_COMM_WORLD_LOCAL_SIZE',
      job = function() return joined('PMIX_NAMESPACE', 'OMPI_MCA_orte_precondition_transports') end,
   },
   {  -- the mpirun of MPICH and its kin
      sign = 'MPI_LOCALRANKID', rank = 'PMI_RANK', size = 'PMI_SIZE',
      localRank = 'MPI_LOCALRANKID', localSize = 'MPI_LOCALNRANKS', job = hydraJob,
   },
   {  -- srun. A batch script has SLURM_PROCID too, but is no step.
      sign = 'SLURM_STEP_NUM_TASKS', rank = 'SLURM_PROCID', size = 'SLURM_STEP_NUM_TASKS', localRank = 'SLURM_LOCALID',
      job = function() return joined('SLURM_JOB_ID', 'SLURM_STEP_ID') end,
      host = function()
         return variable('SLURM_STEP_NUM_NODES') == '1' and LOOPBACK or firstHost(variable('SLURM_STEP_NODELIST'))
      end,
   },
}

--- The row of KNOWN that fits the environment, or else the one for ranks that were started by hand.
function launchers.detect()
   for _, launcher in ipairs(KNOWN) do
      if variable(launcher.sign) then return launcher end
   end
   return KNOWN[2]
end

-- mpirun does not say where rank 0 is, so that rank leaves a note in the home folder, which a cluster's nodes share.
local function hostByNote(job, rank, timeout)
   local folder = (variable('HOME') or '.') .. '/.cache/torch7-rs/jobs'
   local path = folder .. '/' .. job:gsub('[^%w.-]', '_')
   if rank == 0 then
      local host = firstLine('uname -n')
      paths.mkdir(folder)
      local note = io.open(path, 'w')
      if not note then return nil, 'rank 0 cannot write ' .. path end
      note:write(host, '\n')
      note:close()
      return host, nil, path
   end
   local deadline = system.clock() + timeout
   repeat
      local note = io.open(path)
      local host = note and note:read('*a'):match('^(%S+)\n')
      if note then note:close() end
      if host then return host end
      system.sleep(0.1)
   until system.clock() > deadline
   return nil, ('rank 0 left no note at %s, so the machines may not share that folder'):format(path)
end

--- The host of rank 0, or nil and why not. A third result is a file to remove once all have joined.
function launchers.findHost(launcher, job, rank, timeout)
   if launcher.host then return launcher.host() end
   if not (launcher.localSize and job) then return nil end
   if variable(launcher.localSize) == variable(launcher.size) then return LOOPBACK end
   return hostByNote(job, rank, timeout)
end

return launchers
