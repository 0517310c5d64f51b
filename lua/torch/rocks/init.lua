--- `th --rocks`: runs the system's luarocks for this installation, and returns its exit status.
require 'torch'
local compat = require 'torch.compat'
local moses = require 'torch.rocks.moses'
local setup = require 'torch.rocks.setup'
local shell = require 'torch.rocks.shell'

local INSTALLS = {install = true, build = true, make = true}

-- luarocks's options that take a value, and whether each says where rocks go or come from.
local TAKES_VALUE = {
   tree = 'place', to = 'place', server = 'place', from = 'place', ['only-server'] = 'place', ['only-from'] = 'place',
   ['only-sources'] = true, ['deps-mode'] = true, branch = true, timeout = true, namespace = true,
   ['lua-version'] = true, ['lua-dir'] = true,
}

-- The command and its operands, the set of options as `--name` or `--name=value`, and the list of those for places.
local function parse(arguments)
   local words, options, places, position = {}, {}, {}, 1
   while arguments[position] do
      local word = arguments[position]
      local name, equals = word:match('^%-%-([^=]*)(=?)')
      if TAKES_VALUE[name] and equals == '' and arguments[position + 1] then
         position = position + 1
         word = word .. '=' .. arguments[position]
      end
      if name then options[word] = true elseif not word:find('^[%w_]+=') then words[#words + 1] = word end
      if TAKES_VALUE[name] == 'place' or name == 'local' then places[#places + 1] = word end
      position = position + 1
   end
   return words, options, places
end

-- The name in `NAME`, or in the path or address of a rockspec or a rock.
local function rockName(operand) return (operand:match('[^/]*$'):gsub('%-[^-]+%-%d+%.[%w_.-]*rock%l*$', ''):lower()) end

-- After --only-deps no tree has the rock's own rockspec. One that is not on this disk is taken to want moses.
local function operandWantsMoses(operand)
   local rockspec = operand and shell.contents(operand) or shell.output('cat ./*.rockspec')
   return rockspec == '' or moses.isWantedBy(rockspec)
end

local function run(version, arguments)
   local words, options, places = parse(arguments)
   local installs = INSTALLS[words[1]]
   local name = installs and words[2] and rockName(words[2])
   if setup.ourRocks()[name] then
      io.write(name, ' is part of torch7-rs, so there is nothing to install.\n')
      return true
   end
   if words[1] == 'config' and (words[3] or options['--unset']) then
      io.stderr:write('th: --rocks has only a copy of the configuration; change yours with `luarocks config`\n')
      return false
   end
   local luarocks = setup.command(version)
   local placed = luarocks .. shell.joined(places)
   if name == 'moses' and words[2]:lower() == name and not words[3] then return moses.install(placed) end
   if not installs or name == 'moses' or options['--deps-mode=none'] or options['--nodeps'] then
      return compat.succeeds(luarocks .. shell.joined(arguments))
   end

   -- luarocks would choose the newest moses for a dependency. So it is told that it has one, which is installed after.
   local succeeded = compat.succeeds(
      setup.command(version, moses.find(placed) or moses.VERSION) .. shell.joined(arguments))
   local installed, isWanted = moses.find(placed)
   if installed then return succeeded end
   local skipsRock = options['--only-deps'] or options['--deps-only']
   isWanted = isWanted or succeeded and skipsRock and operandWantsMoses(words[2])
   return (not isWanted or moses.install(placed)) and succeeded
end

return function(arguments)
   local version = shell.output('luarocks --version'):match('^[^\n]* (%S+)\n')
   if not version then io.stderr:write('th: --rocks needs luarocks, 2.4 or later, on PATH\n') end
   return version and run(version, arguments) and 0 or 1
end
