--- Times each workload here and in PyTorch, checks that the two agree, and prints the ratios.
local USAGE = [[
usage: th bench/run.lua [--ours] [--check] [--table FILE.md] [--chart FILE.svg] [PATTERN...]
Runs the rows whose "NAME PRECISION MODE" matches one of the Lua patterns, or all.
--ours leaves out PyTorch; with --check, PyTorch checks our results but is not timed.
PYTHON names an interpreter that has PyTorch (default python3).
With CUTORCH_DEVICE=cpu it rehearses: both sides run on the CPU, at small sizes.
]]
local here = arg[0]:match('^(.*)/') or '.'
package.path = ('%s/?.lua;%s'):format(here, package.path)

require 'cutorch'
local report = require 'report'
local schedule = require 'schedule'

local all = {}
for _, workload in ipairs(require 'workloads') do
   for _, row in ipairs(workload) do
      local label = ('%s %s %s'):format(workload.name, row[1], row[2])
      row = {precision = row[1], mode = row[2], floor = row.floor, label = label}
      all[#all + 1] = setmetatable(row, {__index = workload})
   end
end

local function refuse(problem)
   local labels = {}
   for i, row in ipairs(all) do labels[i] = row.label end
   io.stderr:write('bench: ', problem, '\n', USAGE, 'The rows are: ', table.concat(labels, ', '), '\n')
   os.exit(2)
end

local options, patterns, words = {}, {}, {unpack(arg)}
while words[1] do
   local word = table.remove(words, 1)
   if word == '--table' or word == '--chart' then
      options[word:sub(3)] = table.remove(words, 1) or refuse(word .. ' needs a file')
   elseif word == '--ours' or word == '--check' then
      options[word:sub(3)] = true
   else
      patterns[#patterns + 1] = word:find('^%-') and refuse('unknown option ' .. word) or word
   end
end

local rows = {}
for _, row in ipairs(all) do
   local chosen = #patterns == 0
   for _, pattern in ipairs(patterns) do chosen = chosen or row.label:find(pattern) end
   if chosen then rows[#rows + 1] = row end
end
if #rows == 0 then refuse('no row matches ' .. table.concat(patterns, ' ')) end

local timer, isSound = torch.Timer(), true
local plan = {peers = not options.ours, check = options.check or not options.ours}

function plan.progress(text) io.stderr:write(('[%3.0f s] %s\n'):format(timer:time().real, text)) end

function plan.finished(row)
   row.fault = report.fault(row, plan)
   isSound = isSound and not row.fault
   plan.progress(report.line(row))
end

local version = schedule(rows, plan)
print(('On %s%s\n'):format(cutorch.getDeviceProperties().name, version and ', against ' .. version or ''))
io.write(report.table(rows))
for _, form in ipairs{'table', 'chart'} do
   local file = options[form] and assert(io.open(options[form], 'w'))
   if file then assert(file:write(report[form](rows)) and file:close()) end
end
os.exit(isSound and 0 or 1)
