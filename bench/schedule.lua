--- Runs rows of the benchmark: all prepare side by side, and then each is timed alone.
-- Compiling takes far longer than timing, so a PyTorch process stays alive from its compilation to its turn.
local quote = require 'torch.quote'
local shell = require 'shell'
local sys = require 'sys'

local Schedule = {}
Schedule.__index = Schedule

-- Of the card's memory, on average, for a waiting PyTorch process and its share of the row that runs.
local BYTES_PER_ROW = 1.75 * 2 ^ 30
local DEVICE = cutorch.isStandIn() and 'cpu' or 'cuda'

local function contents(path)
   local file = io.open(path)
   local text = file and file:read('*a')
   return file and file:close() and text
end

function Schedule:path(...) return self.folder .. '/' .. table.concat({...}, '.') end

-- Nothing, if the process that was to write them failed.
function Schedule:figures(row, part)
   local numbers = {}
   for word in (contents(self:path(row.name, row.precision, part)) or ''):gmatch('%S+') do
      numbers[#numbers + 1] = tonumber(word)
   end
   return numbers[1] and numbers
end

-- The time limit keeps a row that hangs from stopping the others.
function Schedule:ours(job, name, precision)
   return 'timeout --foreground 300 ' .. shell.lua('measure.lua', self:path(name), job, precision)
end

function Schedule:theirs(name, ...) return shell.python('peer.py', self:path(name), DEVICE, ...) end

-- The workloads of these rows, each a list of its precisions.
local function workloadsOf(rows)
   local list, byName, seen = {}, {}, {}
   for _, row in ipairs(rows) do
      if not byName[row.name] then
         byName[row.name] = {name = row.name}
         list[#list + 1] = byName[row.name]
      end
      if not seen[row.name .. row.precision] then table.insert(byName[row.name], row.precision) end
      seen[row.name .. row.precision] = true
   end
   return list
end

function Schedule:writeGiven(workloads)
   local commands = {}
   for i, workload in ipairs(workloads) do commands[i] = self:ours('given', workload.name, 'fp32') end
   os.execute(shell.parallel(commands))
end

-- Fills our cache of kernels, and checks the results. A workload's precisions take turns, to bound the memory in use.
-- The lock keeps PyTorch from tuning meanwhile.
function Schedule:warmAndCheck(workloads)
   local lanes = {}
   for i, workload in ipairs(workloads) do
      local steps = {}
      for j, precision in ipairs(workload) do
         steps[j] = self:ours(self.check and 'results' or 'warm', workload.name, precision)
      end
      if self.check then steps[#steps + 1] = self:theirs(workload.name, 'check', unpack(workload)) end
      lanes[i] = table.concat(steps, '; ')
   end
   os.execute(('flock --shared %s -c %s'):format(quote(self:path('gpu.lock')), quote(shell.parallel(lanes))))
end

function Schedule:readyFile(row) return self:path(row.name, row.precision, row.mode, 'ready') end

-- Closing a row's pipe gives its process the turn, and waits for it.
function Schedule:startPeers(rows, thoseThatCompile)
   for _, row in ipairs(self.peers and rows or {}) do
      if (row.mode == 'compiled' or row.mode == 'best') == thoseThatCompile then
         local command = self:theirs(row.name, 'time', row.precision, row.mode, row.calls, row.warmups, row.rounds)
         row.pipe = assert(io.popen(('%s; touch %s'):format(command, quote(self:readyFile(row))), 'w'))
      end
   end
end

function Schedule:prepare(rows)
   local workloads = workloadsOf(rows)
   if self.check then self:writeGiven(workloads) end
   self:startPeers(rows, true)
   if self.check or #workloads > 1 then
      self:warmAndCheck(workloads)
      self.progress('our kernels are compiled')
   end
   self:startPeers(rows, false)
   for _, row in ipairs(self.peers and rows or {}) do
      while not paths.filep(self:readyFile(row)) do sys.sleep(0.1) end
      self.progress('PyTorch is ready for ' .. row.label)
   end
end

function Schedule:time(row)
   if not self:figures(row, 'ours') then os.execute(self:ours('time', row.name, row.precision)) end
   if row.pipe then row.pipe:close() end
   row.ours, row.theirs = self:figures(row, 'ours'), self:figures(row, row.mode)
   row.errors = self:figures(row, 'errors')
end

--- Sets each row's `ours`, `theirs` and `errors`, where they could be had, and returns PyTorch's version.
-- `options` says whether to `check` our results and to time the `peers`, and has the callbacks `progress(text)` and
-- `finished(row)`.
return function(rows, options)
   local self = setmetatable(options, Schedule)
   self.folder = os.tmpname()
   assert(os.remove(self.folder) and paths.mkdir(self.folder))
   local atOnce = math.max(math.floor(cutorch.getDeviceProperties().totalGlobalMem / BYTES_PER_ROW), 1)
   for first = 1, #rows, atOnce do
      local batch = {unpack(rows, first, math.min(first + atOnce - 1, #rows))}
      self:prepare(batch)
      for _, row in ipairs(batch) do
         self:time(row)
         self.finished(row)
      end
   end
   local version = contents(self:path('version'))
   paths.rmall(self.folder, 'yes')
   return version
end
