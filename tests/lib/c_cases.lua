--- Runs the cases of c_rows.lua through the FFI, for one class of tensors.
local ffi = require 'ffi'

local function address(pointer) return tonumber(ffi.cast('intptr_t', pointer)) end

local function host(x) return x:type((x:type():gsub('CudaTensor', 'FloatTensor'):gsub('Cuda', ''))) end

-- Fresh operands, whose numbers are small enough for every type.
local function operands(class)
   local function on(element, values)
      local name = class:find('Cuda') and 'Cuda' .. element or element
      return torch.DoubleTensor(values):type('torch.' .. name:gsub('CudaFloat', 'Cuda') .. 'Tensor')
   end
   local function own(values) return torch.DoubleTensor(values):type(class) end
   local A, B = {{1, 5, 3, 2}, {4, 1, 6, 3}, {2, 2, 5, 4}}, {{2, 1, 3, 1}, {1, 2, 1, 3}, {3, 1, 2, 2}}
   local o = {
      a = own(A), b = own(B), c = own{A, B}, r = own{}, q = own{}, v = own{2, 1, 3, 1}, k = own{{1, 2}, {0, 1}},
      square = own{{4, 1, 0}, {1, 3, 1}, {0, 1, 2}}, distinct = own{{7, 2, 9, 4}, {1, 12, 5, 8}, {11, 3, 6, 10}},
      kernels = own{{{{1, 0}, {2, 1}}, {{0, 1}, {1, 1}}}, {{{1, 1}, {0, 0}}, {{2, 0}, {0, 1}}}},
      mask = on('Byte', {{1, 0, 0, 1}, {0, 1, 0, 0}, {1, 1, 0, 1}}), order = on('Long', {2, 4, 1, 3}),
      ints = on('Int', {}),
      at = on('Long', {{2, 4, 1, 3}, {1, 2, 4, 3}, {4, 3, 2, 1}}), T = ('t'):byte(), N = ('n'):byte(),
      torch = torch, unpack = unpack, address = address, host = host, on = on, base = class:find('Cuda') and 0 or 1,
   }
   o.s = o.a:storage()
   function o.L(...) return torch.LongStorage{...} end
   function o.raw(x) return o.keep(x):data() and ffi.cast('void*', x:data()) end
   function o.keep(x) return rawset(o, x, true) and x end
   function o.text(buffer) return ffi.string(buffer.str) end
   function o.after(x, method, ...)
      x = x:clone()
      x[method](x, ...)
      return x
   end
   function o.twice(x) return x:repeatTensor(2, unpack(torch.LongTensor(x:dim()):fill(1):totable())) end
   function o.into(...) return o.raw(o.r:resize(...):zero()) end
   function o.chances(element) return on(element, A):div(7) end
   function o.aliases() return torch.multinomialAliasSetup(o.v / o.v:sum()) end
   function o.list(x, y, z) return ffi.cast('void*', o.keep(ffi.new('void*[3]', x:cdata(), y:cdata(), z:cdata()))) end
   -- With a column of zeros between each two.
   function o.spread(x)
      local wide = x.new(x:size(1), 2 * x:size(2) - 1):zero()
      return wide:indexCopy(2, torch.range(1, wide:size(2), 2):long(), x) and wide
   end
   function o.real(value)
      if not class:find('Half') then return value end
      return class:find('Cuda') and ffi.C.THC_float2half(value) or ffi.C.TH_float2half(value)
   end
   return o
end

-- Nested tables of numbers and strings.
local function plain(value)
   if type(value) == 'cdata' then
      local kind = tostring(ffi.typeof(value))
      local class = kind:match('struct TH(%w+) %*')
      if class then return plain(torch.pushudata(value, 'torch.' .. class)) end
      return kind:find('struct') and ffi.C.TH_half2float(ffi.new('THHalf', value.x)) or tonumber(value)
   end
   if torch.isStorage(value) then return plain(torch.DoubleTensor(torch.DoubleStorage(value:size()):copy(value))) end
   if torch.isTensor(value) then return value:dim() == 0 and {} or value:double():totable() end
   if type(value) ~= 'table' then return value end
   local items = {}
   for i, item in ipairs(value) do items[i] = plain(item) end
   return items
end

local function agree(got, want, tolerance)
   if got == want then return true end
   if type(got) == 'number' and type(want) == 'number' then return math.abs(got / want - 1) <= tolerance end
   if type(got) ~= 'table' or type(want) ~= 'table' or #got ~= #want then return false end
   for i = 1, #want do
      if not agree(got[i], want[i], tolerance) then return false end
   end
   return true
end

local function evaluate(source, environment)
   torch.manualSeed(1)
   if cutorch then cutorch.manualSeed(1) end
   return setfenv(assert(loadstring('return ' .. source)), environment)()
end

--- Returns whether the case holds, and notes the functions that it calls in the set `called`.
return function(case, class, called)
   local stem, o, first = class:match('torch%.(%w*)Tensor'), operands(class), nil
   local state = stem:find('Cuda') and cutorch.getState()
   local function family(noun, fields)
      return setmetatable(fields, {__index = function(_, name)
         return function(...)
            local arguments, count = {state or nil}, state and 1 or 0
            for i = 1, select('#', ...) do
               local value = select(i, ...)
               if value ~= o.g or not state then
                  count = count + 1
                  arguments[count] = type(value) == 'userdata' and o.keep(value):cdata() or value
               end
            end
            first, called[noun .. '_' .. name] = ..., true
            return ffi.C[('TH%s%s_%s'):format(stem, noun, name)](unpack(arguments, 1, count))
         end
      end})
   end
   o.g = ffi.cast('void*', torch.pointer(torch._gen))
   o.S, o.B, o.V = family('Storage', {}), family('Blas', {}), family('Vector', {})

   local want = plain(evaluate(case.expected, o))
   local returned = evaluate(case.call, family('Tensor', o))
   local got = plain(case.got and evaluate(case.got, o) or returned or first)
   return agree(got, want, stem:find('Half') and 2e-3 or 1e-6)
end
