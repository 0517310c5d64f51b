--- torch.Timer, torch.tic and torch.toc.
local t = ...
local sys = require 'sys'

t.test('a timer counts only while it runs', function()
   local timer = torch.Timer()
   sys.sleep(0.02)
   local counted = timer:stop():time().real
   assert(counted >= 0.019)
   sys.sleep(0.01)
   t.equal(timer:time().real, counted)
   timer:resume()
   sys.sleep(0.02)
   assert(timer:time().real >= counted + 0.019)
end)

t.test('reset leaves a stopped timer at zero', function()
   local time = torch.Timer():stop():reset():time()
   t.close({time.real, time.user, time.sys}, {0, 0, 0})
end)

t.test('work counts as processor time', function()
   local timer, deadline = torch.Timer(), os.clock() + 0.05
   repeat until os.clock() > deadline
   assert(timer:time().user + timer:time().sys >= 0.03)
end)

t.test('toc gives the seconds since a tic', function()
   local start = torch.tic()
   sys.sleep(0.02)
   assert(torch.toc(start) >= 0.019 and torch.toc(start) < 60)
end)
