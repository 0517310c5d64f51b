--- Times `partial` on the file that bench/hdf5.py makes, with the slices that it reads.
-- usage: th bench/hdf5.lua FILE
local hdf5 = require 'hdf5'
local threads = require 'threads'

local CASES = {{'contiguous', 4, 500}, {'gzip', 4, 100}, {'labels', 5, 20000}} -- a dataset, rows in a slice, slices
local STRIDE = 7919

local function read(dataset, rows, firstSlice, slices, step)
   local ranges = dataset:dataspaceSize()
   local total = ranges[1]
   for dim, size in ipairs(ranges) do ranges[dim] = {1, size} end
   for i = firstSlice, slices - 1, step do
      local first = i * STRIDE % (total - rows)
      ranges[1] = {first + 1, first + rows}
      dataset:partial(unpack(ranges))
   end
end

local file = hdf5.open(arg[1], 'r')
for _, case in ipairs(CASES) do
   local name, rows, slices = unpack(case)
   for count = 1, 2 do
      local pool, best = threads(count, function() require 'hdf5' end), math.huge
      for _ = 1, 5 do
         local timer = torch.Timer()
         for first = 0, count - 1 do pool:addjob(read, nil, file:read(name), rows, first, slices, count) end
         pool:synchronize()
         best = math.min(best, timer:time().real)
      end
      pool:terminate()
      print(('%s, %d threads: %.1f us'):format(name, count, best / slices * 1e6))
   end
end
