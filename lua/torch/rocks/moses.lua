--- Keeps moses at 1.6. Version 2 swaps the arguments of its callbacks, which breaks the rocks that ask for any version.
-- Each `luarocks` here is the start of a command, with the options that choose its tree and its servers.
local compat = require 'torch.compat'
local quote = require 'torch.quote'
local shell = require 'torch.rocks.shell'

local moses = {VERSION = '1.6.1-1'}

--- Whether the text of a rockspec depends on moses.
function moses.isWantedBy(rockspec) return rockspec:find('["\']moses[%s<>=~"\']') ~= nil end

--- The version that is installed, or nil and whether an installed rock depends on moses.
function moses.find(luarocks)
   local listing, isWanted = shell.output(luarocks .. ' list --porcelain'), false
   for name, version, folder in listing:gmatch('([^\t\n]+)\t([^\t]+)\t[^\t]+\t([^\t\n]+)') do
      if name == 'moses' then return version end
      isWanted = isWanted
         or moses.isWantedBy(shell.contents(('%s/%s/%s/%s-%s.rockspec'):format(folder, name, version, name, version)))
   end
   return nil, isWanted
end

--- Installs the newest 1.6 that the servers have, and returns whether that succeeded.
function moses.install(luarocks)
   local newest
   for found in shell.output(luarocks .. ' search --porcelain moses'):gmatch('%f[^\n%z]moses\t([^\t]+)') do
      if found:find('^1%.6%.') and found > (newest or '') then newest = found end
   end
   return compat.succeeds(luarocks .. ' install moses ' .. quote(newest or moses.VERSION))
end

return moses
