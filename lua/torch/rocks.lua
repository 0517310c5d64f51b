--- `th --rocks`: runs the system's luarocks for this installation, and returns its exit status.
-- All that it needs is in a temporary copy of the user's configuration, and in variables of the environment.
require 'torch'
local compat = require 'torch.compat'
local installation = require 'torch.installation'
local quote = require 'torch.quote'

local TORCH_INDEX = 'https://raw.githubusercontent.com/torch/rocks/master'
local LUA = _VERSION:sub(5)
local CMAKE = installation.prefix .. '/share/cmake/torch'

-- Version 2 swaps the arguments of its callbacks, which breaks the rocks that ask for any version.
local MOSES = {series = '^1%.6%.', stated = '1.6.1-1'}

local function output(command)
   local pipe = io.popen(command .. ' 2>/dev/null')
   local text = pipe:read('*a')
   pipe:close()
   return text
end

local function contents(name)
   local file = io.open(name)
   if not file then return '' end
   local text = file:read('*a')
   file:close()
   return text or ''
end

local function joined(words)
   local quoted = {}
   for i, word in ipairs(words) do quoted[i] = quote(word) end
   return table.concat(quoted, ' ')
end

-- The set of rocks that this installation stands for.
local function ourRocks()
   local rocks = {luaffi = jit and true}
   for name in io.lines(CMAKE .. '/packages.txt') do rocks[name] = true end
   rocks.qtlua = rocks.qt
   return rocks
end

-- A checkout's modules are a link to its sources, which are no place for others.
local function defaultTree()
   local modules = quote(installation.tree .. '/share/lua/' .. LUA)
   return compat.succeeds(('test -w %s && test ! -L %s'):format(modules, modules)) and installation.tree
      or os.getenv('HOME') .. '/.luarocks'
end

local function configuration(luarocks, provided)
   local lines = {}
   local function add(format, ...) lines[#lines + 1] = format:format(...) end
   for _, scope in ipairs{'system', 'user'} do
      add('do\n%s\nend', contents(output(('%s config --%s-config'):format(luarocks, scope)):match('([^\n]*)\n?$')))
   end
   add('local servers = {%q}', TORCH_INDEX)
   add("rocks_servers = rocks_servers or {'https://luarocks.org'}")
   add('for i = 1, #rocks_servers do servers[i + 1] = rocks_servers[i] end')
   add('rocks_servers = servers')
   add("rocks_trees = {{name = 'user', root = home .. '/.luarocks'}, {name = 'system', root = %q}}", defaultTree())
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

local VALUED = {
   tree = 'place', to = 'place', server = 'source', from = 'source',
   ['only-server'] = 'source', ['only-from'] = 'source',
   ['only-sources'] = 'other', ['deps-mode'] = 'other', branch = 'other', timeout = 'other', namespace = 'other',
   ['lua-version'] = 'other', ['lua-dir'] = 'other',
}

-- The command and its operands, and the options that say where rocks go and come from.
local function parse(arguments)
   local words, options, position = {}, {place = {}, source = {}, other = {}}, 1
   while arguments[position] do
      local word = arguments[position]
      local name, equals = word:match('^%-%-([^=]*)(=?)')
      if VALUED[name] and equals == '' and arguments[position + 1] then
         position = position + 1
         word = word .. '=' .. arguments[position]
      end
      local isOperand = not name and not word:find('^[%w_]+=')
      table.insert(isOperand and words or options[VALUED[name] or name == 'local' and 'place' or 'other'], word)
      position = position + 1
   end
   return words, options
end

local function lacksMoses(listing)
   local wanted = false
   for name, version, folder in listing:gmatch('([^\t\n]+)\t([^\t]+)\t[^\t]+\t([^\t\n]+)') do
      if name == 'moses' then return false end
      local rockspec = contents(('%s/%s/%s/%s-%s.rockspec'):format(folder, name, version, name, version))
      wanted = wanted or rockspec:find('["\']moses[%s<>=~"\']')
   end
   return wanted
end

return function(arguments)
   local version = output('luarocks --version'):match('^[^\n]* (%S+)\n')
   if not version then
      io.stderr:write('th: --rocks needs luarocks, 2.4 or later, on PATH\n')
      return 1
   end
   local words, options = parse(arguments)
   local ours, installs = ourRocks(), words[1] == 'install' or words[1] == 'build' or words[1] == 'make'
   local named = installs and words[2] and words[2]:match('[^/]*$'):gsub('%-[^-]+%-%d+%.[%w_.-]*rock%l*$', '')
   if ours[named] then
      io.write(named, ' is part of torch7-rs, so there is nothing to install.\n')
      return 0
   end

   local luarocks = version:find('^2%.') and 'luarocks' or 'luarocks --lua-version=' .. LUA
   local provided, file = {lua = LUA .. '-1'}, paths.tmpname()
   for name in pairs(ours) do provided[name] = 'scm-1' end

   local function configure()
      local text, handle = configuration(luarocks, provided), assert(io.open(file, 'w'))
      assert(handle:write(text))
      assert(handle:close())
   end
   local settings = environment()
   for _, name in ipairs{'LUAROCKS_CONFIG', 'LUAROCKS_CONFIG_' .. LUA:gsub('%.', '_')} do
      settings[#settings + 1] = name .. '=' .. file
   end
   local command, place = joined(settings) .. ' ' .. luarocks .. ' ', joined(options.place) .. ' '

   local function installMoses()
      provided.moses = nil
      configure()
      local scope, newest = command .. place .. joined(options.source)
      for found in output(scope .. ' search --porcelain moses'):gmatch('%f[^\n%z]moses\t([^\t]+)') do
         if found:find(MOSES.series) and found > (newest or '') then newest = found end
      end
      return compat.succeeds(scope .. ' install moses ' .. quote(newest or MOSES.stated))
   end
   if named == 'moses' and words[2] == named and not words[3] then return installMoses() and 0 or 1 end

   -- luarocks would choose the newest moses for a dependency, so it is told that it has one, which is made true after.
   provided.moses = installs and named ~= 'moses' and MOSES.stated or nil
   configure()
   local succeeded = compat.succeeds(command .. joined(arguments))
   if provided.moses and lacksMoses(output(command .. place .. 'list --porcelain')) then
      succeeded = installMoses() and succeeded
   end
   return succeeded and 0 or 1
end
