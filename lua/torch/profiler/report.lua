--- Prints a profile on the standard error: its `seconds`, the most bytes held on the `host` and the `gpu`, and lists of
-- its `layers`, `ops` and `kernels`. An entry has a `name`, `calls`, the host's `forward` and `backward` seconds, the
-- `gpu`'s seconds, and `host` bytes.
local MOST_ROWS, MIB = 40, 2 ^ 20

local function hostSeconds(entry) return entry.forward + entry.backward end
local function secondsOf(entry) return hostSeconds(entry) + entry.gpu end

-- The slowest first, and those past the last row added up in it.
local function ranked(entries)
   local rows, total = {}, 0
   for i, entry in ipairs(entries) do rows[i], total = entry, total + secondsOf(entry) end
   table.sort(rows, function(a, b) return secondsOf(a) > secondsOf(b) end)
   if #rows > MOST_ROWS then rows[MOST_ROWS].name = ('%d others'):format(#rows - MOST_ROWS + 1) end
   while #rows > MOST_ROWS do
      local last, extra = rows[MOST_ROWS], table.remove(rows)
      for _, field in ipairs{'calls', 'forward', 'backward', 'gpu'} do last[field] = last[field] + extra[field] end
      last.host = math.max(last.host, extra.host)
   end
   return rows, total
end

local function ms(seconds) return ('%.3f'):format(1000 * seconds) end

local COLUMNS = {
   calls = function(row) return row.calls end,
   launches = function(row) return row.calls end,
   ['forward ms'] = function(row) return ms(row.forward) end,
   ['backward ms'] = function(row) return ms(row.backward) end,
   ms = function(row) return ms(hostSeconds(row)) end,
   ['ms per call'] = function(row) return ms(hostSeconds(row) / row.calls) end,
   ['GPU ms'] = function(row) return ms(row.gpu) end,
   ['ms each'] = function(row) return ms(row.gpu / row.calls) end,
   share = function(row, total) return ('%.1f%%'):format(100 * secondsOf(row) / math.max(total, 1e-9)) end,
   ['host MiB'] = function(row) return ('%.1f'):format(row.host / MIB) end,
}

local function write(entries, heading, width, columns)
   local rows, total = ranked(entries)
   if #rows == 0 then return end
   local function line(name, cell)
      io.stderr:write(name:sub(1, width), (' '):rep(width - #name))
      for _, column in ipairs(columns) do io.stderr:write((' %11s'):format(cell(column))) end
      io.stderr:write('\n')
   end
   io.stderr:write('\n')
   line(heading, tostring)
   for _, row in ipairs(rows) do line(row.name, function(column) return COLUMNS[column](row, total) end) end
end

return function(profile)
   io.stdout:flush()
   io.stderr:write(('\nProfile of %.3f s. Tensors held at most %.1f MiB on the host and %.1f MiB on GPUs.\n'):format(
      profile.seconds, profile.host / MIB, profile.gpu / MIB))
   write(profile.layers, 'Layer', 52, {'calls', 'forward ms', 'backward ms', 'share', 'host MiB', 'GPU ms'})
   write(profile.ops, 'Op', 52, {'calls', 'ms', 'ms per call', 'share', 'host MiB', 'GPU ms'})
   write(profile.kernels, 'Layer or op | kernel', 130, {'launches', 'GPU ms', 'ms each', 'share'})
end
