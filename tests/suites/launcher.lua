--- The `th` command, and the `print` and `require` that it gives to scripts.
local t = ...
local paths = require 'paths'

local TH = paths.execdir() .. '/th'
if not paths.filep(TH) then t.skip('these tests are not running under th') end

-- Writes `files` to the temporary folder, and runs a shell command there in which `th` is the launcher.
local function run(command, files)
   for name, text in pairs(files or {}) do
      paths.mkdir(paths.dirname(t.temporary(name)))
      t.writeFile(t.temporary(name), text)
   end
   return t.shell(('th() { %s "$@"; }; cd %s && %s'):format(t.quote(TH), t.quote(t.temporary('')), command))
end

local function evaluate(code, files) return (run('th -e ' .. t.quote(code), files)) end

t.test('a script gets its name and every word after it', function()
   local script = 'print(arg[0], #arg, select("#", ...), ...)'
   local output, status = run([[th s.lua -e '' 'a b' -h]], {['s.lua'] = script})
   t.equal(output, 's.lua\t4\t4\t-e\t\ta b\t-h\n')
   t.equal(status, 0)
end)

t.test('-e and -l run in order, before the script', function()
   local files = {['a.lua'] = 'io.write("a")', ['b.lua'] = 'io.write("b")', ['s.lua'] = '#!/bin/th\nio.write("s")'}
   t.equal(run([[th -l a -e 'io.write(1)' -lb -e 'io.write(2)' s.lua]], files), 'a1b2s')
end)

for _, row in ipairs{
   {'th -h', 0, 'Usage: th'},
   {'echo "x + 1" | th -e x=41 -i', 0, '42'},
   {'echo x=42 > start.lua; echo x | TREPLSTARTUP=start.lua th', 0, '42'},
   {'mkdir a; echo "print(42)" > a/b.lua; LUA_PATH=none th -e "require \'a.b\'"', 0, '42'},
   {'th -g -e "x = 1"', 0, 'created global variable: x @ (command line):1'},
   {'th -gg -e "local _ = y"', 1, 'attempt to read undeclared variable: y'},
   {'th -e "local function burn() return {} + 1 end burn()"', 1, "in function 'burn'"},
   {'th -e "io.popen(\'kill -INT \\$PPID\'):close() while true do end"', 1, 'interrupted!'},
   {'th -x', 2, 'unknown option -x'},
   {'th -e', 2, '-e needs an argument'},
   {'th absent.lua', 1, 'cannot open absent.lua'},
   {'th -l absent', 1, "module 'absent' not found"},
   {'th -e "x ="', 1, '(command line):1:'},
   {'th -e "error(\'burnt\')"', 1, 'burnt\nstack traceback:'},
   {'th -e "error{}"', 1, 'th: table: '},
   {'th -e "io.write(\'bye\') os.exit(7)"', 7, 'bye'},
} do
   t.test(('%s ends with %d'):format(row[1], row[2]), function()
      local output, status = run(row[1])
      t.equal(status, row[2])
      t.contains(output, row[3])
   end)
end

t.test('the usual packages are loaded, and the GPU ones are not', function()
   t.equal(evaluate('print(not (torch and paths and sys and xlua and dok and include), nn, cutorch, cunn)'),
      'false\tnil\tnil\tnil\n')
end)

t.test('it is LuaJIT with 5.2 compatibility', function()
   t.equal(evaluate('print(table.unpack == unpack, require("ffi").sizeof("float"), os.execute("exit 3"))'),
      'true\t4\tnil\texit\t3\n')
end)

t.test('commands that it runs die of a broken pipe', function()
   t.equal(evaluate('os.execute("yes | head -n 1")'), 'y\n')
end)

t.test('its own modules come before LUA_PATH, even through a link', function()
   local files = {['mine/sys.lua'] = 'error("shadowed")', ['mine/extra.lua'] = 'return "found"'}
   local command = ([[ln -s %s link && LUA_PATH='mine/?.lua' ./link -e 'print(require "extra")']]):format(t.quote(TH))
   t.equal(run(command, files), 'found\n')
end)

t.test("the system's Penlight and C modules load, whatever LUA_PATH says", function()
   if not paths.dirp('/usr/share/lua/5.1/pl') then t.skip('Penlight is not installed') end
   local code = t.quote('print(path.isdir("."), tablex.size{1, 2}, type(require("lfs").dir), "%02d" % 3)')
   t.equal(run('LUA_PATH=none LUA_CPATH=none th -e ' .. code), 'true\t2\tfunction\t03\n')
end)

t.test('require takes paths', function()
   local files = {
      ['app/s.lua'] = 'print(require "./near", require "../lib/far.lua", require "lib/far", require "lib/far.lua")',
      ['app/near/init.lua'] = 'return "near"',
      ['lib/far.lua'] = 'return "far"',
   }
   t.equal(run('th app/s.lua', files), 'near\tfar\tfar\tfar\n')
   t.equal(evaluate('torch.save("kept.th", {7}) print(require("./kept")[1], require("kept.th")[1])'), '7\t7\n')
   t.contains(evaluate('require "./absent"'), "module './absent' not found")
end)

t.test('a library is never unloaded, since its threads may still be running', function()
   t.contains(evaluate [[
      require('ffi').load('libresolv.so.2')
      collectgarbage()
      io.write(io.open('/proc/self/maps'):read('*a'))
   ]], 'libresolv')
end)

t.test('colours are left out of a pipe', function()
   t.equal(evaluate('print(require("trepl.colorize").Red "a", type(require "trepl"))'), 'a\tfunction\n')
end)

t.test('a module that fails runs once, and is in the traceback', function()
   local output = evaluate('require "bad"', {['bad.lua'] = 'print("ran")\nerror("burnt")'})
   t.equal(select(2, output:gsub('ran\n', '')), 1)
   t.contains(output, 'bad.lua:2: in main chunk')
end)

for _, row in ipairs{
   {'print()', '|'},
   {'print(1, nil, "a", nil)', '1\tnil\ta\tnil|'},
   {'print("x", {}, 2)', 'x\t{}|2|'},
   {'print{"a", k = {true}, e = {}}', '{|  1 : "a"|  e : {...}|  k : |    {|      1 : true|    }|}|'},
   {'print{torch.IntTensor(2, 3), torch.Tensor(), torch.ByteStorage(4)}',
      '{|  1 : IntTensor - size: 2x3|  2 : DoubleTensor - empty|  3 : ByteStorage - size: 4|}|'},
   {'print(torch.IntTensor{1})', ' 1|[torch.IntTensor of size 1]||'},
   {'print(torch.CmdLine())', 'torch.CmdLine|'},
   {'setprintlevel(1) local a = {} a.a = a print(a)', '{|  a : {...}|}|'},
} do
   t.test(row[1], function() t.equal(evaluate(row[1]):gsub('\n', '|'), row[2]) end)
end

t.test('a well-known module that is missing gets one line of advice', function()
   local function missing(name, setup)
      local script = ("package.path, package.cpath = '', '' %s print(select(2, pcall(require, '%s')))")
      return (t.shell(t.launcher() .. ' -e ' .. t.quote(script:format(setup or '', name))))
   end
   t.equal(missing('nnx'), "module 'nnx' not found: run `th --rocks install nnx`\n")
   t.contains(missing('socket.http'), "module 'socket.http' not found: install Debian's or Ubuntu's lua-socket, or run")
   t.contains(missing('nnx.typo', 'package.preload.nnx = print'), 'no field package.preload')
   t.contains(missing('unheardOf'), 'no field package.preload')
   t.equal(missing('nnx', "package.preload.nnx = function() return 'here' end"), 'here\n')
end)
