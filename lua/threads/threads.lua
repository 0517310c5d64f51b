--- Threads(count, initialiser...): a pool of threads. Jobs run there, and their callbacks in the pool's own thread.
-- Both of its queues are bounded, so a script that adds jobs faster than it uses their results holds only a few.
local Queue = require 'threads.queue'
local Thread = require('threads.primitives').Thread
local compat = require 'torch.compat'
local native = require 'torch7rs.threads'
local values = require 'threads.values'
local waiting = require 'threads.waiting'

local Pool = {__serialize = 'threads.serialize'}
Pool.__index = Pool

--- Names the module whose `save` and `load` later pools use. Without a name, returns the present one.
function Pool.serialization(name)
   if name == nil then return Pool.__serialize end
   if type(name) ~= 'string' then error('serialization: expected the name of a module, got a ' .. type(name), 2) end
   Pool.__serialize = name
end

-- Jobs that have not begun are dropped, and each thread ends after the one that it has.
local function close(pool)
   pool.running, pool.received, waiting.watchers[pool] = false, {}, nil
   for _, queue in ipairs{pool.threadqueue, pool.mainqueue} do
      queue:close()
      queue:free()
   end
end

-- Closes a pool that has raised an error. Its threads' further errors are of no interest.
local function abandon(pool)
   if pool.running then close(pool) end
   for _, thread in ipairs(pool.threads) do native.detach(thread:id()) end
end

-- Waits for a job to finish, and raises its error or returns its label and answer.
local function receive(pool)
   local hadFailed = pool.failed
   pool.failed = true
   local message, label = pool.mainqueue:take()
   local callback = pool.callbacks[label]
   pool.callbacks[label] = nil
   local answer = pool.mainqueue:unpack(message)
   if not answer[2] then error(('[thread %d callback] %s'):format(answer[1], answer[3]), 0) end
   pool.failed, pool.callbacks[label] = hadFailed, callback
   return {label, answer}
end

local function receiveFinished(pool)
   while native.count(pool.mainqueue:id()) > 0 do table.insert(pool.received, receive(pool)) end
end

local function terminateQuietly(pool)
   local finished, problem = pcall(pool.terminate, pool)
   if not finished then waiting.report(problem) end
end

local function start(pool, initialisers)
   local jobs, answers, results = pool.threadqueue, pool.mainqueue, {}
   for number = 1, pool.N do
      jobs:retain()
      answers:retain()
      pool.threads[number] = Thread(("require 'threads.worker'(%d, %d, %d)"):format(number, jobs:id(), answers:id()))
      results[number] = {}
   end
   for _, initialiser in ipairs(initialisers) do
      for number = 1, pool.N do
         pool:addjob(number, initialiser, function(...) results[number] = {...} end, number)
      end
   end
   pool:specific(false)
   return results
end

--- Each thread runs the initialisers in turn, with its number. Returns the pool, and a list of each thread's results
-- from the last of them.
function Pool.new(count, ...)
   if type(count) ~= 'number' or count < 1 or count ~= count then
      error('Threads: expected a number of threads, at least 1, got ' .. tostring(count), 2)
   end
   require(Pool.__serialize)
   count = math.floor(count)
   local pool = setmetatable({
      N = count, threads = {}, running = true, addressed = true, failed = false,
      threadqueue = Queue(count, Pool.__serialize), mainqueue = Queue(count, Pool.__serialize),
      callbacks = {}, issued = 0, -- by the label of each unfinished job
      received = {},
   }, Pool)
   waiting.watchers[pool] = receiveFinished
   pool.finalizer = compat.finalized(function() terminateQuietly(pool) end)

   local started, results = pcall(start, pool, {...})
   if started then return pool, results end
   abandon(pool)
   error(results, 0)
end

function Pool:isrunning() return self.running end

local function checkRunning(pool)
   if not pool.running then error('thread system is not running: the pool has been terminated', 3) end
end

--- Whether each job names its thread. Setting it first finishes the jobs in hand.
function Pool:specific(wanted)
   checkRunning(self)
   if wanted == nil then return self.addressed end
   if type(wanted) ~= 'boolean' then error('specific: expected true or false, got a ' .. type(wanted), 2) end
   self:synchronize()
   self.addressed = wanted
end

function Pool:hasjob()
   checkRunning(self)
   return next(self.callbacks) ~= nil
end

--- Always false, since errors are raised as they arrive.
function Pool:haserror() return false end

--- Whether `addjob` would return without running a callback.
function Pool:acceptsjob(number)
   checkRunning(self)
   if not self.addressed then
      number = nil
   elseif type(number) ~= 'number' or not self.threads[number] then
      error(('thread index expected, from 1 to %d, got %s'):format(self.N, tostring(number)), 2)
   end
   return native.count(self.threadqueue:id(), number) < self.N
end

local function add(pool, number, job, callback, ...)
   pool:acceptsjob(number)
   if type(job) ~= 'function' then error('addjob: expected a function for the job, got a ' .. type(job), 0) end
   if callback ~= nil and type(callback) ~= 'function' then
      error('addjob: expected a function or nil for the callback, got a ' .. type(callback), 0)
   end
   pool.failed = false
   while not pool:acceptsjob(number) do pool:dojob() end

   local packed, message = pcall(pool.threadqueue.pack, pool.threadqueue, values.pack(job, ...))
   if not packed then error('addjob: the job cannot be sent to a thread: ' .. tostring(message), 0) end
   pool.issued = pool.issued + 1
   pool.threadqueue:post(message, pool.issued, number)
   pool.callbacks[pool.issued] = callback or false
end

--- addjob([number,] job [, callback, ...]): a thread calls `job(...)`, and `callback` later gets the results.
function Pool:addjob(...)
   if self.addressed then add(self, ...) else add(self, nil, ...) end
end

--- Waits for one job to finish, and runs its callback. The error of either is raised here.
function Pool:dojob()
   if not self:hasjob() then error('dojob: the pool has no job to wait for', 2) end
   local label, answer = unpack(table.remove(self.received, 1) or receive(self))
   local number, callback = answer[1], self.callbacks[label]
   self.callbacks[label], self.failed = nil, false
   local outcome = callback and values.attempt(function() callback(values.unpack(answer, 3)) end)
   if not outcome or outcome[1] then return end
   self.failed = true
   error(('[thread %d endcallback] %s'):format(number, outcome[2]), 0)
end

function Pool:synchronize()
   self.failed = false
   while self.running and self:hasjob() do self:dojob() end
end

--- Finishes the jobs and ends the threads. After an error it waits for nothing, since other jobs may never finish.
function Pool:terminate()
   if not self.running then return end
   if self.failed then return abandon(self) end
   local finished, problem = pcall(self.synchronize, self)
   if not finished then
      abandon(self)
      error(problem, 0)
   end
   if self.running then close(self) end
   for _, thread in ipairs(self.threads) do thread:free() end
end

return setmetatable({}, {__index = Pool, __newindex = Pool, __call = function(_, ...) return Pool.new(...) end})
