--- The threads package: pools, what travels between threads, locks, and every way for a thread to fail.
local t = ...
local threads = require 'threads'

local function newPool(serializer, ...)
   threads.serialization('threads.' .. serializer)
   return threads(...)
end

-- The results of one job.
local function ask(pool, job, ...)
   local results
   pool:addjob(job, function(...) results = {n = select('#', ...), ...} end, ...)
   pool:synchronize()
   return unpack(results, 1, results.n)
end

-- Gives `body` a pool of two threads.
local function test(name, serializer, body)
   t.test(name, function()
      local pool = newPool(serializer, 2)
      body(pool)
      pool:terminate()
   end)
end

local function script(code)
   local path = t.writeFile(t.temporary('script.lua'), "local threads = require 'threads'\n" .. code)
   return t.shell(('timeout 60 %s %s'):format(t.interpreter(), t.quote(path)))
end

t.test('calling the module gives a pool and the results of the last initialiser', function()
   local pool, results = newPool('serialize', 2, function(id) rawset(_G, 'base', 10 * id) end, function(id)
      return rawget(_G, 'base'), id == rawget(_G, '__threadid')
   end)
   t.equal(results[1][1] + results[2][1], 30)
   t.equal(results[2][2], true)
   pool:terminate()
   t.equal(pool:isrunning(), false)
   t.raises(function() pool:addjob(function() end) end, 'not running')
end)

test('upvalues and arguments are copied, with their nils', 'serialize', function(pool)
   local x = torch.zeros(2)
   local sum, none, last = ask(pool, function(a, b, c) return x:add(a):sum(), b, c end, 3, nil, 'z')
   t.equal(('%d %s %s %d'):format(sum, tostring(none), last, x:sum()), '6 nil z 0')
end)

test('a job keeps its file name, so paths.dofile looks beside it', 'serialize', function(pool)
   t.writeFile(t.temporary('near.lua'), 'return "near"')
   local job = dofile(t.writeFile(t.temporary('job.lua'), [[
      return function() return (paths.dofile('near.lua')), (include('near.lua')), debug.getinfo(1, 'S').source end
   ]]))
   t.equal(table.concat({ask(pool, job)}, ' '), 'near near @' .. t.temporary('job.lua'))
end)

test("a thread has its own generator, default type and core count, and none of th's preloads", 'serialize',
   function(pool)
      local cores = torch.getnumthreads()
      torch.setdefaulttensortype('torch.FloatTensor')
      local kind, word, preloaded = ask(pool, function()
         torch.manualSeed(5489)
         torch.setnumthreads(7)
         return torch.getdefaulttensortype(), torch.random(), rawget(_G, 'xlua') or rawget(_G, 'path')
      end)
      t.equal(('%s %.0f %s'):format(kind, word, tostring(preloaded)), 'torch.DoubleTensor 3499211612 nil')
      t.equal(torch.random(), 1791095845)
      t.equal(torch.getnumthreads(), cores)
   end)

test('specific mode picks the thread, whose globals persist', 'serialize', function(pool)
   local counts = {}
   pool:specific(true)
   for job = 1, 9 do
      pool:addjob(job % 3 == 0 and 2 or 1, function()
         rawset(_G, 'count', (rawget(_G, 'count') or 0) + 1)
         return rawget(_G, '__threadid'), rawget(_G, 'count')
      end, function(id, count) counts[id] = count end)
   end
   t.raises(function() pool:addjob(3, function() end) end, 'thread index expected, from 1 to 2')
   pool:specific(false)
   t.close(counts, {6, 3})
end)

test('results that the script has not taken are few', 'serialize', function(pool)
   local taken = 0
   for added = 1, 30 do
      pool:addjob(function() end, function() taken = taken + 1 end)
      assert(added - taken <= 3 * pool.N)
   end
   pool:synchronize()
   t.equal(taken, 30)
   t.raises(function() pool:dojob() end, 'no job')
end)

test('shared tensors and storages are the same objects, even inside a layer', 'sharedserialize', function(pool)
   local layer, storage = require('nn').Linear(2, 1), torch.IntStorage(1)
   pool:specific(true)
   for id = 1, 2 do pool:addjob(id, function() require 'nn' end) end
   pool:specific(false)
   local weight, made = ask(pool, function()
      storage[1] = 4
      return layer.weight:resize(3):fill(2), torch.ones(2)
   end)
   collectgarbage()
   t.equal(torch.pointer(weight), torch.pointer(layer.weight))
   t.close({layer.weight:sum(), storage[1], made:sum()}, {6, 4, 2})
   t.raises(function() made:free() end, 'has been retained')
end)

test('threads.safe admits one thread at a time, and unlocks after an error', 'sharedserialize', function(pool)
   local count = torch.zeros(1)
   local step = threads.safe(function(fails)
      local before = count[1]
      require('sys').sleep(0.001)
      count[1] = before + 1
      assert(not fails, 'burnt')
   end)
   t.raises(function() step(true) end, 'burnt')
   for _ = 1, 20 do pool:addjob(step) end
   pool:synchronize()
   t.equal(count[1], 21)
end)

t.test('a plain thread, a queue, and a mutex and a condition rebuilt from ids', function()
   local mutex, condition, queue = threads.Mutex(), threads.Condition(), require 'threads.queue'(1, 'threads.serialize')
   mutex:lock()
   local thread = threads.Thread(([[
      local threads = require 'threads'
      local mutex = threads.Mutex(%d)
      mutex:lock()
      require 'threads.queue'(%d):addjob(function(x) return 2 * x end, 21)
      threads.Condition(%d):signal()
      mutex:unlock()
   ]]):format(mutex:id(), queue:id(), condition:id()))
   t.equal(queue.isempty, 1)
   condition:wait(mutex)
   t.equal(queue.isfull, 1)
   t.equal(queue:dojob(), 42)
   mutex:unlock()
   thread:free()
   t.raises(function() mutex:unlock() end, 'not locked')
   t.raises(function() threads.Mutex(condition:id()) end, 'not the id of a mutex')
end)

t.test('the failure of a plain thread ends the wait for it', function()
   local mutex = threads.Mutex()
   t.raises(function() threads.Thread('x ='):free() end, '[string "x ="]:1:')
   mutex:lock()
   threads.Thread('error("burnt")')
   t.raises(function() threads.Condition():wait(mutex) end, 'burnt\nstack traceback:')
end)

t.test("the failure of a pool's job ends a wait for its signal, and other jobs keep their results", function()
   local pool, mutex, result = newPool('serialize', 1, function() end), threads.Mutex(), nil
   pool:addjob(function() return 42 end, function(value) result = value end)
   pool:addjob(function() error('burnt') end)
   mutex:lock()
   t.raises(function() threads.Condition():wait(mutex) end, 'burnt\nstack traceback:')
   pool:synchronize()
   t.equal(result, 42)
   pool:terminate()
end)

t.test('a failure at start-up reaches the parent', function()
   t.raises(function() newPool('serialize', 2, function() error('burnt') end) end, 'burnt\nstack traceback')
   local path = package.path
   package.path = ''
   local started, problem = pcall(newPool, 'serialize', 1, function() end)
   package.path = path
   t.equal(started, false)
   t.contains(problem, "module 'threads.worker' not found")
end)

for _, serializer in ipairs{'serialize', 'sharedserialize'} do
   test('after any failure the pool goes on, under ' .. serializer, serializer, function(pool)
      local mutex, clock, stranger = threads.Mutex(), os.clock, require('nn').Tanh()
      local id = mutex:id()
      for _, row in ipairs{
         {function() require('threads').Mutex(id):lock() error('burnt') end, 'burnt\nstack traceback:', 'threads.lua:'},
         {function() error({}) end, 'callback] table: '},
         {function() return io.stdout end, 'Unwritable object <userdata>'},
         {function() return stranger end, 'unknown Torch class <nn.Tanh>'},
         {function() return mutex end, 'addjob', '<threads.Mutex>', 'id()'},
         {function() return clock() end, 'addjob', '<function>', '.clock'},
      } do
         t.raises(function() ask(pool, row[1]) end, unpack(row, 2))
      end
      pool:addjob(function() end, function() error('late') end)
      t.raises(function() pool:synchronize() end, 'endcallback]', 'late')
      t.equal(ask(pool, function() require('threads').Mutex(id):lock() return 1 end), 1)
   end)
end

t.test('a script that just ends has its jobs finished', function()
   t.equal(script [[
      pool = threads(1)
      pool:addjob(function() require('sys').sleep(0.1) return 'done' end, io.write)
   ]], 'done')
end)

for _, row in ipairs{
   {'os.exit', 'os.exit(7)', 7},
   {"another job's error", 'pool:addjob(function() error("burnt") end) pool:synchronize()', 1},
   {"another job's os.exit", 'pool:addjob(function() os.exit(5) end) pool:synchronize()', 5},
} do
   t.test(row[1] .. ' ends a process whose job never would, and its files are complete', function()
      local path = t.temporary('log')
      local output, status = script(([[
         pool, file = threads(2), torch.DiskFile(%q, 'w')
         pool:addjob(function() while true do torch.rand(100):sum() end end)
         file:writeString('kept')
         io.write('said ')
         %s
      ]]):format(path, row[2]))
      t.equal(status, row[3])
      t.contains(output, 'said ')
      t.equal(t.readFile(path), 'kept')
   end)
end

t.test('threads that never collect stay within bounds', function()
   local output = script [[
      local pool = threads(4)
      for _ = 1, 4 do
         pool:addjob(function()
            collectgarbage('stop')
            for _ = 1, 60 do
               torch.ByteTensor(2^24)
               require('sys').sleep(0.001)
            end
         end)
      end
      pool:terminate()
      io.write(io.open('/proc/self/status'):read('*a'):match('VmPeak:%s*(%d+)'))
   ]]
   assert(tonumber(output) < 2.5e6, output) -- kB, of 4 GB in all
end)

t.test('small operations stay on their own thread, in loaders too, and a large product takes every core', function()
   t.equal(script [[
      local function helpers() return #paths.dir('/proc/self/task') - #{'.', '..', 'main', 'loader', 'loader'} end
      local function small()
         local x = torch.rand(3, 64, 64)
         return x:add(x):cmul(x):tanh():sum()
      end
      torch.setnumthreads(8)
      local pool = threads(2)
      for _ = 1, 4 do pool:addjob(small, small) end
      pool:synchronize()
      io.write(helpers(), ' ')
      torch.mm(torch.ones(256, 256), torch.ones(256, 256))
      io.write(helpers())
   ]], '0 7')
end)

test('threads may take and drop references to one storage at once', 'sharedserialize', function(pool)
   local x = torch.zeros(2)
   for i = 1, 2 do
      pool:addjob(function()
         for _ = 1, 20000 do x:narrow(1, i, 1):add(1) end
      end)
   end
   pool:synchronize()
   t.close(x, {20000, 20000})
end)

t.test('a pool that ends after an error lets go of the tensors in its queues', function()
   local function held()
      collectgarbage()
      collectgarbage()
      return (require('torch7rs.system').tensorBytes(false))
   end
   local pool, before = newPool('sharedserialize', 2), held()
   t.raises(function()
      pool:addjob(function() error('burnt') end)
      for _ = 1, 8 do pool:addjob(function(x) return x:clone() end, nil, torch.ByteTensor(1e6)) end
      pool:synchronize()
   end, 'burnt')
   pool:terminate()
   for _ = 1, 200 do
      if held() < before + 1e6 then return end
      require('sys').sleep(0.05) -- until the threads have ended
   end
   error(('%d bytes are still held'):format(held() - before))
end)

for name, code in pairs{
   ["a job's"] = 'pool = threads(1) pool:addjob(function() error("burnt") end)',
   ["a plain thread's"] = 'threads.Thread([[error("burnt")]]) require("sys").sleep(1.5)',
} do
   t.test(name .. ' error that is first seen at exit gives status 1', function()
      local output, status = script(code)
      t.contains(output, 'burnt')
      t.equal(status, 1)
   end)
end
