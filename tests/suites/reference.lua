--- docs/torch.md has a line on every function of tensors and storages, and their signatures as they are.
-- In a process of its own, since other suites add methods.
local t = ...

local function check(change)
   local path = t.root .. '/docs/torch.md'
   if not io.open(path) then t.skip('the docs are not here') end
   return (t.shell(t.interpreter() .. ' -e ' .. t.quote(([[
      package.path = %q .. package.path
      local reference, page = require 'lib.reference', require('lib.checks').readFile(%q)%s
      io.write(table.concat(reference.problems(page), '\n'), page == reference.updated(page) and '' or 'run make docs')
   ]]):format(t.root .. '/tests/?.lua;', path, change))))
end

t.test('the reference is whole and up to date', function() t.equal(check(''), '') end)

t.test('a stale signature, a missing line and a line too many are noticed', function()
   t.equal(check(":gsub('beta: number', 'b')"), 'run make docs')
   t.equal(check(":gsub('\\n| `addmm` [^\\n]*', '')"), 'addmm has no line')
   t.equal(check(":gsub('| `tril`', '| `trill`')"), 'tril has no line\ntrill does not exist, or has two rows')
end)
