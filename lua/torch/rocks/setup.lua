--- Sets the system's luarocks up for this installation.
-- All that it needs is in a temporary copy of the user's configuration, and in variables of the environment.
local compat = require 'torch.compat'
local installation = require 'torch.installation'
local quote = require 'torch.quote'
local shell = require 'torch.rocks.shell'

local setup = {}

local TORCH_INDEX = 'https://raw.githubusercontent.com/torch/rocks/master'
local LUA = _VERSION:sub(5)
local CMAKE = installation.prefix .. '/share/cmake/torch'

--- The set of rocks that this installation stands for.
function setup.ourRocks()
   local rocks = {luaffi = jit and true}
   for name in io.lines(CMAKE .. '/packages.txt') do rocks[name] = true end
   rocks.qtlua = rocks.qt
   return rocks
end

-- A checkout's modules are a link to its sources, which are no place for others.
local function takesRocks()
   local modules = quote(installation.tree .. '/share/lua/' .. LUA)
   return compat.succeeds(('test -w %s && test ! -L %s'):format(modules, modules))
end

local function configuration(luarocks, provided)
   local lines = {}
   local function add(format, ...) lines[#lines + 1] = format:format(...) end
   for _, scope in ipairs{'system', 'user'} do
      local file = shell.output(('%s config --%s-config'):format(luarocks, scope)):match('([^\n]*)\n?$')
      add('do\n%s\nend', shell.contents(file))
   end
   add('local servers = {%q}', TORCH_INDEX)
   add("rocks_servers = rocks_servers or {'https://luarocks.org'}")
   add('for i = 1, #rocks_servers do servers[i + 1] = rocks_servers[i] end')
   add('rocks_servers = servers')
   add("local user = home .. '/.luarocks'")
   add("rocks_trees = {{name = 'user', root = user}, {name = 'system', root = %s}}",
      takesRocks() and ('%q'):format(installation.tree) or 'user')
   add('local_by_default = false')
   add('rocks_provided = rocks_provided or {}')
   for name, version in pairs(provided) do add('rocks_provided[%q] = %q', name, version) end

   local variables = {
      LUA_INCDIR = installation.prefix .. '/include', LUA_LIBDIR = installation.prefix .. '/lib',
      LUAROCKS_PREFIX = installation.prefix, LUALIB = '',
   }
   local th = installation.tree .. '/bin/th'
   if LUA == '5.1' and paths.filep(th) then
      add("lua_interpreter = 'th'")
      variables.LUA, variables.LUA_BINDIR, variables.LUA_DIR = th, installation.tree .. '/bin', installation.tree
   end
   add('variables = variables or {}')
   for name, value in pairs(variables) do add('variables.%s = %q', name, value) end
   return table.concat(lines, '\n')
end

local function environment()
   local rewrites = {os.getenv('GIT_CONFIG_PARAMETERS')}
   for _, host in ipairs{'github.com', 'gitlab.com', 'bitbucket.org'} do
      rewrites[#rewrites + 1] = quote(('url.https://%s/.insteadOf=git://%s/'):format(host, host))
   end
   return {
      'env', 'GIT_CONFIG_PARAMETERS=' .. table.concat(rewrites, ' '), 'Torch_DIR=' .. CMAKE,
      'CMAKE_TOOLCHAIN_FILE=' .. (os.getenv('CMAKE_TOOLCHAIN_FILE') or CMAKE .. '/toolchain.cmake'),
      -- CMake 4 refuses a project that allows an older one than this.
      'CMAKE_POLICY_VERSION_MINIMUM=3.5',
   }
end

--- The start of a command that runs luarocks, which is of this `version`. A `moses` version also counts as installed.
function setup.command(version, moses)
   local luarocks = version:find('^2%.') and 'luarocks' or 'luarocks --lua-version=' .. LUA
   local provided, file = {lua = LUA .. '-1', moses = moses}, paths.tmpname()
   for name in pairs(setup.ourRocks()) do provided[name] = 'scm-1' end
   local text, handle = configuration(luarocks, provided), assert(io.open(file, 'w'))
   assert(handle:write(text))
   assert(handle:close())

   local settings = environment()
   for _, name in ipairs{'LUAROCKS_CONFIG', 'LUAROCKS_CONFIG_' .. LUA:gsub('%.', '_')} do
      settings[#settings + 1] = name .. '=' .. file
   end
   return shell.joined(settings) .. ' ' .. luarocks .. ' '
end

return setup
