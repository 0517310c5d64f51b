--- The records of the original, in tests/conformance: every topic, and every package's list of names.
local t = ...
local folder = t.root .. '/tests/conformance/'

local DEVICE_TOPICS = {'tensor', 'maths', 'types', 'linalg', 'layers', 'containers', 'criteria', 'graphs', 'saved'}
local PACKAGES = 'torch paths sys xlua nn cutorch cunn cudnn optim image graph nngraph threads'

-- The scripts replace globals and define classes, so each gets a process of its own.
local function passes(script, arguments)
   local output, status = t.shell(('%s %s %s'):format(t.interpreter(), t.quote(folder .. script), arguments))
   assert(status == 0, output)
   for notice in output:gmatch('SKIPPED [^\n]*\n[^\n]*') do print(notice) end
end

for topic in io.lines(folder .. 'cases/topics.txt') do
   t.test('topic ' .. topic, function() passes('cases/run.lua', 'check ' .. topic) end)
end

for _, topic in ipairs(DEVICE_TOPICS) do
   t.test('topic ' .. topic .. ' on the Cuda types', function() passes('cases/run.lua', 'check --cuda ' .. topic) end)
end

for name in PACKAGES:gmatch('%S+') do
   t.test('every name of ' .. name, function() passes('api/check.lua', name) end)
end

t.test("a tensor's THNN has no name that Torch7's lacked", function()
   require 'nn'
   local listed = {}
   for _, name in ipairs{'nn', 'cunn'} do
      for line in io.lines(folder .. 'api/' .. name .. '.txt') do listed[line] = true end
   end
   for name in pairs(torch.FloatTensor().THNN) do assert(listed['THNN.' .. name], name) end
end)
