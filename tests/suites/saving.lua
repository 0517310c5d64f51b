--- How a save replaces a file: what a failure leaves, what reaches the disk when, and files that cannot be replaced.
local t = ...

local function saved(bytes) return t.writeFile(t.temporary('model.t7'), bytes) end

local function run(code, prelude)
   return t.shell(('%s %s -e %s'):format(prelude or '', t.interpreter(), t.quote("require 'torch' " .. code)))
end

local function saveAndDie(path, prelude)
   return run(([[
      torch.class('Killer').write = function() os.execute('kill -9 $PPID') end
      torch.save(%q, {torch.Tensor(1e5), Killer()})
   ]]):format(path), prelude)
end

local function listing() return (t.shell('ls -A ' .. t.quote(t.temporary('')))) end

local function modeOf(path) return (t.shell('stat -c %a ' .. t.quote(path))) end

t.test('a save that fails leaves the earlier file, and nothing else', function()
   local path = saved('earlier')
   t.raises(function() torch.save(path, {torch.Tensor(1e5), os.time}) end, 'Unwritable')
   t.contains(run(('torch.save(%q, torch.Tensor(1e5))'):format(path), 'trap "" XFSZ; ulimit -f 8;'), 'File too large')
   t.equal(t.readFile(path), 'earlier')
   t.equal(listing(), 'model.t7\n')
end)

t.test('a full disk is named as the reason', function()
   t.raises(function() torch.save('/dev/full', 1) end, '/dev/full', 'No space left')
end)

t.test('a killed save leaves the earlier file, and nothing else', function()
   local path = saved('earlier')
   local _, status = saveAndDie(path)
   t.equal(status, 128 + 9)
   t.equal(t.readFile(path), 'earlier')
   t.equal(listing(), 'model.t7\n')
end)

t.test('a named pipe is written directly', function()
   local pipe, copy = t.temporary('pipe'), t.temporary('copy')
   local prelude = ('mkfifo %s; cat %s > %s &'):format(t.quote(pipe), t.quote(pipe), t.quote(copy))
   run(('torch.save(%q, 7)'):format(pipe), 'trap wait EXIT; ' .. prelude)
   t.equal(torch.load(copy), 7)
   t.equal(t.shell('stat -c %F ' .. t.quote(pipe)), 'fifo\n')
end)

t.test('the earlier file is whole while a save is under way', function()
   local path, seen = saved('earlier'), nil
   torch.class('serialize.Spy', {}).write = function() seen = t.readFile(path) end
   torch.save(path, {torch.Tensor(1e5), torch.factory('serialize.Spy')()})
   t.equal(seen, 'earlier')
end)

t.test('a new file obeys the umask, and an old one keeps its permissions', function()
   local path = t.temporary('model.t7')
   run(('torch.save(%q, 1)'):format(path), 'umask 027;')
   t.equal(modeOf(path), '640\n')
   t.shell('chmod 604 ' .. t.quote(path))
   torch.save(path, 2)
   t.equal(modeOf(path), '604\n')
end)

t.test('a link is followed, even to a file that does not exist yet', function()
   local link, target = t.temporary('latest'), t.temporary('epoch 1')
   t.shell(('ln -s "epoch 1" %s'):format(t.quote(link)))
   for value = 1, 2 do
      torch.save(link, value)
      t.equal(torch.load(target), value)
   end
   t.equal(t.shell('readlink ' .. t.quote(link)), 'epoch 1\n')
end)

t.test('standard output is written directly, be it a pipe or a file', function()
   local save = ("%s -e \"require 'torch' torch.save('/dev/stdout', {torch.ones(3)})\""):format(t.interpreter())
   t.equal(run("io.write(torch.load('/dev/stdin')[1]:sum())", save .. ' |'), '3')
   local path = saved('')
   local inode = t.shell('ls -i ' .. t.quote(path))
   t.shell(('%s > %s'):format(save, t.quote(path)))
   t.equal(t.shell('ls -i ' .. t.quote(path)), inode)
   t.equal(torch.load(path)[1]:sum(), 3)
end)

local function need(command, reason)
   if select(2, t.shell(command)) ~= 0 then t.skip(reason) end
end

-- Each is code that writes the file `path`, and may use the file `spare`.
local WRITERS = {
   ['torch.save'] = 'torch.save(path, torch.ones(3))',
   ['image.save'] = "require('image').savePNG(path, torch.ones(3, 2, 2))",
   ['an export'] = "torch.save(spare, torch.ones(3)) require('torch.checkpoint.export')(spare, path)",
}

local function mounting(commands) return ('unshare -rm sh -c %s sh'):format(t.quote(commands .. ' && exec "$@"')) end

local function isRoot() return t.shell('id -u') == '0\n' end

local function obedient() return isRoot() and 'setpriv --bounding-set=-all --inh-caps=-all' or '' end

-- Each prepares a file in a folder, and returns the words that go before the command that saves it.
local OBSTACLES = {
   ['a read-only folder'] = function(folder) return ('chmod 555 %s; %s'):format(folder, obedient()) end,
   ["another user's sticky folder"] = function(folder, path)
      if not isRoot() then t.skip('only root can make files for another user') end
      return ('chown 65534 %s %s; chmod 1777 %s; chmod 666 %s; %s'):format(folder, path, folder, path, obedient())
   end,
   ['a mount of its own'] = function(_, path)
      need('unshare -rm true', 'no mount namespace can be made')
      return mounting(('mount --bind %s %s'):format(path, path))
   end,
   ['a mount of its own, in a container with nothing else to write in'] = function(folder, path)
      need('unshare -rm true', 'no mount namespace can be made')
      local commands = 'mount --bind FILE FILE && mount --rbind DIR DIR && mount -o remount,bind,ro DIR'
      return ('TMPDIR=%s %s'):format(folder, mounting((commands:gsub('%u+', {FILE = path, DIR = folder}))))
   end,
}

for writer, code in pairs(WRITERS) do
   local function write(path, prelude)
      local output, status = run(('local path, spare = %q, %q %s'):format(path, t.temporary('spare'), code), prelude)
      assert(status == 0, output)
      return t.readFile(path)
   end

   t.test(writer .. ' syncs and closes the data, renames it, and then syncs the folder', function()
      need('strace true', 'strace is missing, or may not trace')
      local log = t.temporary('log')
      write(saved('earlier'), 'strace -y -e trace=fsync,close,/^rename -o ' .. t.quote(log))
      local order = 'fsync%(%d+(<[^\n]*>)[^\n]*\nclose%(%d+%1[^\n]*\nrename[^\n]*model%.t7[^\n]*\nfsync%(%d+<([^\n]*)>'
      t.equal(select(2, t.readFile(log):match(order)), (t.shell('realpath ' .. t.temporary('')):gsub('\n', '')))
   end)

   for obstacle, prepare in pairs(OBSTACLES) do
      t.test(('%s writes a file in %s'):format(writer, obstacle), function()
         local folder, path = t.temporary('folder'), t.temporary('folder/file')
         t.shell('mkdir ' .. folder)
         local prelude = prepare(folder, t.writeFile(path, ('earlier'):rep(1000)))
         local _, status = run(('torch.save(%q, {torch.Tensor(1e5), os.time})'):format(path), prelude)
         local afterError, afterSave = t.readFile(path), write(path, prelude)
         t.equal(t.shell(('chmod 755 %s; ls -A %s'):format(folder, folder)), 'file\n')
         t.equal(status, 1)
         t.equal(afterError, ('earlier'):rep(1000))
         t.equal(afterSave, write(t.temporary('plain')))
      end)
   end
end

t.test('an error that only the sync reports leaves the earlier file', function()
   need('strace true', 'strace is missing, or may not trace')
   local path = saved('earlier')
   t.contains(run(('torch.save(%q, 1)'):format(path), 'strace -o /dev/null -e inject=fsync:error=EIO'), 'Input/output')
   t.equal(t.readFile(path), 'earlier')
   t.equal(listing(), 'model.t7\n')
end)

t.test('where files cannot be nameless, a later save removes what a killed one left', function()
   need('strace true', 'strace is missing, or may not trace')
   local path, folder = saved('earlier'), t.temporary(''):sub(1, -2)
   -- The first call that names the folder is the one that asks for a nameless file.
   local likeNfs = ('strace -o /dev/null -P %s -e inject=openat:error=EOPNOTSUPP:when=1'):format(folder)
   saveAndDie(path, likeNfs)
   t.contains(listing(), '.torch-draft-')
   run(('torch.save(%q, 2)'):format(path), ("touch -d '2 minutes ago' %s/.torch-*; %s"):format(folder, likeNfs))
   t.equal(listing(), 'model.t7\n')
   t.equal(torch.load(path), 2)
end)
