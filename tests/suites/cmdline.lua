--- torch.CmdLine. What ends the program or replaces `print` runs in a child process.
local t = ...

local DECLARE = [[
   require 'torch'
   local cmd = torch.CmdLine()
   cmd:text('Sorts beans')
   cmd:option('-size', 2.5, 'largest bean')
   cmd:option('--pot-name', 'red')
   cmd:option('-soak', true, 'soak first')
   cmd:argument('-sack', 'where they are')
]]

local function declare() return loadstring(DECLARE .. 'return cmd')() end

local function run(code, words)
   local script = t.writeFile(t.temporary('beans.lua'), DECLARE .. code)
   return t.shell(('%s %s %s'):format(t.interpreter(), t.quote(script), words))
end

for _, row in ipairs{
   {{'a'}, {size = 2.5, ['pot-name'] = 'red', soak = true, sack = 'a'}},
   {{'-size', '-1e2', 'a', '-soak'}, {size = -100, soak = false, sack = 'a'}},
   {{'--pot-name', '7', '8'}, {['pot-name'] = '7', sack = '8'}},
   {{'--pot-name', '-h', '-size', '1', '-size', '3', 'a'}, {['pot-name'] = '-h', size = 3}},
} do
   t.test('parses ' .. table.concat(row[1], ' '), function()
      local values = declare():parse(row[1])
      for name, value in pairs(row[2]) do t.equal(values[name], value) end
   end)
end

t.test('-h lists everything and ends well', function()
   local output, status = run('cmd:parse(arg) error("went on")', '-h')
   t.equal(status, 0)
   t.equal(output:match('beans%.lua(.*)'), table.concat({
      ' [options] <sack>',
      'Sorts beans',
      '  -size      largest bean [2.5]',
      '  --pot-name [red]',
      '  -soak      soak first [true]',
      '  <sack>     where they are\n',
   }, '\n'))
end)

for words, cause in pairs{
   ['a -boil'] = 'invalid argument: -boil',
   ['a -size'] = 'missing argument for option -size',
   ['a -size big'] = 'expected a number, got big',
   ['-soak'] = 'missing <sack>',
} do
   t.test('refuses ' .. words, function()
      local output, status = run('cmd:parse()', words)
      t.equal(status, 1)
      t.contains(output, cause)
      t.contains(output, 'Usage:')
   end)
end

t.test('an option needs a default of its type', function()
   t.raises(function() declare():option('-x') end, '-x', 'default')
   t.raises(function() declare():option('-x', 1, 'help', 'string') end, '-x', 'string')
end)

t.test('string names what differs from the defaults', function()
   local cmd = declare()
   local values = cmd:parse{'-soak', '--pot-name', 'blue', 'a'}
   t.equal(cmd:string('run', values, {}), 'run,sack=a,pot-name=blue,soak=f')
   t.equal(cmd:string('run', values, {sack = true, ['pot-name'] = true, size = false}), 'run,size=2.5,soak=f')
end)

t.test('log copies what is printed, with the time, and silent keeps it off the screen', function()
   local log = t.temporary('log')
   local output = run([[
      cmd:log(arg[1], {beans = 3}) print('seen')
      cmd:silent() cmd:addTime('100%', 'noon') print('unseen', nil, 2)
   ]], t.quote(log))
   t.equal(output:match('[^\n]*\n$'), 'seen\n')
   t.contains(t.readFile(log), '\nbeans 3 \n')
   t.contains(t.readFile(log), '\nseen \nnoon[100%]:  unseen nil 2 \n')
end)
