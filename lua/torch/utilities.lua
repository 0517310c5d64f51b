--- The functions of `torch` that concern the process and its Lua states: packages, environments, terminals, the
-- collector and the self-test.
local compat = require 'torch.compat'
local native = require('torch7rs.torch').functions
local system = require 'torch7rs.system'

--- The folder of a package; without a name, the folder that holds the package `torch`.
function torch.packageLuaPath(name)
   if not name then return torch.packageLuaPath('torch'):match('^(.*)/') end
   for template in package.path:gmatch('[^;]+') do
      local path = template:gsub('%?', function() return (name:gsub('%.', '/')) end)
      if system.kind(path) == 'file' then return path:match('^(.*)/') or '.' end
   end
end

--- Runs a file of a package.
function torch.include(name, file)
   dofile((torch.packageLuaPath(name) or error(("include: package '%s' not found"):format(name), 2)) .. '/' .. file)
end

local function checkHasEnvironment(value)
   if type(value) ~= 'function' and type(value) ~= 'userdata' then
      error('expected a function or a userdata, got a ' .. type(value), 3)
   end
end

function torch.getenv(value)
   checkHasEnvironment(value)
   return compat.getenv(value)
end

function torch.setenv(value, environment)
   checkHasEnvironment(value)
   compat.setenv(value, environment)
end

local DESCRIPTORS = {[io.stdin] = 0, [io.stdout] = 1, [io.stderr] = 2}

--- Whether a file is a standard stream that is attached to a terminal.
function torch.isatty(file)
   if not io.type(file) then error('isatty: expected a file, got a ' .. torch.type(file), 2) end
   return DESCRIPTORS[file] ~= nil and system.isatty(DESCRIPTORS[file])
end

--- Whether this Lua state collects its garbage as the memory behind tensors grows. It does at first.
function torch.setheaptracking(wanted)
   native.setheaptracking(wanted)
   torch._heaptracking = wanted
end
torch._heaptracking = true

--- Torch7 needed this after a Lua state had moved to another thread. Here the state carries its settings with it.
function torch.updatethreadlocals() end
torch.updateerrorhandlers = torch.updatethreadlocals

--- Runs the project's test suites, or those tests whose names hold the text `only`. The CPU stands in for the GPU.
function torch.test(only) require('torch.selftest')({'suites/*'}, 'cpu:2', only) end
