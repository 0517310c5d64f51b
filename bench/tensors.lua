--- The workloads that are one operation on large tensors. tensors.py has the same ones.
require 'nn'

local LONG, SQUARE = {2 ^ 26}, {8192, 8192}

-- `prepare` is given an input of those sizes, and returns the call to time.
local function on(sizes, prepare)
   return function(size, class)
      local shape = torch.LongStorage(#sizes)
      for dim, full in ipairs(sizes) do shape[dim] = size(full, 256) end
      local x = torch.getconstructortable(class)(shape):uniform()
      return {inputs = {x}, step = prepare(x)}
   end
end

local function into(op)
   return function(x)
      local out = x.new(x:size())
      return function() return op(out, x) end
   end
end

local function add(x)
   local out, other = x.new(x:size()), x * 0.5
   return function() return out:add(x, other) end
end

return {
   add_256 = on({256}, add),
   add = on(LONG, add),
   copy = on(LONG, into(function(out, x) return out:copy(x) end)),
   sum = on(LONG, into(function(out, x) return out:sum(x, 1) end)),
   sum_columns = on(SQUARE, into(function(out, x) return out:sum(x, 1) end)),
   sum_rows = on(SQUARE, into(function(out, x) return out:sum(x, 2) end)),
   transpose = on(SQUARE, into(function(out, x) return out:copy(x:t()) end)),
   softmax = on(SQUARE, function(x)
      local layer = nn.SoftMax():type(x:type())
      return function() return layer:forward(x) end
   end),
   sort = on({2 ^ 24}, function(x)
      local values, positions = x.new(), torch.CudaLongTensor()
      return function() return (torch.sort(values, positions, x)) end
   end),
}
