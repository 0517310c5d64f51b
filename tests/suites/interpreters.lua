--- What only some versions of Lua would get wrong: 5.1 has no empty statement, and 5.3 tells floats from integers.
local t = ...

t.test('a stray semicolon does not end the prompt', function()
   t.contains(t.shell(([[printf ';\n6 * 7\n' | %s -e "require 'trepl'()"]]):format(t.interpreter())), '42')
end)

t.test("the doctor gives a card's memory in whole MiB", function()
   local script = [[
      require 'cutorch'
      package.loaded['torch7rs.doctor'] = {
         driver = function() return {version = '12.4', path = 'driver'} end, libraries = function() return {} end,
         outdated = function() end,
      }
      function cutorch.isStandIn() return false end
      function cutorch.getDeviceProperties()
         return {name = 'card', major = 9, minor = 0, freeGlobalMem = 1500000, totalGlobalMem = 3000000}
      end
      require 'cutorch.doctor'()
   ]]
   t.contains(t.shell(('CUTORCH_DEVICE=cpu %s -e %s'):format(t.interpreter(), t.quote(script))), '1 of 2 MiB free')
end)

t.test("a plot's steps are labelled with whole numbers", function()
   local picture = require 'optim.chart'('title', {{name = 'a', values = torch.ones(30):totable(), style = '-'}})
   t.contains(picture, '>20</text>')
end)
