--- The paths package.
local t = ...
local paths = require 'paths'

for _, row in ipairs{ -- path, dirname, basename, extname
   {'/x/y.png', '/x', 'y.png', 'png'},
   {'/y', '/', 'y'},
   {'x//y//', 'x', 'y'},
   {'y.tar.gz', '.', 'y.tar.gz', 'gz'},
   {'x.d/y', 'x.d', 'y'},
   {'/', '/', ''},
   {'', '.', ''},
} do
   t.test(("splits '%s'"):format(row[1]), function()
      t.equal(paths.dirname(row[1]), row[2])
      t.equal(paths.basename(row[1]), row[3])
      t.equal(paths.extname(row[1]), row[4])
   end)
end

t.test('basename drops only the given extension', function()
   for extension, name in pairs{png = 'y', ['.png'] = 'y', ng = 'y.png', jpg = 'y.png', [''] = 'y.png'} do
      t.equal(paths.basename('x/y.png', extension), name)
   end
end)

t.test('concat gives a tidy absolute path', function()
   t.equal(paths.concat(), paths.cwd())
   t.equal(paths.concat('x', 3), paths.cwd():gsub('/$', '') .. '/x/3')
   t.equal(paths.concat('/x/y/', './../z'), '/x/z')
   t.equal(paths.concat('x', '/y', '../..'), '/')
   t.raises(function() paths.concat('x', nil) end, 'expected a path, got a nil')
end)

local function tree()
   local root = t.temporary("it's a tree")
   assert(paths.mkdir(root .. '/sub/deep'))
   t.writeFile(root .. '/a.txt', '')
   return root
end

local function listed(iterator)
   local names = {}
   for name in iterator do names[#names + 1] = name end
   return table.concat(names, ' ')
end

t.test('lists a directory', function()
   local root = tree()
   t.equal(table.concat(paths.dir(root), ' '), '. .. a.txt sub')
   t.equal(listed(paths.files(root)), '. .. a.txt sub')
   t.equal(listed(paths.files(root, '%.txt$')), 'a.txt')
   t.equal(listed(paths.files(root, function(name) return #name == 3 end)), 'sub')
   t.equal(listed(paths.iterfiles(root)), 'a.txt')
   t.equal(listed(paths.iterdirs(root)), 'sub')
   t.equal(paths.dir(root .. '/absent'), nil)
   t.equal(listed(paths.files(root .. '/absent')), '')
end)

t.test('tells files from directories', function()
   local root = tree()
   for name, kind in pairs{['a.txt'] = 'file', sub = 'directory', absent = 'nothing'} do
      t.equal(paths.filep(root .. '/' .. name), kind == 'file')
      t.equal(paths.dirp(root .. '/' .. name), kind == 'directory')
   end
end)

t.test('removes a tree only when told to, and not what it links to', function()
   local root, outside = tree(), t.temporary('outside')
   paths.mkdir(outside)
   t.writeFile(outside .. '/kept', '')
   t.shell(('ln -s %s %s'):format(t.quote(outside), t.quote(root .. '/link')))
   assert(not paths.rmdir(root) and not paths.rmall(root))
   t.equal(paths.rmdir(root .. '/sub/deep'), true)
   t.equal(paths.rmall(root, 'yes'), true)
   t.equal(paths.dirp(root), false)
   t.equal(paths.filep(outside .. '/kept'), true)
   t.contains(select(2, paths.rmall(root, 'yes')), root)
end)

t.test('thisfile, dofile and include work from the calling file', function()
   local root = tree()
   t.writeFile(root .. '/sub/inner.lua', 'local file = paths.thisfile() return file')
   local found = dofile(t.writeFile(root .. '/outer.lua',
      'return {paths.dofile("sub/inner.lua"), include("sub/inner.lua"), paths.thisfile("sub/inner.lua")}'))
   for i = 1, 3 do t.equal(found[i], root .. '/sub/inner.lua') end
   t.equal(loadstring('local file = paths.thisfile() return file')(), nil)
end)

t.test('a temporary file lasts until the program ends', function()
   local code = 'local name = require("paths").tmpname() collectgarbage() io.write(paths.filep(name) and name)'
   local name, status = t.shell(t.interpreter() .. ' -e ' .. t.quote(code))
   t.equal(status, 0)
   t.equal(paths.filep(name), false)
end)

t.test('describes the system', function()
   t.equal(table.concat({paths.uname()}, ' ') .. '\n', (t.shell('uname -snm')))
   assert(not paths.is_win() and not paths.is_mac())
   t.equal(paths.basename(paths.findprogram('no such program', 'sh')), 'sh')
   t.equal(paths.findprogram('no such program'), nil)
   t.equal(paths.dirp(paths.execdir()), true)
end)
