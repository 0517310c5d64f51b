--- ONNX's checker and ONNX Runtime, in one Python process that serves a whole run of the tests.
local checks = require 'lib.checks'
local lists = require 'onnx.lists'
local nests = require 'onnx.nests'
local onnx = require 'onnx'

local runtime = {}

local requests, replies, isReady

local function start(t)
   local fifo = t.temporary('replies')
   assert(select(2, t.shell('mkfifo ' .. t.quote(fifo))) == 0)
   requests = io.popen(('exec python3 %s >%s 2>/dev/null'):format(t.quote(t.root .. '/tests/lib/run_onnx.py'),
      t.quote(fifo)), 'w')
   replies = assert(io.open(fifo))
   return replies:read() == 'ready'
end

--- Skips the test unless Python has the packages.
function runtime.need(t)
   if isReady == nil then isReady = start(t) end
   if not isReady then t.skip('python3 lacks onnx or onnxruntime') end
end

local function numbers(line)
   local list = {}
   for word in line:gmatch('%S+') do
      list[#list + 1] = ({nan = 0 / 0, inf = math.huge, ['-inf'] = -math.huge})[word] or tonumber(word)
   end
   return list
end

local function ask(t, path, inputs)
   runtime.need(t)
   requests:write(path, '\n', #inputs, '\n')
   for _, x in ipairs(inputs) do
      requests:write(table.concat(x:size():totable(), ' '), '\n')
      requests:write(table.concat(x:double():contiguous():view(-1):totable(), ' '), '\n')
   end
   requests:flush()
   local reply = replies:read()
   if reply ~= 'ok' then error(reply or 'ONNX Runtime has crashed', 0) end
end

--- Checks a file, and returns the list of its outputs for an input.
function runtime.run(t, path, input)
   ask(t, path, (nests.leaves(input)))
   return lists.make(tonumber((replies:read())), function()
      local sizes = torch.LongStorage(numbers(replies:read()))
      return torch.DoubleTensor(numbers(replies:read())):resize(sizes)
   end)
end

--- `Operator=name` for each node and `initializer=name` for each weight, with spaces between.
function runtime.listing(t, path)
   ask(t, path, {})
   return replies:read()
end

--- Each output of the file is the model's, within `tolerance` of the largest element or of 1. With `flat`, their
-- elements are.
function runtime.compare(t, path, model, input, tolerance, flat)
   local got = runtime.run(t, path, input)
   local want = nests.leaves(model:forward(nests.map(input, function(x) return x:clone() end)))
   checks.equal(#got, #want)
   for i, y in ipairs(want) do
      y = y:double()
      checks.close(flat and got[i]:viewAs(y) or got[i], y, (tolerance or 1e-5) * math.max(1, y:norm(math.huge)))
   end
end

function runtime.keepsBatch(summary) return table.concat(summary.notes):find('keeps a dimension') ~= nil end

--- Exports a model, and compares it on its input and on each of `...`. Returns the summary, and the path.
function runtime.check(t, model, input, ...)
   runtime.need(t)
   local path = t.temporary('model.onnx')
   local summary = onnx.export(model, input, path)
   model:evaluate()
   runtime.compare(t, path, model, input, nil, runtime.keepsBatch(summary))
   for _, other in ipairs{...} do runtime.compare(t, path, model, other) end
   return summary, path
end

--- The sizes of a summary's inputs, as `batch,3;batch`.
function runtime.inputSizes(summary)
   return table.concat(lists.map(summary.inputs, function(input) return table.concat(input.sizes, ',') end), ';')
end

return runtime
