--- What `th` does: sets the module paths, loads trepl, and carries out the command line. Returns the exit status.
-- `words[0]` is the real path of the executable, PREFIX/bin/th. There is no `terminal` when scripts/th.lua runs this.
local words, terminal = ...
package.loaded['trepl.terminal'] = terminal

local USAGE = [=[
Usage: th [options] [script.lua [arguments]]  with no script and no -e, a prompt
       th --inspect FILE                   show what a .t7 file holds, without running any of it
       th --export FILE OUT.safetensors    write its weights for PyTorch and others
       th --export FILE OUT.onnx --input 1x3x256x256
                                           write its model as ONNX; --input is repeated for several, and may end
                                           in a type, as 1x50:long. Also --model PATH, --fixed, --keep-mode, -l
       th --rocks ARGUMENTS                run luarocks for this installation
       th --prefix                         print the folder that has the headers and libraries for C
       th --upscale ARGUMENTS              enlarge pictures and videos; the same as th-upscale
       th --doctor                         check the GPU, its driver and CUDA's libraries
       th --fetch-cuda[=VERSION] [FOLDER]  download the CUDA libraries that suit the driver

  -e CODE     run CODE
  -l MODULE   require MODULE
  -i          go on to the prompt afterwards
  -g, -gg     report stray globals, or make them errors
  --profile   end with a table of time, calls and memory by layer and op
  -h, --help  show this text
]=]

-- Our own modules come first, then LUA_PATH's and LUA_CPATH's or LuaJIT's defaults, then the user's and the system's.
-- Those that the archive bundles come last.
-- Projects count on the working directory, which Torch7's installer put on LUA_PATH.
local function setModulePaths()
   if not terminal then return end
   local prefix = words[0]:match('^(.*)/[^/]*/[^/]*$') or ''
   local machine = ({x64 = 'x86_64', arm64 = 'aarch64'})[jit.arch] or jit.arch
   local function sources(root) return ('%s/share/lua/5.1/?.lua;%s/share/lua/5.1/?/init.lua'):format(root, root) end
   local function libraries(folder) return folder .. '/lua/5.1/?.so' end
   local own = (os.getenv('HOME') or '') .. '/.luarocks'
   package.path = table.concat({
      sources(prefix), package.path, './?.lua', sources(own), sources('/usr/local'), sources('/usr'),
      sources(prefix .. '/bundled'),
   }, ';')
   package.cpath = table.concat({
      libraries(prefix .. '/lib'), package.cpath, libraries(own .. '/lib'),
      libraries('/usr/local/lib'), libraries('/usr/lib/' .. machine .. '-linux-gnu'), libraries('/usr/lib'),
      libraries(prefix .. '/bundled/lib'),
   }, ';')
end

local actions = {
   ['-e'] = function(code) assert(loadstring(code, '=(command line)'))() end,
   ['-l'] = function(name) require(name) end,
}

local switches = {
   ['-i'] = 'interactive', ['--interactive'] = 'interactive', ['--profile'] = 'profiled',
   ['-g'] = 'watchful', ['--globals'] = 'watchful', ['-gg'] = 'strict', ['--gglobals'] = 'strict',
}

local function refuse(problem)
   io.stderr:write('th: ', problem, '\n', USAGE)
   return 2
end

local function main()
   local command, version = (words[1] or ''):match('^([^=]*)=?(.*)$')
   if words[1] == '--doctor' or command == '--fetch-cuda' then
      local extra = words[command == '--doctor' and 2 or 3]
      if extra then return refuse('unexpected argument ' .. extra) end
      setModulePaths()
      return require(command == '--doctor' and 'cutorch.doctor' or 'cutorch.fetch')(version, words[2]) and 0 or 1
   end

   if words[1] == '--rocks' or words[1] == '--prefix' then
      if words[1] == '--prefix' and words[2] then return refuse('unexpected argument ' .. words[2]) end
      setModulePaths()
      if words[1] == '--rocks' then return require 'torch.rocks'{unpack(words, 2)} end
      io.write(require('torch.installation').prefix, '\n')
      return 0
   end

   if words[1] == '--upscale' then
      setModulePaths()
      return require 'upscale.command'{unpack(words, 2)}
   end

   if words[1] == '--inspect' then
      if #words ~= 2 then return refuse('--inspect takes a file') end
      setModulePaths()
      return require('torch.checkpoint').inspect(words[2])
   end

   local steps, chosen, position = {}, {}, 1
   while words[position] and words[position]:find('^%-') do
      local word = words[position]
      local action, operand = actions[word:sub(1, 2)], word:sub(3)
      if word == '-h' or word == '--help' then
         io.write(USAGE)
         return 0
      end
      if word == '--export' then
         setModulePaths()
         return require('torch.checkpoint').export(words, refuse)
      end
      chosen[switches[word] or word:sub(1, 2)] = true
      if not switches[word] then
         if not action then return refuse('unknown option ' .. word) end
         if operand == '' then position, operand = position + 1, words[position + 1] end
         if not operand then return refuse(word .. ' needs an argument') end
         steps[#steps + 1] = function() action(operand) end
      end
      position = position + 1
   end
   local script = words[position]

   -- As in any Lua, the script is arg[0] and the words before it have negative indices.
   local arguments = {}
   for index = 0, #words do arguments[index - position] = words[index] end
   rawset(_G, 'arg', arguments)

   setModulePaths()
   if chosen.profiled then require('torch.profiler').start() end
   local prompt, startup = require 'trepl', os.getenv('TREPLSTARTUP')
   if terminal then terminal.catchInterrupt() end
   if startup and not chosen.interactive and not chosen['-e'] then dofile(startup) end
   if chosen.watchful or chosen.strict then require('trepl.globals').monitor(chosen.strict) end
   for _, step in ipairs(steps) do step() end
   if script then assert(loadfile(script))(unpack(arguments)) end
   if chosen.interactive or not script and not chosen['-e'] then prompt() end
   if package.loaded['qt.timers'] then package.loaded['qt.timers'].finish() end
   return 0
end

local finished, outcome = xpcall(main, function(problem) return (debug.traceback(tostring(problem), 2)) end)
if package.loaded['torch.profiler'] then package.loaded['torch.profiler'].finish() end
if finished then return outcome end
if package.loaded['threads.waiting'] then package.loaded['threads.waiting'].cancelled = true end
io.stdout:flush()
io.stderr:write('th: ', tostring(outcome), '\n')
return 1
