--- The GPU benchmark, rehearsed on the stand-in. A shell script plays PyTorch.
local t = ...
local BENCH = t.root .. '/bench/'
if not require('paths').dirp(BENCH) then t.skip('the benchmark is not installed') end
local report = dofile(BENCH .. 'report.lua')

local function bench(arguments, peer)
   local python = t.writeFile(t.temporary('python'), '#!/bin/sh\n' .. (peer or ''))
   return t.shell(('chmod +x %s; CUTORCH_DEVICE=cpu PYTHON=%s %s %s %s'):format(
      t.quote(python), t.quote(python), t.interpreter(), t.quote(BENCH .. 'run.lua'), arguments))
end

t.test('patterns choose the rows, which can run with no peer', function()
   local output, status = bench("--ours 'pix2pix fp32' 'mlp tf32' 'lstm fp32' 'style fp32' start")
   assert(status == 0, output)
   t.equal(select(2, output:gsub(' ms +|', '')), 5)
   t.contains(bench('nothing'), 'no row matches nothing')
end)

t.test('a row that fails or disagrees has no ratio, and the others are reported', function()
   local tableFile, chartFile = t.temporary('table.md'), t.temporary('chart.svg')
   local output, status = bench(('--table %s --chart %s ^sum ^copy'):format(t.quote(tableFile), t.quote(chartFile)), [[
      case "$2 $4" in
         */copy\ check | */sum\ time) exit 1 ;;
         */sum_columns\ check) echo 0.5 > "$2.fp32.errors" ;;
         *check) echo 1e-7 > "$2.fp32.errors" ;;
         *time) touch "$2.fp32.eager.ready"; cat; echo 1000 0 0 > "$2.fp32.eager" ;;
      esac
   ]])
   t.equal(status, 1)
   t.contains(output, t.readFile(tableFile))
   t.contains(output, 'sum_rows fp32 eager: here ')
   local order = 'copy[^\n]*NOT CHECKED.*PEER FAILED.*column[^\n]*WRONG RESULT.*row[^\n]*eager | 0%.%d%d '
   assert(t.readFile(tableFile):find(order), output)
   t.equal(select(2, t.readFile(chartFile):gsub('height="14"', '')), 1)
end)

t.test("memory is compared with uncompiled PyTorch's, and time also with its floor", function()
   local function row(precision, mode, theirs)
      return {name = 'net', title = 'A net', isNetwork = true, precision = precision, mode = mode, floor = 2,
              ours = {6, 500 * 2 ^ 20, 300 * 2 ^ 20}, theirs = theirs, errors = {1e-6, 1e-2}}
   end
   local rows = {row('fp32', 'default', {8, 400 * 2 ^ 20, 200 * 2 ^ 20}), row('tf32', 'best', {3, 1, 1})}
   local text = report.table(rows):gsub(' +', ' ')
   t.contains(text, '| A net | fp32 | 6.000 ms | 8.000 ms | default | 0.75 | 3.00 | 1e-06 1e-02 |')
   t.contains(text, '| A net | tf32 | 6.000 ms | 3.000 ms | best | 2.00 |')
   t.contains(text, '| A net | tf32 | 500 MiB | 400 MiB | 1.25 | 300 MiB | 200 MiB | 1.50 |')
end)
