--- th-upscale: its flags, folders, and what it refuses.
local t = ...
require 'cunn'
local upscaling = require 'lib.upscaling'(t)
local picture, run, succeed, saved = upscaling.picture, upscaling.run, upscaling.succeed, upscaling.saved

local function model() return saved(upscaling.repeating()) end

local function bytes(name) return image.load(t.temporary(name), nil, 'byte') end

local function checkDoubled(input, output) t.close(bytes(output), upscaling.repeated(bytes(input))) end

local function listing(folder)
   return (t.shell(('cd %s && find . -type f | LC_ALL=C sort | cut -c3- | xargs'):format(t.quote(t.temporary(folder)))))
end

t.test('it doubles a picture with its own model, and says where and how fast', function()
   picture('in.bmp')
   local output = succeed('-i', 'in.bmp', '-o', 'out.webp')
   t.contains(output, cutorch.isStandIn() and 'Running on the CPU' or 'Running on the GPU')
   t.contains(output, 'pictures/s')
   t.contains(output, 'Wrote out.webp, 12x10')
   t.close(image.getSize(t.temporary('out.webp')), {3, 10, 12})
end)

t.test('an ascii model of CudaTensors runs where there is no GPU', function()
   picture('in.png')
   local output = upscaling.runAfter('env -u CUTORCH_DEVICE CUDA_VISIBLE_DEVICES=', '-i', 'in.png', '-o', 'out.png',
      '-m', saved(upscaling.repeating():cuda(), 'model.t7', 'ascii'))
   t.contains(output, 'Running on the CPU (')
   checkDoubled('in.png', 'out.png')
end)

t.test('a folder is walked, a bad picture stops nothing, and a second run resumes', function()
   for _, name in ipairs{'a.png', 'b.JPG', 'deep/er/c.tif', 'still.gif', 'cut.jpg'} do picture('in/' .. name) end
   t.writeFile(t.temporary('in/cut.jpg'), t.readFile(t.temporary('in/cut.jpg')):sub(1, -20))
   t.writeFile(t.temporary('in/notes.txt'), 'no picture')
   t.writeFile(t.temporary('in/._a.png'), 'what macOS leaves')
   t.shell(('ln -s .. %s'):format(t.quote(t.temporary('in/deep/loop'))))
   local output, status = run('-i', 'in', '-o', 'in/out', '-m', model())
   t.equal(status, 1)
   t.contains(output, 'th-upscale: in/cut.jpg: the picture is cut off')
   t.equal(listing('in/out'), 'a.png b.png deep/er/c.png still.png\n')
   checkDoubled('in/deep/er/c.tif', 'in/out/deep/er/c.png')

   os.remove(t.temporary('in/out/b.png'))
   picture('in/cut.jpg')
   picture('in/a.png')
   t.contains(succeed('-i', 'in/', '-o', 'in/out', '-m', model()), '3 written, 2 done already, 0 failed')
   checkDoubled('in/a.png', 'in/out/a.png')
end)

t.test('two inputs never share an output', function()
   local results =
      {['a.png'] = 'a.png', ['a.bmp'] = 'a.bmp.png.png', ['a.bmp.png'] = 'a.bmp.png', ['A.tif'] = 'A.tif.png'}
   for name in pairs(results) do picture('in/' .. name) end
   succeed('-i', 'in', '-o', 'out', '-m', model())
   for name, result in pairs(results) do checkDoubled('in/' .. name, 'out/' .. result) end
end)

t.test('a result does not take the name of a subfolder, and .jfif is a JPEG', function()
   picture('in/a.png/b.bmp')
   os.rename(picture('in/a.jpg'), t.temporary('in/a.jfif'))
   succeed('-i', 'in', '-o', 'out', '-m', model())
   t.equal(listing('out'), 'a.jfif.png a.png/b.png\n')
end)

t.test('an empty name, a folder with no pictures and a level for the bundled model are named as the cause', function()
   picture('in/a.png')
   paths.mkdir(t.temporary('empty'))
   t.contains(run('-i', 'in', '-o', ''), 'expected the names of an input and an output')
   t.contains(run('-i', 'in/a.png', '-o', 'out.png', '-n', 1), 'the bundled model has no noise levels')
   t.contains(run('-i', 'empty', '-o', 'out'), 'there is no picture or video in empty')
   assert(not paths.dirp(t.temporary('out')))
end)

t.test('an input is never overwritten', function()
   local path = picture('in/in/a.png')
   local before = t.readFile(picture('in/a.png')) .. t.readFile(path)
   t.shell(('ln -s %s %s'):format(t.quote(path), t.quote(t.temporary('link.png'))))
   for _, case in ipairs{
      {'in/a.png', './in/a.png'}, {'in/a.png', 'in'}, {'in/in/a.png', 'link.png'}, {'in', 'in/.'}, {'in', '.'},
   } do
      t.equal(select(2, run('-i', case[1], '-o', case[2], '-m', model())), 1)
      assert(t.readFile(t.temporary('in/a.png')) .. t.readFile(path) == before)
   end
end)

t.test('several devices and threads share a folder', function()
   for i = 1, 9 do picture(('in/%d.png'):format(i), torch.ByteTensor(3, 20 + i, 40):random()) end
   local cards = cutorch.getDeviceCount() > 1 and '0,1,-1' or '0,0,-1'
   local output = succeed('-i', 'in', '-o', 'out', '-m', model(), '-g', cards, '-j', '2:1,2,1:3', '-t', '32,0,64',
      '-f', 'webp', '-x', '-v')
   t.equal(select(2, output:gsub('Running on', '')), 4)
   t.contains(output, 'Wrote out/9.webp, 80x58')
   for i = 1, 9 do checkDoubled(('in/%d.png'):format(i), ('out/%d.webp'):format(i)) end
end)

t.test('a large result needs little more memory than its bytes', function()
   local function peak(side)
      local input = picture('in.png', torch.ByteTensor{1, 2, 3}:view(3, 1, 1):expand(3, side, side))
      local job = ([[
         require('upscale').run{input = %q, output = %q, model = %q, devices = {'cpu'}}
         io.write(io.open('/proc/self/status'):read('*a'):match('VmHWM:%%s*(%%d+)'))
      ]]):format(input, t.temporary('out.png'), model())
      -- Each thread has buffers of a fixed size, and with many threads the smaller picture would not fill them all.
      local output = t.shell(('OMP_NUM_THREADS=2 %s -e %s'):format(t.interpreter(), t.quote(job)))
      return 1024 * assert(tonumber(output), output)
   end
   -- The input adds a quarter, and a band of floats grows with the width.
   local growth = (peak(3000) - peak(1500)) / (3 * (6000^2 - 3000^2))
   assert(growth < 1.7, growth)
end)

local function withField(name, value)
   local net = upscaling.repeating()
   net[name] = value
   saved(net)
end

local function cut(name, length) t.writeFile(t.temporary(name), t.readFile(t.temporary(name)):sub(1, length)) end

-- What the message says, further words for a good command, and what spoils its files.
for name, case in pairs{
   ['a missing picture'] = {'in.png: there is no such file', '', function() os.remove(t.temporary('in.png')) end},
   ['a picture that is not one'] = {'in.png', '', function() t.writeFile(t.temporary('in.png'), '<html>') end},
   ['a cut-off picture'] = {'in.png', '', function() cut('in.png', 60) end},
   ['an unknown output format'] = {'must end in .png', '-o out.doc'},
   ['a format that the name denies'] = {'in the format jpg', '-f jpg'},
   ['a missing output folder'] = {'no such folder', '-o none/out.png'},
   ['alpha into JPEG'] = {'transparency', '-o out.jpg', function() picture('in.png', torch.rand(4, 5, 5)) end},
   ['a missing model'] = {'none.t7: there is no such model', '-m none.t7'},
   ['a folder without the level'] = {'has no noise3_model.t7', '-m . -n 3'},
   ['a level for one file'] = {'is one model', '-n 1'},
   ['a cut-off model'] = {'model.t7', '', function() cut('model.t7', 900) end},
   ['a file with no network'] = {'not a network', '', function() saved{1, 2} end},
   ['a network of another kind'] = {'no convolutions', '', function() saved(nn.Linear(2, 2)) end},
   ['a model with a wrong offset'] = {'scale and offset', '', function() withField('w2nn_offset', 4) end},
   ['a model with NaN weights'] = {'not numbers', '', function() saved(upscaling.repeating(0 / 0)) end},
   ['a scale of 0'] = {'a scale above 0', '-s 0'},
   ['a vast scale'] = {'the limit is', '-s 1e6'},
   ['a tiny tile'] = {'32 pixels or more', '-t 8'},
   ['a missing card'] = {'no such GPU', '-g 99'},
   ['a quality past 100'] = {'from 0 to 100', '-q 101'},
} do
   t.test(name .. ' is a one-line error, and nothing is written', function()
      local words = {'-i', picture('in.png'), '-o', 'out.png', '-m', model()}
      for word in case[2]:gmatch('%S+') do words[#words + 1] = word end
      if case[3] then case[3]() end
      local before = listing('')
      local output, status = run(unpack(words))
      t.equal(status, 1)
      t.contains(output:match('th%-upscale: ([^\n]*)') or error(output), case[1])
      t.equal(select(2, output:gsub('th%-upscale: ', '')), 1)
      t.equal(listing(''), before)
   end)
end

t.test('a malformed command line gets the usage', function()
   for _, words in ipairs{
      {}, {'-z'}, {'-i'}, {'-s', 'two'}, {'-j', '1:2'}, {'-g', '0,'}, {'-p', 'int8'},
      {'-i', 'a.png', 'b.png', '-o', 'out'}, {'-i', 'a.png', '-i', 'b.png', '-o', 'out'},
   } do
      local output, status = run(unpack(words))
      t.equal(status, 2)
      t.contains(output, 'Usage: th-upscale')
   end
end)
