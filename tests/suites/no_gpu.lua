--- What `require 'cutorch'` does where it cannot have a GPU. The drivers are fakes that the tests compile.
local t = ...

local PROBE = [[
   for _, package in ipairs{'cutorch', 'cunn', 'cutorch', 'cunn'} do print(pcall(require, package)) end
   print('left behind:', cutorch, cunn, torch.CudaTensor)
   print('nn works:', require('nn').Tanh():forward(torch.zeros(1))[1])]]

local function refused(environment, ...)
   local output, status = t.shell(('CUTORCH_DEVICE= %s %s -e %s'):format(environment, t.interpreter(), t.quote(PROBE)))
   t.equal(status, 0)
   for _, part in ipairs{...} do t.equal(select(2, output:gsub(part:gsub('%p', '%%%0'), '')), 4) end
   t.contains(output, 'left behind:\tnil\tnil\tnil')
   t.contains(output, 'nn works:\t0')
end

-- A driver of this version, whose cuInit gives this status and which has no cards.
local function fakeDriver(version, status)
   local lines = {
      ('int cuDriverGetVersion(int *version) { *version = %d; return 0; }'):format(version),
      ('int cuInit(unsigned flags) { return %d; }'):format(status),
      'int cuGetErrorString(int status, const char **text) { *text = "the words of the driver"; return 0; }',
   }
   for name in t.readFile(t.root .. '/crates/thc/src/driver.rs'):gmatch('fn (cu[%w_]+)%(') do
      if not table.concat(lines):find(name .. '(', 1, true) then
         lines[#lines + 1] = ('int %s() { return 0; }'):format(name)
      end
   end
   local source, library = t.writeFile(t.temporary('driver.c'), table.concat(lines, '\n')), t.temporary('libcuda.so.1')
   t.equal(t.shell(('cc -shared -fPIC -o %s %s'):format(t.quote(library), t.quote(source))), '')
   return 'CUTORCH_DRIVER=' .. t.quote(library)
end

t.test('a missing driver is named, with the way to the stand-in', function()
   refused('CUTORCH_DRIVER=/absent.so', "cannot use NVIDIA's driver", '/absent.so', 'CUTORCH_DEVICE=cpu')
end)

for _, row in ipairs{
   {version = 13000, status = 34, says = "the toolkit's stub"},
   {version = 10020, status = 0, says = 'for CUDA 10.2, and 11.0 or later is needed'},
   {version = 12000, status = 100, says = 'the words of the driver'},
   {version = 12000, status = 0, says = 'the driver shows no GPU'},
} do
   t.test('the error says: ' .. row.says, function() refused(fakeDriver(row.version, row.status), row.says) end)
end

t.test('a misspelt setting is refused', function()
   refused('CUTORCH_DEVICE=cpu:0', "CUTORCH_DEVICE is 'cpu:0'")
   refused('CUTORCH_DEVICE=cpu CUTORCH_PRECISION=fast', "CUTORCH_PRECISION: unknown precision 'fast'")
end)

t.test('the stand-in says once that it is one', function()
   local command = 'CUTORCH_DEVICE=cpu:3 %s -l cutorch -l cunn -e "print(cutorch.getDeviceCount())"'
   t.equal(t.shell(command:format(t.interpreter())), 'cutorch: the CPU stands in for the GPU (CUTORCH_DEVICE is set)\n3\n')
end)
