--- Finding CUDA with a real driver: behind the toolkit's stub, in NVIDIA's wheels, and with the card hidden.
local t = ...
local paths = require 'paths'
local doctor = require 'torch7rs.doctor'

-- A kernel, a product that is cuBLAS's and a convolution; then the files that the process has loaded.
local WORK = [[
   require 'cunn'
   local x, layer = torch.CudaDoubleTensor(2, 2):fill(3), nn.SpatialConvolution(32, 32, 3, 3):cuda()
   layer.weight:fill(1)
   layer.bias:zero()
   local y = layer:forward(torch.CudaTensor(2, 32, 16, 16):fill(1))
   print(('results: %.0f %.0f'):format((x * x):sum(), y:max()))
   io.write(io.open('/proc/self/maps'):read('*a'))]]

local function run(settings, code)
   return t.shell(('env %s %s -e %s'):format(settings, t.interpreter(), t.quote(code)))
end

local function works(settings)
   local output, status = run(settings, WORK)
   t.contains(output, 'results: 72 288\n')
   t.equal(status, 0)
   return output
end

local function toolkitStub()
   local file = (os.getenv('CUDA_HOME') or '/usr/local/cuda') .. '/lib64/stubs/libcuda.so'
   return paths.filep(file) and file or t.skip('there is no ' .. file)
end

local function firstOnPath(folder)
   local rest = os.getenv('LD_LIBRARY_PATH')
   return '-u CUTORCH_DRIVER LD_LIBRARY_PATH=' .. t.quote(rest and folder .. ':' .. rest or folder)
end

t.test("the toolkit's stubs folder may come first on the library path", function()
   t.equal(works(firstOnPath(paths.dirname(toolkitStub()))):match('/stubs/libcuda%.so'), nil)
end)

t.test("so may a stub with the driver's own name", function()
   local copy = t.writeFile(t.temporary('libcuda.so.1'), t.readFile(toolkitStub()))
   t.equal(works(firstOnPath(paths.dirname(copy))):find(copy, 1, true), nil)
end)

t.test('with only the stub, the error says that it is one', function()
   t.contains(run('CUTORCH_DRIVER=' .. t.quote(toolkitStub()), "require 'cutorch'"), "is the toolkit's stub")
end)

-- The folder of python3's packages that has wheels of NVRTC and cuBLAS for one CUDA that the driver runs.
local function sitePackages()
   local newest = tonumber(doctor.driver().version:match('%d+'))
   local list = t.shell([[python3 -c 'import os, sys; print(*map(os.path.realpath, sys.path), sep="\n")']])
   for folder in list:gmatch('[^\n]+') do
      local files = t.shell(('ls %s/nvidia/*/lib'):format(t.quote(folder)))
      for major in files:gmatch('libcublas%.so%.(%d+)') do
         if tonumber(major) <= newest and files:find('libnvrtc.so.' .. major, 1, true) then return folder end
      end
   end
   t.skip("python3 has no wheels of NVIDIA's NVRTC and cuBLAS")
end

for _, variable in ipairs{'VIRTUAL_ENV', 'CONDA_PREFIX', 'CUTORCH_CUDA'} do
   t.test('wheels are enough, under ' .. variable, function()
      local packages, python = sitePackages(), t.temporary('lib/python3')
      paths.mkdir(python)
      t.equal(t.shell(('ln -s %s %s'):format(t.quote(packages), t.quote(python .. '/site-packages'))), '')
      local unset = ('CUDA_HOME CUDA_PATH VIRTUAL_ENV CONDA_PREFIX CUTORCH_CUDA CUTORCH_NVRTC CUTORCH_CUBLAS')
         :gsub('%S+', '-u %0')
      local loaded = works(('%s %s=%s LD_LIBRARY_PATH=%s CUTORCH_CACHE=%s'):format(unset, variable,
         t.quote(t.temporary('')), t.quote(paths.dirname(doctor.driver().path)), t.quote(t.temporary('kernels'))))
      for _, name in ipairs{'libnvrtc%.', 'libnvrtc%-builtins%.', 'libcublas%.', 'libcublasLt%.'} do
         t.contains(loaded:match('[^\n]*/' .. name .. 'so') or name .. ' is not loaded', packages .. '/nvidia/')
      end
   end)
end

for _, cards in ipairs{'', '-1', '99'} do
   t.test(("CUDA_VISIBLE_DEVICES='%s' is named within two seconds, and nn still works"):format(cards), function()
      local output = run('CUDA_VISIBLE_DEVICES=' .. cards, [[
         local timer = torch.Timer()
         print(pcall(require, 'cutorch'))
         print('in time:', timer:time().real < 2, require('nn').Tanh():forward(torch.zeros(1))[1])]])
      t.contains(output, ("CUDA_VISIBLE_DEVICES='%s'"):format(cards))
      t.contains(output, 'CUTORCH_DEVICE=cpu')
      t.contains(output, 'in time:\ttrue\t0')
   end)
end

t.test('the doctor tries the card', function()
   t.contains(t.shell(t.interpreter() .. ' --doctor'), 'a kernel, a product and a convolution ran')
end)
