--- The tensor workloads of run.lua: the sizes of the input, and a function of it that gives the call to time.
-- A call returns its result. tensors.py has the same ones.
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
   add_256 = {{256}, add},
   add = {{2 ^ 26}, add},
   copy = {{2 ^ 26}, into(function(out, x) return out:copy(x) end)},
   sum = {{2 ^ 26}, into(function(out, x) return out:sum(x, 1) end)},
   sum_columns = {{8192, 8192}, into(function(out, x) return out:sum(x, 1) end)},
   sum_rows = {{8192, 8192}, into(function(out, x) return out:sum(x, 2) end)},
   transpose = {{8192, 8192}, into(function(out, x) return out:copy(x:t()) end)},
   sort = {{2 ^ 24}, function(x)
      local values, positions = x.new(), torch.CudaLongTensor()
      return function() return (torch.sort(values, positions, x)) end
   end},
}
