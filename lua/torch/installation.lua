--- Where this installation is, going by the place of its library: TREE/lib/lua/VERSION/torch7rs.so.
local system = require 'torch7rs.system'

local modules = require('torch7rs.c').ownPath():match('^(.*)/')
local tree = modules:match('^(.*)/[^/]+/[^/]+/[^/]+$') or ''

return {
   tree = tree,
   --- The folder that has include/, lib/ and share/cmake/. A tree that is shared with others has it out of their way.
   prefix = system.kind(modules .. '/torch7rs/lib') and modules .. '/torch7rs' or tree,
}
