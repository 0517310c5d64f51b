--- The ways to install that can reuse the build that is being tested. tests/long/rocks.lua has the others.
local t = ...
local installing = require 'lib.installing'(t)
local succeed = installing.succeed

if _VERSION ~= 'Lua 5.1' then t.skip('these would build the library for Lua 5.1') end

local ROCKSPEC = 'rockspecs/torch7-rs-scm-1.rockspec'

local PROGRAM = [[
   require 'cutorch' require 'cunn' require 'nn' require 'torch'
   io.write('sum ', nn.ReLU():cuda():forward(torch.Tensor{-1, 2, 3}:cuda()):sum())
]]

-- Runs PROGRAM away from the sources, with no variables but the module paths of `tree`.
local function checkRuns(interpreter, tree)
   local sources = tree and ('%s/share/lua/5.1/?.lua;%s/share/lua/5.1/?/init.lua'):format(tree, tree) or ''
   t.contains(succeed('/', 'env -i CUTORCH_DEVICE=cpu LUA_PATH=%s LUA_CPATH=%s %s -e %s',
      sources, tree and tree .. '/lib/lua/5.1/?.so' or '', interpreter, PROGRAM), 'sum 5')
end

local function checkTestsItself(interpreter)
   t.contains(succeed('/', "%s -e \"torch.test('timer:')\"", interpreter), ' passed, 0 failed')
end

t.test('the rock works under th, luajit and lua5.1', function()
   installing.need('luajit', 'lua5.1')
   local luarocks, tree = installing.luarocks()
   succeed(t.root, luarocks .. ' make %s', ROCKSPEC)
   checkRuns(paths.findprogram('luajit'), tree)
   checkRuns(paths.findprogram('lua5.1'), tree)
   checkRuns(tree .. '/bin/th')
   checkTestsItself(tree .. '/bin/th')
   installing.checkRock(luarocks, tree)
end)

t.test('the binary rock installs, and an extension builds against it', function()
   installing.need('zip', 'cmake')
   local luarocks, tree = installing.luarocks()
   succeed(t.root, 'make binary-rock DISTDIR=%s LUAROCKS=%s', t.temporary('dist'), luarocks)
   succeed(t.temporary('dist'), luarocks .. ' install *.rock')

   local example = t.temporary('extension')
   succeed(t.root, 'cp -R examples/extension %s', example)
   succeed(example, '%s/bin/th --rocks make --only-server=/', tree)
   t.contains(succeed(example, '%s/bin/th test.lua', tree), 'torch.DoubleTensor: ok')
   succeed(example, '%s/bin/th --rocks remove swish', tree)
   installing.checkRock(luarocks, tree)
end)

t.test('a rockspec is written for whatever git can clone', function()
   for given, url in pairs{
      ['https://host.invalid/a&b.git'] = 'git+https://host.invalid/a&b.git',
      ["git://host.invalid/it's"] = "git://host.invalid/it's",
      ['git@host.invalid:a/b.git'] = 'git+ssh://git@host.invalid:a/b.git',
      ['/tmp/.'] = 'git+file:///tmp',
   } do
      succeed(t.root, 'make rockspec URL=%s DISTDIR=%s', given, t.temporary(''))
      local fields = {}
      setfenv(assert(loadfile(t.temporary('torch7-rs-scm-1.rockspec'))), fields)()
      t.equal(fields.package .. ' ' .. fields.source.url, 'torch7-rs ' .. url)
   end
end)

-- With no other folder on the module paths.
local BUNDLED = [[
   package.path, package.cpath = package.path:match('[^;]*/bundled/.*'), package.cpath:match('[^;]*/bundled/.*')
   for name in pairs(package.loaded) do
      if name == 'lfs' or name:find('^pl') then package.loaded[name] = nil end
   end
   print(require('cjson').encode{require('pl.path').isdir('/'), require('lfs').attributes('/', 'mode')})]]

local function checkBundled(top)
   t.equal(succeed('/', 'env -i %s -e %s', top .. '/bin/th', BUNDLED), '[true,"directory"]\n')
   for _, name in ipairs{'lua-penlight', 'lua-filesystem', 'lua-cjson'} do
      t.contains(t.readFile(top .. '/NOTICES'), '==== ' .. name)
   end
end

t.test('the check of glibc passes the build, and names a binary that needs a later one', function()
   if os.getenv('PORTABLE') ~= '1' then t.skip('this build is not portable: see PORTABLE in the Makefile') end
   local check = 'scripts/check-glibc "${XDG_CACHE_HOME:-$HOME/.cache}/torch7-rs/glibc-2.28" %s'
   t.equal(succeed(t.root, check, 'build/bin'), '')
   local source = t.writeFile(t.temporary('new.c'), 'double pow(double, double), x; int main() { return pow(x, x); }')
   succeed(t.root, 'cc -o %s %s -lm', t.temporary('new'), source)
   t.raises(function() succeed(t.root, check, t.temporary('new')) end, 'new needs GLIBC_2.29')
end)

t.test('the distribution is small, and runs wherever it is unpacked', function()
   local packed, unpacked = t.temporary('packed'), t.temporary('some where')
   succeed(t.root, 'make dist DISTDIR=%s', packed)
   local name = paths.iterfiles(packed)()
   assert(#t.readFile(packed .. '/' .. name) < 25e6, 'the archive is 25 MB or more')

   paths.mkdir(unpacked)
   local top = name:match('^(torch7%-rs%-[%d.]+)%.tar%.gz$')
   t.equal(succeed(unpacked, 'tar -xzf %s && ls -A', packed .. '/' .. name), top .. '\n')
   top = unpacked .. '/' .. top
   t.equal(succeed(top, 'find . -type l'), '')
   t.equal(succeed(top, 'find . -name conformance -o -name install.lua'), '')
   t.equal(succeed(top, 'find . -name checks.lua'), './tests/lib/checks.lua\n')
   checkRuns(top .. '/bin/th')
   checkBundled(top)
   checkTestsItself(top .. '/bin/th')
   installing.checkUpscales(top .. '/bin/th', top .. '/examples')

   local output, status = t.shell(('CUDA_VISIBLE_DEVICES= make -C %s test-gpu'):format(t.quote(top)))
   assert(status ~= 0, 'test-gpu passed with no GPU')
   t.contains(output, 'CUTORCH_DEVICE=cpu')
end)
