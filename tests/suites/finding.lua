--- How CUDA's libraries are chosen, which images they make, the kernel cache, `th --doctor` and `th --fetch-cuda`.
-- The driver and the libraries are fakes. Either CUTORCH_CUDA confines the search, or a whole set comes before
-- any that this machine has.
local t = ...
local fake = require 'lib.fake_cuda'(t)
local paths = require 'paths'

local KERNEL = "require 'cutorch' torch.CudaByteTensor(1):fill(1) cutorch.synchronize()"
local DOCTOR = "os.exit(require 'cutorch.doctor'() and 0 or 1)"

local function withDriver(settings) return ('CUTORCH_DRIVER=%s %s'):format(t.quote(fake.driver('driver')), settings) end

local function run(settings, code) return fake.run(withDriver(settings), code) end

-- The doctor is content, and names each of these files.
local function uses(files, settings)
   local output, status = run(settings, DOCTOR)
   for _, wheel in ipairs{'cuda_nvrtc', 'cublas', 'cusolver', 'cusparse', 'cuda_runtime', 'cudnn', 'nccl'} do
      t.contains(output, ', ' .. files[wheel] .. '\n')
   end
   t.contains(output, 'All is well')
   t.equal(status, 0)
   return output
end

local WHEELS = 'lib/python3.11/site-packages/nvidia/*/lib'

for _, row in ipairs{
   {'a toolkit', 'at/lib64', 'CUDA_HOME=at'},
   {'wheels in a virtualenv', 'at/' .. WHEELS, 'VIRTUAL_ENV=at'},
   {'wheels in a conda environment', 'at/' .. WHEELS, 'CONDA_PREFIX=at'},
   {"conda's packages", 'at/lib', 'CONDA_PREFIX=at'},
   {"conda's target folder", 'at/targets/' .. select(3, require('torch7rs.system').uname()) .. '-linux/lib',
      'CONDA_PREFIX=at'},
   {'the library path', 'at', 'LD_LIBRARY_PATH=$PWD/at'},
   {'a plain folder', 'a b', 'CUTORCH_CUDA="absent:a b"'},
   {'a target of pip', 'at/nvidia/*/lib', 'CUTORCH_CUDA=at'},
   {'the fetched folder', '.local/share/torch7-rs/cuda/nvidia/*/lib', ''},
} do
   t.test('the libraries, and what they need, are found in ' .. row[1], function()
      uses(fake.cuda(row[2], 12, 4), row[3])
   end)
end

t.test("CUDA 11.0's versioned names are enough", function()
   local output = uses(fake.cuda('at', 11, 0), 'CUTORCH_CUDA=at FAKE_VERSION=11000')
   for _, name in ipairs{'libnvrtc.so.11.0', 'libcublas.so.11', 'libcusparse.so.11', 'libcusolver.so.10'} do
      t.contains(output, name)
   end
end)

t.test('a dependency comes from beside its library, not from the library path', function()
   local files = fake.cuda('at/' .. WHEELS, 12, 4)
   paths.mkdir(t.temporary('bad'))
   for _, name in ipairs{'cublasLt.so.12', 'nvJitLink.so.12', 'nvrtc-builtins.so.12.4', 'cudnn_graph.so.9'} do
      t.writeFile(t.temporary('bad/lib' .. name), 'not a library')
   end
   uses(files, 'VIRTUAL_ENV=at LD_LIBRARY_PATH=$PWD/bad')
end)

for _, row in ipairs{
   {'the newest', 13, 'CUTORCH_CUDA=all'},
   {'one that the driver can run', 12, 'CUTORCH_CUDA=all FAKE_VERSION=12020'},
   {'one that an old driver can run', 11, 'CUTORCH_CUDA=all FAKE_VERSION=11040'},
   {'one that serves the card', 12, 'CUTORCH_CUDA=all FAKE_CARD=61'},
   {'the one that CUDA_HOME names', 11, 'CUDA_HOME=all/nvidia/11 VIRTUAL_ENV=all/nvidia/13'},
   {'the next, if the driver cannot run that', 12, 'CUDA_HOME=all/nvidia/13 VIRTUAL_ENV=all FAKE_VERSION=12020'},
   {'a whole one before a part of a newer', 12, 'CUTORCH_CUDA=all', without = 'cublas'},
} do
   t.test('of several versions, it takes ' .. row[1], function()
      local sets = {}
      for major = 11, 13 do sets[major] = fake.cuda(('all/nvidia/%d/lib'):format(major), major, 4) end
      if row.without then os.remove(sets[13][row.without]) end
      uses(sets[row[2]], row[3])
   end)
end

for _, row in ipairs{
   {'an old environment gives way to a CUDA that knows the card', 90, {11, 3}, {12, 4}, takes = 2},
   {'so does one of the same major version', 120, {12, 4}, {12, 8}, takes = 2},
   {'an environment that knows the card stays', 86, {11, 3}, {12, 4}, takes = 1},
} do
   t.test(row[1], function()
      local sets = {fake.cuda('conda/lib', unpack(row[3])), fake.cuda('path', unpack(row[4]))}
      uses(sets[row.takes], 'CONDA_PREFIX=conda LD_LIBRARY_PATH=$PWD/path FAKE_CARD=' .. row[2])
   end)
end

t.test('what was fetched wins over the environment, so the advice to fetch always helps', function()
   os.remove(fake.cuda('conda/lib', 11, 3).cusolver)
   uses(fake.cuda('.local/share/torch7-rs/cuda/nvidia/*/lib', 12, 4), 'CONDA_PREFIX=conda')
end)

t.test('a cuDNN that does not serve the card is passed over, and leaves no part behind', function()
   fake.cuda('new', 12, 4, 91100)
   fake.cuda('old', 12, 4, 91000)
   t.contains(run('CUTORCH_CUDA=new:old FAKE_CARD=75', DOCTOR), 'cuDNN           9.11.0, ')
   t.contains(run('CUTORCH_CUDA=new:old FAKE_CARD=61', DOCTOR), 'cuDNN           9.10.0, ')
   for card, name in pairs{[70] = '7.0', [120] = '12.0'} do
      local output, status = run('CUTORCH_CUDA=new FAKE_CARD=' .. card, DOCTOR)
      t.contains(output, 'of version 91100, does not serve compute capability ' .. name)
      t.equal(status, 0)
   end
end)

t.test("a library that is missing is not made up for by another version's of the same name", function()
   local files = fake.cuda('12', 12, 4)
   fake.cuda('11', 11, 4)
   fake.cuda('13', 13, 4)
   for _, wheel in ipairs{'cusolver', 'cusparse', 'cudnn'} do os.remove(files[wheel]) end
   local output, status = run('CUTORCH_CUDA=12:11:13', DOCTOR)
   t.contains(output, '11/libcusolver.so.11 is of CUDA 11, not 12')
   t.contains(output, '13/libcusparse.so.12 is of CUDA 13, not 12')
   t.contains(output, '13/libcudnn.so.9 is of CUDA 13, not 12')
   t.contains(output, '13/libcusolver.so.12 is of CUDA 13, which is not mixed in')
   t.equal(status, 1)
end)

t.test('naming one file mixes in that one alone', function()
   local files = fake.cuda('13', 13, 4)
   files.cuda_nvrtc = fake.cuda('11', 11, 4).cuda_nvrtc
   uses(files, 'CUTORCH_CUDA=13 CUTORCH_NVRTC=' .. t.quote(files.cuda_nvrtc))
end)

t.test('libraries that the driver cannot run are pointed out', function()
   fake.cuda('13', 13, 4)
   local output = run('CUTORCH_CUDA=13 FAKE_VERSION=12020', KERNEL)
   t.contains(output, 'libnvrtc.so.13 is of CUDA 13, which the driver or the card cannot run')
   t.contains(output, '`th --fetch-cuda=12.2 FOLDER` on another')
end)

t.test('without cuDNN the cudnn package loads, and without NCCL nccl says why not', function()
   local files = fake.cuda('at', 12, 4)
   for _, wheel in ipairs{'cudnn', 'nccl'} do os.remove(files[wheel]) end
   local output = run('CUTORCH_CUDA=at', [[
      for _ = 1, 2 do print(pcall(require, 'nccl')) end
      print(require('cudnn').version > 5000, nccl, nn.DataParallelTable(1, true, true).usenccl)]])
   t.equal(select(2, output:gsub('false\tnccl: cannot use NCCL', '')), 2)
   t.contains(output, 'true\tnil\tfalse')
end)

t.test('without cuBLAS kernels run, and the first product that needs it names it and the cure', function()
   os.remove(fake.cuda('at', 12, 4).cublas)
   local output = run('CUTORCH_CUDA=at', KERNEL .. [[
      local x = torch.CudaDoubleTensor(2, 2)
      print(pcall(torch.mm, x, x))
      x:fill(1)
      print('goes on')]])
   for _, part in ipairs{'cannot use cuBLAS', 'libcublas.so.12', '`th --fetch-cuda`', 'CUTORCH_CUBLAS', 'goes on'} do
      t.contains(output, part)
   end
end)

for _, row in ipairs{
   {remove = 'libcusolver.so.11', status = 1, 'cannot use cuSOLVER', 'a convolution ran', 'beside "cuSOLVER"'},
   {remove = 'libcublasLt.so.12', damage = true, status = 1, 'libcublasLt.so.12: file too short'},
   {remove = 'libcudnn.so.9', status = 0, 'optional', 'cannot use cuDNN', 'All is well'},
   {remove = 'libnccl.so.2', status = 0, 'only the nccl package', 'cannot use NCCL', 'All is well'},
   {remove = 'libcudnn_graph.so.9', status = 0, 'none of its parts'},
   {settings = 'CUTORCH_NVRTC=/absent.so', status = 1, 'Correct or unset CUTORCH_NVRTC'},
   {settings = 'CUTORCH_DRIVER=/absent.so', status = 1, 'beside "Driver"', 'CUTORCH_DEVICE=cpu'},
   {settings = 'CUDA_VISIBLE_DEVICES=', status = 1, 'hides every card', 'beside "Cards"'},
   {settings = 'CUTORCH_DEVICE=cpu', status = 1, 'chooses the CPU stand-in'},
   {settings = 'FAKE_BYTE=7', status = 1, 'a kernel wrote 7 for 42'},
   {settings = 'FAKE_FAILING=cublasGemmStridedBatchedEx', status = 1, 'cuBLAS error 1', 'beside "Card 1"'},
   {settings = 'FAKE_CARD=120', status = 0, 'CUDA 12.4 is older than a card, which needs 12.8', 'unset CUTORCH_CUDA'},
   {settings = 'FAKE_CARD=87', remove = 'libcusolver.so.11', status = 1, 'apt install nvidia-jetpack'},
   {settings = 'FAKE_CARDS=2', status = 0, 'Card 2          Fake card, compute capability 8.0', 'for CUDA 13.0',
      'NVRTC           12.4', 'cuBLAS          12.1.2', 'NCCL            2.14.3'},
} do
   t.test('the doctor says: ' .. row[1], function()
      fake.cuda('at', 12, 4)
      if row.remove then os.remove(t.temporary('at/' .. row.remove)) end
      if row.damage then t.writeFile(t.temporary('at/' .. row.remove), 'not a library') end
      local output, status = run('CUTORCH_CUDA=at ' .. (row.settings or ''), DOCTOR)
      for _, part in ipairs(row) do t.contains(output, part) end
      t.equal(status, row.status)
   end)
end

for _, row in ipairs{
   {nvrtc = {12, 4}, driver = 12040, card = 86, image = 'cubin for sm_86'},
   {nvrtc = {12, 4}, driver = 13000, card = 120, image = 'PTX for compute_90'},
   {nvrtc = {12, 4}, driver = 12040, card = 89, image = 'PTX for compute_86'},
   {nvrtc = {12, 4}, driver = 12000, card = 86, image = 'cubin for sm_86'},
   {nvrtc = {12, 4}, driver = 12000, card = 89, image = 'cubin for sm_86'},
   {nvrtc = {11, 0}, driver = 11040, card = 86, image = 'PTX for compute_80'},
   {nvrtc = {11, 1}, driver = 11000, card = 80, image = 'cubin for sm_80'},
} do
   local title = 'NVRTC %s gives driver %d and card %d a %s'
   t.test(title:format(table.concat(row.nvrtc, '.'), row.driver, row.card, row.image), function()
      fake.cuda('at', unpack(row.nvrtc))
      local settings = ('CUTORCH_CUDA=at FAKE_VERSION=%d FAKE_CARD=%d'):format(row.driver, row.card)
      t.equal(run(settings, KERNEL), 'loaded ' .. row.image .. '\n')
   end)
end

t.test("NVIDIA's own NVRTC makes PTX for a card of the future, and a cubin for an older driver", function()
   local files = os.getenv('CUTORCH_TEST_NVRTC') or t.skip('CUTORCH_TEST_NVRTC lists no NVRTC')
   for file in files:gmatch('[^:]+') do
      local settings = 'CUTORCH_NVRTC=' .. t.quote(paths.concat(file))
      t.contains(run(settings .. ' FAKE_CARD=990', KERNEL), '.target sm_')
      -- Nothing is older than 11.0, which makes only PTX.
      t.contains(run(settings .. ' FAKE_VERSION=11000', KERNEL), file:find('%.11%.0$') and '.target' or '\127ELF')
   end
end)

local IMAGE = 'loaded cubin for sm_80\n'

local function compiles(settings)
   local output, status = run('CUTORCH_CUDA=at CUTORCH_LOG=1 ' .. settings, KERNEL)
   t.contains(output, IMAGE)
   t.equal(status, 0)
   return output:find('compiling') ~= nil
end

t.test('a damaged kernel cache is mended', function()
   fake.cuda('at', 12, 4)
   t.equal(compiles(''), true)
   local folder = t.temporary('.cache/torch7-rs/kernels/')
   local entry = folder .. paths.iterfiles(folder)()
   local whole = t.readFile(entry)
   for _, damaged in ipairs{'', whole:sub(1, 20), 'x' .. whole:sub(2)} do
      t.writeFile(entry, damaged)
      t.equal(compiles(''), true)
      t.equal(compiles(''), false)
   end
end)

t.test('a kernel cache that cannot be written costs only time', function()
   fake.cuda('at', 12, 4)
   -- Permissions would not stop root.
   for _ = 1, 2 do t.equal(compiles('CUTORCH_CACHE=/proc/self'), true) end
end)

t.test('several processes fill one kernel cache at once', function()
   fake.cuda('at', 12, 4)
   local command = fake.command(withDriver('CUTORCH_CUDA=at CUTORCH_CACHE=cache'), KERNEL)
   t.equal(t.shell((command .. ' & '):rep(8) .. 'wait'), IMAGE:rep(8))
   t.equal(#paths.dir(t.temporary('cache')), #{'.', '..', 'the kernel'})
   t.equal(compiles('CUTORCH_CACHE=cache'), false)
end)

-- A python3 that prints its arguments, and copies the folder `wheels` to pip's target.
local function withPip(settings)
   paths.mkdir(t.temporary('bin'))
   paths.mkdir(t.temporary('wheels'))
   t.shell('chmod +x ' .. t.quote(t.writeFile(t.temporary('bin/python3'), [[#!/bin/sh
      [ "$3" = --version ] && echo "${FAKE_PIP_VERSION-pip 20.3.4} from somewhere" && exit
      printf '<%s>' "$@"
      until [ "$1" = --target ]; do shift; done
      mkdir -p "$2" && cp -R wheels/. "$2" && exit ${FAKE_PIP:-0}]])))
   return 'PATH=$PWD/bin:$PATH ' .. settings
end

t.test('what --fetch-cuda fetches is found with no setting', function()
   fake.cuda('wheels/nvidia/*/lib', 12, 4)
   for _ = 1, 2 do t.equal(select(2, run(withPip(''), '--fetch-cuda')), 0) end
   local output, status = run('', '--doctor')
   t.contains(output, '.local/share/torch7-rs/cuda/nvidia/cuda_nvrtc/lib/libnvrtc.so.12')
   t.equal(status, 0)
end)

for _, row in ipairs{
   {'FAKE_VERSION=12040', '', 0, ',nvjitlink]>=12,<12.5><nvidia-cudnn-cu12<9.11><nvidia-nccl-cu12<2.28>'},
   {'FAKE_VERSION=11020', '', 0, '<cuda-toolkit[nvrtc,cublas,cusolver,cusparse,cudart]>=11,<12><nvidia-cudnn-cu11'},
   {'FAKE_VERSION=13000', '', 0, '>=13,<13.1><nvidia-cudnn-cu13<10><nvidia-nccl-cu13<3>'},
   {'FAKE_VERSION=14000', '', 0, '>=13,<14>'},
   {'FAKE_CARD=61', '', 0, '>=12,<13>'},
   {'CUTORCH_DRIVER=off', [[=12.8 "it's; here"]], 0, "/it's; here><cuda-toolkit"},
   {'CUTORCH_DRIVER=off', '', 1, 'Name a version'},
   {'', '=10.2', 1, "from 11 to 13, such as 12.4, got '10.2'"},
   {'', ' taken', 1, 'taken/nvidia exists'},
   {'', ' a b', 2, 'unexpected argument b'},
   {'FAKE_PIP_VERSION="pip 20.0.2"', '', 0, '<pip>=20.3><-m><pip><install><--upgrade>'},
   {'FAKE_PIP_VERSION=', '', 1, 'needs python3 and pip'},
   {'FAKE_CARD=87', '', 1, 'do not run on a Jetson'},
   {'FAKE_CARD=87', '=12.4 other', 0, '>=12,<12.5>'},
   {'FAKE_PIP=1', '', 1, 'that command failed'},
} do
   t.test(('%s th --fetch-cuda%s says %s'):format(row[1], row[2], row[4]), function()
      paths.mkdir(t.temporary('taken/nvidia'))
      local output, status = run(withPip(row[1]), '--fetch-cuda' .. row[2])
      t.contains(output, row[4])
      t.equal(status, row[3])
   end)
end
