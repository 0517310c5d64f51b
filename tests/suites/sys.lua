--- The sys package.
local t = ...
local sys = require 'sys'

for _, name in ipairs{'execute', 'fexecute'} do
   t.test(name .. ' returns output and errors, trimmed', function()
      t.equal(sys[name]('echo " one" >&2; echo two'), 'one\ntwo')
      t.equal(sys[name]('exit 3'), '')
      t.equal(select('#', sys[name]('echo')), 1)
   end)
end

t.test('ls expands wildcards and nothing else', function()
   local folder = t.temporary("a b'; echo c")
   paths.mkdir(folder)
   t.writeFile(folder .. '/x.png', '')
   t.writeFile(folder .. '/y.txt', '')
   t.equal(sys.ls(folder), 'x.png\ny.txt')
   t.equal(sys.ls(folder .. '/*.png'), folder .. '/x.png')
   t.contains(sys.la(folder), '..\n')
   t.contains(sys.ll(folder), '-rw')
end)

t.test('split drops an empty first or last field', function()
   for text, fields in pairs{['a,b'] = '[a][b]', [',a,,b,'] = '[a][][b]', a = '[a]', [',,'] = '[]'} do
      t.equal('[' .. table.concat(sys.split(text, ','), '][') .. ']', fields)
   end
   t.equal(#sys.split('', ','), 0)
   t.equal(table.concat(sys.split(' a \t b', '%s+'), '|'), 'a|b')
   t.raises(function() sys.split('ab', '') end, 'empty')
end)

t.test('the clocks see a sleep', function()
   local start = sys.clock()
   sys.tic()
   sys.sleep(0.01)
   sys.usleep(10000)
   assert(sys.toc() >= 0.019 and sys.clock() - start >= 0.019)
   t.close(start, os.time(), 60)
end)

t.test('fpath names the calling file', function()
   local file = t.writeFile(t.temporary('here.lua'), 'return {sys.fpath()}')
   t.equal(table.concat(dofile(file), '/'), file)
end)

t.test('constants', function()
   t.equal(sys.uname(), 'linux')
   t.equal(sys.COLORS.green .. sys.COLORS.Blue .. sys.COLORS._red, '\27[0;32m\27[1;34m\27[41m')
   assert(sys.isNaN(0 / 0) and not sys.isNaN(math.huge))
end)
