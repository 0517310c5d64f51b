--- Rules for the layers of nn that cannot be traced as they are. All others are.
local lists = require 'onnx.lists'
local ops = require 'onnx.ops'
local layers = require('onnx.rules').layers

local op = ops.op

-- These read values into Lua, for their reports alone; or spread a batch over GPUs.

local function passInput(_, input) return input end
local function runFirst(layer, input) return layer.modules[1]:updateOutput(input) end

layers['nn.L1Penalty'], layers['nn.PrintSize'] = passInput, passInput
layers['nn.NaN'], layers['nn.Profile'], layers['nn.DataParallelTable'] = runFirst, runFirst, runFirst

layers['nn.Kmeans'] = function(layer, input)
   local samples = input:contiguous():view(-1, 1, layer.dim)
   local shape = torch.LongStorage{samples:size(1), layer.k, layer.dim}
   local offsets = samples:expand(shape) - layer.weight:contiguous():view(1, layer.k, layer.dim):expand(shape)
   return select(2, offsets:pow(2):sum(3):min(2)):view(-1):typeAs(input)
end

-- With `maxNorm` it would change its weight.
layers['nn.LookupTable'] = function(layer, input)
   if not layer.maxNorm then return nil end
   local rows = layer.weight:index(1, input:long():contiguous():view(-1)):renorm(layer.normType or 2, 1, layer.maxNorm)
   return rows:view(unpack(lists.join(input:size():totable(), {-1})))
end

-- The count that it keeps depends on the length in a way that no trace shows.
layers['nn.TemporalDynamicKMaxPooling'] = function(layer, input)
   local time = input:dim() - 1
   local share = op('Ceil', {op('Mul', {ops.cast(ops.size(input, time), 'double'), layer.factor})})
   local count = op('Max', {ops.cast(share, 'int64'), layer.minK})
   local _, positions = op('TopK', {input, count}, {axis = time - 1}, 2)
   return op('GatherElements', {input, (op('TopK', {positions, count}, {axis = time - 1, largest = 0}, 2))},
      {axis = time - 1})
end

-- These two cache the share of the kernel that lies inside a picture of one size. Here the graph computes it.

local function coverage(layer, input)
   return layer.meanestimator:updateOutput(torch.gt(input, math.huge):typeAs(input):add(1)):clone()
end

layers['nn.SpatialSubtractiveNormalization'] = function(layer, input)
   local share = coverage(layer, input)
   return torch.addcdiv(input, -1, layer.meanestimator:updateOutput(input), share)
end

layers['nn.SpatialDivisiveNormalization'] = function(layer, input)
   local deviations = torch.cdiv(layer.stdestimator:updateOutput(input), coverage(layer, input))
   return torch.cdiv(input, layer.thresholder:updateOutput(deviations))
end

-- Sparse layers

-- The rows of `weight` at `keys`, each times its value.
local function weightedRows(weight, keys, values)
   local rows = weight:index(1, keys:long():clone():view(-1))
   return rows:cmul(values:clone():view(-1, 1):expandAs(rows))
end

local function biased(layer, sums)
   return layer.bias and sums:add(layer.bias:view(1, -1):expandAs(sums)) or sums
end

-- The legacy form pads with pairs of zeros.
layers['nn.SparseLinear'] = function(layer, input)
   local function sums(samples)
      local rank = samples:dim()
      assert(samples:size(rank) == 2, 'expected pairs of an index and a value')
      local rows = weightedRows(layer.weight:t(), torch.cmax(samples:select(rank, 1), 1), samples:select(rank, 2))
      return rows:view(-1, samples:size(rank - 1), rows:size(2)):sum(2):select(2, 1)
   end
   if type(input) == 'table' then return biased(layer, torch.cat(lists.map(input, sums), 1)) end
   local output = biased(layer, sums(input))
   return input:dim() == 2 and output[1] or output
end

layers['nn.IndexLinear'] = function(layer, input)
   local keys, values, sizes = unpack(input)
   local function rowsOf(rows, each)
      rows = rows:long() + (layer.offset + 1)
      if layer.normalize > 0 then -- the first columns have the largest magnitude, its inverse, a rate and a shift
         local own = layer.weight:narrow(2, 1, layer.normalize):index(1, rows)
         local isBeyond = torch.abs(each):gt(own:select(2, 1)):typeAs(each)
         each = torch.cmul(each, own:select(2, 2)):cmul(1 - isBeyond):addcmul(torch.sign(each), isBeyond)
            :add(own:select(2, 4))
      end
      return weightedRows(layer.weight:narrow(2, layer.normalize + 1, layer.outputSize), rows, each)
   end
   if type(keys) == 'table' then
      return biased(layer, torch.cat(lists.map(keys, function(each, i) return rowsOf(each, values[i]):sum(1) end), 1))
   end
   local rows = rowsOf(keys, values)
   if not sizes then return biased(layer, rows:sum(1))[1] end

   -- A value's sample is the one after those that end before it.
   local shape = torch.LongStorage{keys:size(1), sizes:size(1)}
   local turns = keys:eq(keys):long():cumsum():view(-1, 1):expand(shape)
   local samples = turns:gt(sizes:long():cumsum():view(1, -1):expand(shape)):long():sum(2):add(1):view(-1)
   local sums = rows.new(sizes:size(1), layer.outputSize):zero()
   sums:indexAdd(1, samples, rows)
   return biased(layer, sums)
end
