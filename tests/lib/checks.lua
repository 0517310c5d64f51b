--- What a test can assert, and its temporary files and child processes.
local checks = {}

local function fail(format, ...) error(format:format(...), 3) end

function checks.equal(got, want)
   if got ~= want then fail('expected %s, got %s', tostring(want), tostring(got)) end
end

function checks.contains(text, part)
   if not text:find(part, 1, true) then fail('expected "%s" in: %s', part, text) end
end

local function doubles(x)
   if torch.isTensor(x) then return x:double() end
   return torch.DoubleTensor(type(x) == 'number' and {x} or x)
end

local function shape(x) return table.concat(x:size():totable(), 'x') end

--- Tensors, numbers or nested lists have one shape, and no pair of elements is further apart than `tolerance`.
-- NaN is close to nothing.
function checks.close(got, want, tolerance)
   got, want = doubles(got), doubles(want)
   if shape(got) ~= shape(want) then fail('expected size %s, got %s', shape(want), shape(got)) end
   if want:dim() == 0 then return end
   local distance = (got - want):abs():max()
   if distance ~= distance or distance > (tolerance or 0) then
      fail('off by %g, where %g is allowed', distance, tolerance or 0)
   end
end

--- `body` raises a string that holds each of the remaining arguments.
function checks.raises(body, ...)
   local finished, problem = pcall(body)
   if finished then fail('expected an error') end
   if type(problem) ~= 'string' then fail('expected the error to be a string, got a %s', type(problem)) end
   for _, part in ipairs{...} do checks.contains(problem, part) end
end

function checks.withPrecision(mode, body)
   if mode == 'bf16' and not cutorch.isStandIn() and cutorch.getDeviceProperties(1).major < 8 then
      checks.skip('this card has no bf16')
   end
   cutorch.setPrecision(mode)
   local finished, problem = pcall(body)
   cutorch.setPrecision('fp32')
   assert(finished, problem)
end

function checks.quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

--- Runs a shell command; returns all that it printed, and its exit status.
function checks.shell(command)
   local pipe = assert(io.popen(('(%s) 2>&1; echo " $?"'):format(command)))
   local output, status = pipe:read('*a'):match('^(.*) (%d+)\n$')
   pipe:close()
   return output, tonumber(status)
end

--- The command that starts the interpreter that is running the tests.
function checks.interpreter()
   local first = 0
   while arg[first - 1] do first = first - 1 end
   return checks.quote(arg[first])
end

local folder

--- A path in a folder that is removed when the test ends.
function checks.temporary(name)
   folder = folder or checks.shell('mktemp -d'):gsub('\n', '')
   return folder .. '/' .. name
end

function checks.removeTemporaries()
   if folder then os.execute('rm -rf ' .. checks.quote(folder)) end
   folder = nil
end

function checks.readFile(path)
   local file = assert(io.open(path, 'rb'))
   local bytes = file:read('*a')
   file:close()
   return bytes
end

function checks.writeFile(path, bytes)
   local file = assert(io.open(path, 'wb'))
   assert(file:write(bytes))
   assert(file:close())
   return path
end

return checks
