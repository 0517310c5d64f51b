--- Ops on strided, expanded, overlapping and large operands give what a naive loop gives.
-- Elements are small whole numbers, so that every type and every order of summation gives the same result exactly.
local t = ...
local naive = require 'lib.naive'
local between, list, number = naive.between, naive.list, naive.number

local CLASSES = {'ShortTensor', 'IntTensor', 'LongTensor', 'FloatTensor', 'DoubleTensor'}
local SMALL_ROUNDS = 60
-- Each is large enough to be split between threads, and none is a multiple of a block.
local LARGE = {{140009}, {389, 367}, {5, 53, 541}}

local function same(got, want)
   t.equal(#got, #want)
   for i = 1, #want do
      if got[i] ~= want[i] then error(('element %d of %d is %s, not %s'):format(i, #want, got[i], want[i]), 2) end
   end
end

local function replaced(sizes, dim, size)
   local copy = {unpack(sizes)}
   copy[dim] = size
   return copy
end

-- Runs `check(sizes, make, dim)` on many small shapes, then on large ones with three threads.
local function property(name, check)
   local function round(sizes, class)
      local function make(shape, isOutput) return naive.tensor(class, shape, -9, 9, not isOutput) end
      local finished, problem = pcall(check, sizes, make, between(1, #sizes))
      if not finished then error(('%s of %s: %s'):format(class, table.concat(sizes, 'x'), problem), 0) end
   end
   t.test(name, function()
      for _ = 1, SMALL_ROUNDS do
         local sizes = {}
         for dim = 1, between(1, 4) do sizes[dim] = between(1, 5) end
         sizes[between(1, #sizes)] = between(1, 70)
         round(sizes, CLASSES[between(1, #CLASSES)])
      end
      local threads = torch.getnumthreads()
      torch.setnumthreads(3)
      for _, sizes in ipairs(LARGE) do round(sizes, CLASSES[between(2, #CLASSES)]) end
      torch.setnumthreads(threads)
   end)
end

-- `op` gives `out` the elements of `want`, and changes nothing else in its storage.
local function writes(out, want, op)
   local stored = out:storage():totable()
   for i, offset in ipairs(naive.offsets(out)) do stored[offset] = want[i] end
   op()
   same(out:storage():totable(), stored)
end

-- A result tensor: one of its own, or a view that overlaps `x`.
local function resultFor(x, sizes, make)
   local room = x:storage():size() - naive.count(sizes)
   if room < 0 or between(1, 3) > 1 then return make(sizes, true) end
   return x.new(x:storage(), between(1, room + 1), torch.LongStorage(sizes))
end

local POINTWISE = {
   {'copy', function(r, x) r:copy(x) end, function(x) return x end},
   {'copy between types', function(r, x) r:copy(x:char()) end, function(x) return x end},
   {'fill', function(r) r:fill(3) end, function() return 3 end},
   {'add', function(r, x, y) r:add(x, 2, y) end, function(x, y) return x + 2 * y end},
   {'add in place', function(r, x) r:add(x) end, function(x, _, r) return r + x end},
   {'addcmul', function(r, x, y) r:addcmul(x, y) end, function(x, y, r) return r + x * y end},
   {'cmax', torch.cmax, function(x, y) return math.max(x, y) end},
   {'remainder', function(r, x) r:remainder(x, 4) end, function(x) return x % 4 end},
   {'lt', torch.lt, function(x, y) return x < y and 1 or 0 end},
   {'maskedFill', function(r, x) r:maskedFill(x:gt(0), 1) end, function(x, _, r) return x > 0 and 1 or r end},
   {'map2', function(r, x, y) r:map2(x:clone(), y, function(_, a, b) return a - b end) end,
    function(x, y) return x - y end},
}
for _, row in ipairs(POINTWISE) do
   property(row[1], function(sizes, make, dim)
      local swapped = replaced(replaced(sizes, 1, sizes[dim]), dim, sizes[1])
      local x, y = make(sizes), make(swapped)
      local r = resultFor(x, sizes, make)
      local xs, ys, want = list(x), list(y), list(r)
      for i = 1, #want do want[i] = row[3](xs[i], ys[i], want[i]) end
      writes(r, want, function() row[2](r, x, y) end)
   end)
end

-- Each takes a line, as {value, position} pairs, and gives the pairs of the result's line.
local function sorted(line, descending)
   table.sort(line, function(a, b)
      if a[1] == b[1] then return a[2] < b[2] end
      return (a[1] > b[1]) == descending
   end)
   return line
end

local function runningSums(line)
   for i = 2, #line do line[i][1] = line[i - 1][1] + line[i][1] end
   return line
end

local function mostFrequent(line)
   local counts, best = {}, nil
   for _, pair in ipairs(sorted(line, false)) do
      counts[pair[1]] = (counts[pair[1]] or 0) + 1
      if not best or counts[pair[1]] > counts[best[1]] or pair[1] == best[1] then best = pair end
   end
   return {best}
end

local ALONG_LINES = {
   {'sum', function(r, _, x, dim) r:sum(x, dim) end, function(line) return {runningSums(line)[#line]} end},
   {'cumsum', function(r, _, x, dim) r:cumsum(x, dim) end, runningSums},
   {'min', torch.min, function(line) return {sorted(line, false)[1]} end, hasPositions = true},
   {'max', torch.max, function(line) return {sorted(line, true)[1]} end, hasPositions = true},
   {'sort', torch.sort, function(line) return sorted(line, false) end, hasPositions = true},
   {'median', torch.median, function(line) return {sorted(line, false)[math.ceil(#line / 2)]} end, hasPositions = true},
   {'mode', torch.mode, mostFrequent, hasPositions = true},
   {'topk', function(r, positions, x, dim) torch.topk(r, positions, x, math.min(3, x:size(dim)), dim, true, true) end,
    function(line) return {unpack(sorted(line, true), 1, math.min(3, #line))} end, hasPositions = true},
}
for _, row in ipairs(ALONG_LINES) do
   property(row[1], function(sizes, make, dim)
      local x, values, positions, resultSizes = make(sizes), {}, {}, nil
      local xs = list(x)
      naive.positions(replaced(sizes, dim, 1), function(at)
         local line = {}
         for i = 1, sizes[dim] do line[i] = {xs[number(sizes, at, dim, i)], i} end
         line = row[3](line)
         resultSizes = resultSizes or replaced(sizes, dim, #line)
         for i, pair in ipairs(line) do
            local place = number(resultSizes, at, dim, i)
            values[place], positions[place] = pair[1], pair[2]
         end
      end)
      local r, ri = resultFor(x, resultSizes, make), naive.tensor('LongTensor', resultSizes, 0, 0)
      writes(r, values, function() row[2](r, ri, x, dim) end)
      if row.hasPositions then same(list(ri), positions) end
   end)
end

t.test('an op on more than 2^20 floats, whose blocks are taken out of order, reaches each once', function()
   local threads = torch.getnumthreads()
   torch.setnumthreads(1)
   local x = torch.range(torch.FloatTensor(), 1, 2 ^ 20 + 61)
   x:add(1)
   torch.setnumthreads(threads)
   t.equal(x:equal(torch.range(torch.FloatTensor(), 2, 2 ^ 20 + 62)), true)
end)

property('x[i][j]', function(sizes, make)
   local x, r, got = make(sizes), make(sizes, true), {}
   writes(r, list(x), function()
      naive.positions(sizes, function(at, i)
         local from, to = x, r
         for dim = 1, #sizes - 1 do from, to = from[at[dim]], to[at[dim]] end
         got[i] = from[at[#sizes]]
         to[at[#sizes]] = got[i]
      end)
   end)
   same(got, list(x))
end)

property('totals', function(sizes, make)
   local x, y = make(sizes), make(sizes)
   local ys, sum, dot, least = list(y), 0, 0, math.huge
   for i, value in ipairs(list(x)) do sum, dot, least = sum + value, dot + value * ys[i], math.min(least, value) end
   same({x:sum(), x:dot(y), x:min()}, {sum, dot, least})
end)

property('maskedSelect and nonzero', function(sizes, make)
   local x, values, coordinates = make(sizes), {}, {}
   local xs = list(x)
   naive.positions(sizes, function(at, i)
      if xs[i] ~= 0 then
         values[#values + 1] = xs[i]
         for _, coordinate in ipairs(at) do coordinates[#coordinates + 1] = coordinate end
      end
   end)
   same(list(x[x:ne(0)]), values)
   same(list(x:nonzero()), coordinates)
end)

-- Ops that take a position for each element, or one for each slice, and read there or else join what they store.
local function replace(_, new) return new end
local INDEXED = {
   {'gather'}, {'index', bySlice = true}, {'scatter', join = replace}, {'indexCopy', bySlice = true, join = replace},
   {'indexAdd', bySlice = true, join = function(old, new) return old + new end},
}
for _, row in ipairs(INDEXED) do
   property(row[1], function(sizes, make, dim)
      local listed = replaced(sizes, dim, between(sizes[dim], sizes[dim] + 2))
      local positions = naive.tensor('LongTensor', row.bySlice and {listed[dim]} or listed, 1, sizes[dim], true)
      local x, named = make(row.join and listed or sizes), list(positions)
      local r = resultFor(x, row.join and sizes or listed, make)
      local xs, want = list(x), list(r)
      naive.positions(listed, function(at, i)
         local place = number(sizes, at, dim, named[row.bySlice and at[dim] or i])
         if row.join then want[place] = row.join(want[place], xs[i]) else want[i] = xs[place] end
      end)
      writes(r, want, function()
         if row.join then r[row[1]](r, dim, positions, x) else r[row[1]](r, x, dim, positions) end
      end)
   end)
end

property('baddbmm and addbmm', function(sizes, make)
   local batch, m, n, k = sizes[3] and sizes[1] or 1, sizes[#sizes - 1] or 1, sizes[#sizes], between(1, 19)
   local a, b = make{batch, m, k}, make{batch, k, n}
   local r = resultFor(a, {batch, m, n}, make)
   local as, bs, want, total = list(a), list(b), list(r), {}
   naive.positions({batch, m, n}, function(at, i)
      local product, place = 0, (i - 1) % (m * n) + 1
      for j = 1, k do
         product = product + as[number({batch, m, k}, at, 3, j)] * bs[number({batch, k, n}, at, 2, j)]
      end
      want[i], total[place] = 2 * want[i] - product, (total[place] or 0) + product
   end)
   same(list(make({m, n}, true):addbmm(0, 1, a, b)), total)
   writes(r, want, function() r:baddbmm(2, -1, a, b) end)
end)

t.test('products of rows that fill whole vectors, in every layout', function()
   for _ = 1, 200 do
      local class = between(1, 2) == 1 and 'FloatTensor' or 'DoubleTensor'
      local m, n, k, beta = between(1, 21), 4 * between(1, 32), between(1, 9), between(0, 2)
      local function block(rows, columns)
         return naive.tensor(class, {rows, columns + 3}, -9, 9):contiguous():narrow(2, between(1, 4), columns)
      end
      local a, b, r = naive.tensor(class, {m, k}, -9, 9, true), block(k, n), block(m, n)
      local want = r:long():addmm(beta, -3, a:long(), b:long())
      if beta == 0 then r:fill(0 / 0) end
      if between(1, 2) == 1 then a, b, r, want = b:t(), a:t(), r:t(), want:t() end
      writes(r, list(want), function() r:addmm(beta, -3, a, b) end)
   end
end)

property('full convolution', function(sizes, make)
   local image, window = {sizes[#sizes - 1] or 1, sizes[#sizes]}, {between(1, 3), between(1, 3)}
   local result = {image[1] + window[1] - 1, image[2] + window[2] - 1}
   local x, kernel, want = make(image), make(window), {}
   local xs, weights = list(x), list(kernel)
   naive.positions(window, function(shift, j)
      naive.positions(image, function(at, i)
         local place = (at[1] + shift[1] - 2) * result[2] + at[2] + shift[2] - 1
         want[place] = (want[place] or 0) + xs[i] * weights[j]
      end)
   end)
   local r = resultFor(x, result, make)
   writes(r, want, function() torch.conv2(r, x, kernel, 'F') end)
end)

t.test('two blocks of one matrix, whether or not they meet', function()
   for _ = 1, 500 do
      local whole, rows, columns = naive.tensor('DoubleTensor', {6, 9}, -9, 9), between(1, 5), between(1, 5)
      local function block() return whole:narrow(1, between(1, 7 - rows), rows):narrow(2, between(1, 5), columns) end
      local r, x = block(), block():transpose(1, between(1, 2))
      local xs, want = list(x), list(r)
      for i = 1, #want do want[i] = want[i] + xs[i] end
      writes(r, want, function() r:add(x) end)
   end
end)

t.test('adding to an expanded tensor accumulates', function()
   local total = torch.zeros(1, 3)
   total:expand(70000, 3):add(torch.Tensor{{1, 2, 3}}:expand(70000, 3))
   t.close(total, {{70000, 140000, 210000}})
end)

t.test('sums do not depend on the number of threads', function()
   local x, threads, sums = torch.randn(700, 900):float(), torch.getnumthreads(), {}
   for count = 1, 3 do
      torch.setnumthreads(count)
      sums[count] = {x:sum(), x:t():sum(), x:norm(), x:dot(x), x:sum(1):sum(), x:sum(2):sum()}
   end
   torch.setnumthreads(threads)
   same(sums[2], sums[1])
   same(sums[3], sums[1])
end)

t.test('the variance of floats is right where their mean is no float', function()
   local x = torch.FloatTensor{1e4, 1e4 + 2^-10}:repeatTensor(500)
   t.close(x:var() / x:double():var(), 1, 1e-12)
end)
