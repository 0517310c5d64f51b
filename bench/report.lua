--- The results of the GPU benchmark, as lines of progress, Markdown tables and an SVG chart.
-- A row's `ours` and `theirs` hold the milliseconds, the peak bytes of the process, and those of the timed steps.
local report = {}

-- The most that the norm of an error may be, relative to that of PyTorch's result in plain float: for an output, and
-- for what training derives from it. There, a rounding that flips an activation's sign changes a whole term.
local TOLERANCES = {fp32 = {1e-4, 0.05}, tf32 = {1e-2, 0.3}, fp16 = {1e-2, 0.3}, bf16 = {3e-2, 0.3}}

local TIME, PEAK, STEADY_PEAK = 1, 2, 3

--- What went wrong with a row, if anything did. `plan` says whether it was to `check` results and time `peers`.
function report.fault(row, plan)
   if not row.ours then return 'FAILED' end
   if plan.check and not row.errors then return 'NOT CHECKED' end
   for i, err in ipairs(row.errors or {}) do
      if err > TOLERANCES[row.precision][math.min(i, 2)] then return 'WRONG RESULT' end
   end
   if plan.peers and not row.theirs then return 'PEER FAILED' end
end

local function amount(figures, which)
   if not figures then return '' end
   if which ~= TIME then return ('%.0f MiB'):format(figures[which] / 2 ^ 20) end
   local value = figures[TIME]
   return ('%.' .. (value >= 100 and 0 or value >= 10 and 1 or value >= 0.01 and 3 or 4) .. 'f ms'):format(value)
end

local function ratio(row, theirs, which)
   return not row.fault and theirs and theirs[which] > 0 and row.ours[which] / theirs[which] or nil
end

local function multiple(value) return value and ('%.2f'):format(value) or '' end

local function errors(row)
   local words = {}
   for i, err in ipairs(row.errors or {}) do words[i] = ('%.0e'):format(err) end
   return table.concat(words, ' ')
end

--- All the figures of one row.
function report.line(row)
   local parts, timeRatio = {}, ratio(row, row.theirs, TIME)
   local function side(name, figures)
      return figures and ('%s %s, peak %s, steady %s'):format(
         name, amount(figures, TIME), amount(figures, PEAK), amount(figures, STEADY_PEAK))
   end
   parts[#parts + 1] = side('here', row.ours)
   parts[#parts + 1] = side('PyTorch', row.theirs)
   parts[#parts + 1] = timeRatio and 'ratio ' .. multiple(timeRatio)
   parts[#parts + 1] = row.errors and 'errors ' .. errors(row)
   parts[#parts + 1] = row.fault
   return row.label .. ': ' .. table.concat(parts, '; ')
end

local function markdown(grid)
   table.insert(grid, 2, {})
   for column = 1, #grid[1] do
      local width = 3
      for _, cells in ipairs(grid) do width = math.max(width, #(cells[column] or '')) end
      grid[2][column] = ('-'):rep(width)
      for _, cells in ipairs(grid) do cells[column] = cells[column] .. (' '):rep(width - #cells[column]) end
   end
   for i, cells in ipairs(grid) do grid[i] = ('| %s |\n'):format(table.concat(cells, ' | ')) end
   return table.concat(grid)
end

local function times(rows)
   local grid = {{'Workload', 'Precision', 'Here', 'PyTorch', 'Mode', 'Ratio', 'Here / floor', 'Errors'}}
   for _, row in ipairs(rows) do
      grid[#grid + 1] = {
         row.title, row.precision, amount(row.ours, TIME), amount(row.theirs, TIME), row.mode,
         row.fault or multiple(ratio(row, row.theirs, TIME)),
         multiple(row.ours and row.floor and row.ours[TIME] / row.floor), errors(row),
      }
   end
   return markdown(grid)
end

-- PyTorch's allocator does not see what a replayed graph uses, so its side is the workload's first uncompiled mode.
local function peaks(rows)
   local grid = {{'Workload', 'Precision', 'Peak here', 'PyTorch', 'Ratio', 'Steady peak here', 'PyTorch', 'Ratio'}}
   local uncompiled, seen = {}, {}
   for _, row in ipairs(rows) do
      if row.mode == 'default' or row.mode == 'eager' then uncompiled[row.name] = uncompiled[row.name] or row.theirs end
   end
   for _, row in ipairs(rows) do
      if row.isNetwork and row.ours and row.ours[PEAK] > 0 and not seen[row.name .. row.precision] then
         local cells, theirs = {row.title, row.precision}, uncompiled[row.name]
         for which = PEAK, STEADY_PEAK do
            cells[#cells + 1] = amount(row.ours, which)
            cells[#cells + 1] = amount(theirs, which)
            cells[#cells + 1] = multiple(ratio(row, theirs, which))
         end
         grid[#grid + 1], seen[row.name .. row.precision] = cells, true
      end
   end
   return #grid > 1 and '\n' .. markdown(grid) or ''
end

function report.table(rows) return times(rows) .. peaks(rows) end

local WIDTH, LEFT, SPAN, TOP, PITCH, LONGEST = 960, 500, 400, 48, 22, 3

--- A bar for each ratio of times, with a rule at PyTorch's 1.
function report.chart(rows)
   local bars, most = {}, 1
   for _, row in ipairs(rows) do
      local value = ratio(row, row.theirs, TIME)
      if value then bars[#bars + 1], most = {row = row, ratio = value}, math.min(math.max(most, value), LONGEST) end
   end
   local parts, bottom = {}, TOP + #bars * PITCH
   local function draw(format, ...) parts[#parts + 1] = format:format(...) .. '\n' end
   local function text(...) draw('<text x="%.1f" y="%d" text-anchor="%s">%s</text>', ...) end
   local function at(value) return LEFT + SPAN * math.min(value / most, 1) end

   draw('<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">',
        WIDTH, bottom + 10)
   draw('<rect width="100%%" height="100%%" fill="white"/>')
   text(WIDTH / 2, 18, 'middle', ("Time over PyTorch's. Shorter is better, and bars stop at %d."):format(LONGEST))
   text(at(1), TOP - 8, 'middle', 'PyTorch')
   draw('<path d="M%.1f %dV%d" stroke="#999"/>', at(1), TOP - 4, bottom)
   for i, bar in ipairs(bars) do
      local y, row = TOP + (i - 1) * PITCH, bar.row
      text(LEFT - 8, y + 14, 'end', ('%s, %s (%s)'):format(row.title:gsub('`', ''), row.precision, row.mode))
      draw('<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>',
           LEFT, y + 3, at(bar.ratio) - LEFT, bar.ratio <= 1 and '#0072b2' or '#d55e00')
      text(WIDTH - 16, y + 14, 'end', multiple(bar.ratio))
   end
   draw('</svg>')
   return table.concat(parts)
end

return report
