--- `th --rocks`, from the archive, against a local index and local git repositories; and the example extension.
local t = ...
local installing = require 'lib.installing'(t)
local succeed = installing.succeed

if _VERSION ~= 'Lua 5.1' then t.skip('the archive is for Lua 5.1') end
installing.need('luarocks', 'luarocks-admin', 'cmake', 'git')

-- An installation of its own, and the command that runs its `th` for a user of its own.
local function installation()
   local top, home = t.temporary('torch'), t.temporary('home')
   paths.mkdir(home)
   succeed(t.root, 'make -o build install PREFIX=%s SDKDIR=%s', top, top)
   local command = 'env -u LUA_PATH -u LUA_CPATH -u XDG_CONFIG_HOME HOME=%s GIT_ALLOW_PROTOCOL=file %s/bin/th '
   return command:format(t.quote(home), t.quote(top)):gsub('%%', '%%%%'), top, home
end

-- Commits the files to a repository, and adds a rockspec for it to the index.
local function publish(name, version, fields, files)
   local repository, index = t.temporary(name .. version), t.temporary('index')
   paths.mkdir(repository)
   paths.mkdir(index)
   for file, text in pairs(files) do t.writeFile(repository .. '/' .. file, text) end
   succeed(repository, 'git init -q && git add . && git -c user.name=t -c user.email=t@t.invalid commit -qm files')
   t.writeFile(('%s/%s-%s.rockspec'):format(index, name, version),
      ('package, version, source = %q, %q, {url = %q}\n%s'):format(name, version, 'git+file://' .. repository, fields))
   return index
end

local OLD_ROCKSPEC = [==[
   dependencies = {'torch >= 7.0', 'nn >= 1.0', 'cutorch', 'image >= 1.0', 'xlua >= 1.0', 'luaffi', 'moses >= 1.3.1'}
   build = {
      type = 'command',
      build_command = [[
         git ls-remote --get-url git://github.com/a/b > address.lua && cmake -E make_directory build && cd build &&
         cmake .. -DLUALIB=$(LUALIB) -DCMAKE_PREFIX_PATH="$PWD/../pytorch" -DCMAKE_INSTALL_PREFIX="$(PREFIX)" && $(MAKE)
      ]],
      install_command = 'cd build && $(MAKE) install',
   }
]==]

local OLD_CMAKE = [[
   CMAKE_MINIMUM_REQUIRED(VERSION 2.6 FATAL_ERROR)
   FILE(WRITE pytorch/TorchConfig.cmake "message(FATAL_ERROR PyTorch)")
   FIND_PACKAGE(Torch REQUIRED)
   SET(CMAKE_C_FLAGS "-Wall -Werror ${CMAKE_C_FLAGS}")
   ADD_TORCH_PACKAGE(old old.c "init.lua;address.lua" "A description")
   TARGET_LINK_LIBRARIES(old luaT TH luajit ${LUALIB})
]]

local OLD_C = [[
   #include <TH/TH.h>
   #include <luaT.h>
   int luaopen_libold(lua_State *L) {
      int unused;
      luaT_pushudata(L, THIntStorage_newWithSize1(42), "torch.IntStorage");
      return 1;
   }
]]

t.test('an old rock installs with its dependencies, where th looks or into another tree', function()
   local th, top, home = installation()
   for _, version in ipairs{'1.5.1-1', '1.6.0-1', '2.1.0-1'} do
      publish('moses', version, "build = {type = 'builtin', modules = {moses = 'moses.lua'}}",
         {['moses.lua'] = ('return %q'):format(version)})
   end
   local index = publish('old', 'scm-1', OLD_ROCKSPEC,
      {['CMakeLists.txt'] = OLD_CMAKE, ['old.c'] = OLD_C,
         ['init.lua'] = "print(require('libold')[1], require 'moses')"})
   succeed(index, 'luarocks-admin make-manifest .')

   succeed('/', th .. '--rocks install old --only-server %s', index)
   t.equal(succeed('/', th .. "-l old -e ''"), '42\t1.6.0-1\n')
   succeed('/', th .. [[-e "require('ffi').load('old')"]])
   t.equal(t.readFile(top .. '/share/lua/5.1/old/address.lua'), 'https://github.com/a/b\n')

   local other = t.temporary('other')
   succeed('/', th .. '--rocks --tree %s --only-server=%s install moses', other, index)
   t.contains(t.readFile(other .. '/share/lua/5.1/moses.lua'), '1.6.0-1')
   t.raises(function() succeed('/', th .. '--rocks install absent --only-server %s', index) end, 'ended with 1')
   t.equal(succeed(home, "find . -type f ! -path './.cache/*'"), '')
end)

t.test('moses follows the options for dependencies, and a version that was asked for stays', function()
   local th = installation()
   local function publishModule(name, version, dependency)
      return publish(name, version, ("dependencies = {%q} build = {type = 'builtin', modules = {%s = 'a.lua'}}")
         :format(dependency, name), {['a.lua'] = ('return %q'):format(version)})
   end
   for _, version in ipairs{'1.6.0-1', '2.1.0-1'} do publishModule('moses', version, 'lua') end
   publishModule('old', 'scm-1', 'moses')
   local index = publishModule('new', 'scm-1', 'moses >= 2')
   succeed(index, 'luarocks-admin make-manifest .')
   local function after(tree, words)
      local rocks = th .. '--rocks --only-server %s --tree %s '
      succeed(index, rocks .. words, index, t.temporary(tree))
      return (succeed(index, rocks .. 'list --porcelain', index, t.temporary(tree)):gsub('\tinstalled[^\n]*\n', ';'))
   end
   t.equal(after('a', 'install --only-deps old-scm-1.rockspec'), 'moses\t1.6.0-1;')
   t.equal(after('b', 'install --deps-mode none old'), 'old\tscm-1;')
   after('c', 'install moses 2.1.0-1')
   t.equal(after('c', 'install new'), 'moses\t2.1.0-1;new\tscm-1;')
end)

t.test("our packages are never fetched, and Torch's index comes before the user's own", function()
   local th, _, home = installation()
   for _, name in ipairs{'nn', 'NN', 'https://host.invalid/cudnn-scm-1.rockspec'} do
      t.contains(succeed('/', th .. '--rocks install %s --only-server=/', name), 'is part of torch7-rs')
   end
   paths.mkdir(home .. '/.luarocks')
   local settings = t.writeFile(home .. '/.luarocks/config-5.1.lua', "rocks_servers = {'/mirror'}")
   local servers = succeed('/', th .. '--rocks config rocks_servers')
   assert(servers:find('githubusercontent.com/torch/rocks.*/mirror') and not servers:find('luarocks.org'), servers)
   t.equal(t.readFile(settings), "rocks_servers = {'/mirror'}")
   t.contains(succeed('/', 'env -u HOME ' .. t.launcher() .. ' --rocks list'), 'Rocks installed')
   t.raises(function() succeed('/', 'PATH=/absent ' .. t.launcher() .. ' --rocks list') end, 'needs luarocks')
end)

t.test('architectures that nvcc has dropped give way to its own, and others stay', function()
   local nvcc = t.writeFile(t.temporary('nvcc'), '#!/bin/sh\nprintf "sm_75\\nsm_90\\n"')
   t.writeFile(t.temporary('CMakeLists.txt'), [[
      cmake_minimum_required(VERSION 3.5)
      project(flags NONE)
      find_package(Torch REQUIRED)
      foreach(flags "-O2;-arch=sm_20" "-O2 -gencode arch=compute_35,code=sm_35" "-arch;sm_90")
         set(CUDA_NVCC_FLAGS "${flags}")
         file(APPEND flags.txt "${CUDA_NVCC_FLAGS} ")
      endforeach()
   ]])
   succeed(t.temporary(''), 'chmod +x nvcc && cmake . -DCUDA_NVCC_EXECUTABLE=%s -DCUDA_VERSION=13.0 -DTorch_DIR=%s',
      nvcc, require('torch.installation').prefix .. '/share/cmake/torch')
   t.equal(t.readFile(t.temporary('flags.txt')), '-O2;-arch=all-major -O2;-arch=all-major -arch;sm_90 ')
end)

t.test('the example builds against the archive, and runs cleanly under valgrind', function()
   succeed(t.root, 'make dist DISTDIR=%s', t.temporary('packed'))
   succeed(t.temporary('packed'), 'tar -xzf *.tar.gz --strip-components=1')
   local example = t.temporary('packed/examples/extension')
   succeed(example, '../../bin/th --rocks make swish-scm-1.rockspec --only-server=/')
   t.contains(succeed(example, '../../bin/th test.lua'), 'torch.DoubleTensor: ok')

   installing.need('valgrind')
   -- The names of rows are made once, and never freed.
   local kept = t.writeFile(t.temporary('kept'), '{\nonce\nMemcheck:Leak\n...\nfun:*Once*call*\n}\n')
   local valgrind = 'CUDA_VISIBLE_DEVICES= CUTORCH_DEVICE= valgrind -q --error-exitcode=9 --num-callers=40 '
      .. '--leak-check=full --errors-for-leak-kinds=definite --show-leak-kinds=definite --suppressions=%s '
   t.contains(succeed(example, valgrind .. '../../bin/th test.lua', kept), 'torch.DoubleTensor: ok')
end)
