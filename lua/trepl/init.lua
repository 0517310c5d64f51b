--- The surroundings that `th` gives a script: the usual packages as globals, and its own `print` and `require`.
-- The GPU packages are left out, since scripts test for their globals.
require 'torch'
require 'paths'
require 'sys'
require 'xlua'
require 'dok'
pcall(require, 'pl') -- Penlight is optional

local printer = require 'trepl.print'
local relative = require 'trepl.relative'

table.insert(package.loaders, relative.searcher)

local globals = {print = printer.print, print_old = print, setprintlevel = printer.setLevel, require = relative.require}
for name, value in pairs(globals) do rawset(_G, name, value) end
