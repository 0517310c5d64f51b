--- Finds the formula by which a number follows from sizes, given what both were in each trace.
-- A symbol is `{sizes = what it was in each trace}`. A term is `{op, symbols, sizes}`, with the operator that combines
-- its symbols. Simpler formulas are tried first, and one is taken only if the traces leave no doubt about its numbers.
local lists = require 'onnx.lists'

local formulas = {}

local MOST_SYMBOLS, MOST_FACTORS = 7, 4
local LARGEST_DIVISOR = 32

local COMBINE = {
   Mul = function(a, b) return a * b end, Add = function(a, b) return a + b end, Sub = function(a, b) return a - b end,
}

local function combined(op, term, symbol, last)
   local sizes = lists.map(term.sizes, function(size, trace) return COMBINE[op](size, symbol.sizes[trace]) end)
   return {op = op, symbols = lists.join(term.symbols, {symbol}), sizes = sizes, last = last}
end

-- Each of the first symbols, the sum and the difference of any two, and then products.
local function termsOf(all)
   local symbols = {unpack(all, 1, math.min(#all, MOST_SYMBOLS))}
   local terms = lists.map(symbols, function(symbol, i) return {symbols = {symbol}, sizes = symbol.sizes, last = i} end)
   local products = lists.join(terms)
   for _, term in ipairs(products) do
      for i = term.last, #term.symbols < MOST_FACTORS and #symbols or 0 do
         products[#products + 1] = combined('Mul', term, symbols[i], i)
      end
   end
   for i = 1, #symbols do
      for j = i + 1, #symbols do
         terms[#terms + 1] = combined('Sub', terms[i], symbols[j])
         terms[#terms + 1] = combined('Add', terms[i], symbols[j])
      end
   end
   return lists.join(terms, {unpack(products, #symbols + 1)})
end

-- The traces in which a term is smallest and largest, and how many values it takes.
local function spread(sizes)
   local low, high, isSeen, count = 1, 1, {}, 0
   for trace, size in ipairs(sizes) do
      low, high = size < sizes[low] and trace or low, size > sizes[high] and trace or high
      if not isSeen[size] then isSeen[size], count = true, count + 1 end
   end
   return low, high, count
end

-- The offsets for which `floor((factor * size + offset) / divisor)` gives every number.
local function offsetsFor(numbers, sizes, factor, divisor)
   local least, most = -math.huge, math.huge
   for trace, number in ipairs(numbers) do
      local rest = divisor * number - factor * sizes[trace]
      least, most = math.max(least, rest), math.min(most, rest + divisor - 1)
   end
   return least, most
end

local function exactly(numbers, term, mayHaveOffset)
   local low, high, count = spread(term.sizes)
   if count < 2 then return nil end
   local rise, run = numbers[high] - numbers[low], term.sizes[high] - term.sizes[low]
   local common = lists.gcd{rise, run}
   local factor, divisor = rise / common, run / common
   local least, most = offsetsFor(numbers, term.sizes, factor, divisor)
   local isSure = least == 0 and divisor == 1 or count > 2 and (least == 0 or mayHaveOffset)
   return most - least == divisor - 1 and isSure and {term = term, factor = factor, offset = least, divisor = divisor}
end

local function roundedDown(numbers, term)
   local low, high, count = spread(term.sizes)
   if count < 4 or math.min(unpack(numbers)) < 0 then return nil end
   local slope = (numbers[high] - numbers[low]) / (term.sizes[high] - term.sizes[low])
   for divisor = 2, LARGEST_DIVISOR do
      local factor = math.floor(slope * divisor + 0.5)
      local least, most = offsetsFor(numbers, term.sizes, factor, divisor)
      if least <= most then
         return least == most and {term = term, factor = factor, offset = least, divisor = divisor}
      end
   end
end

local function linear(numbers, term)
   local low, high, count = spread(term.sizes)
   if count < 3 then return nil end
   local factor = (numbers[high] - numbers[low]) / (term.sizes[high] - term.sizes[low])
   local offset = numbers[low] - factor * term.sizes[low]
   if math.abs(offset) < 1e-6 * math.abs(numbers[low]) then offset = 0 end
   return lists.all(numbers, function(number, trace)
      return math.abs(factor * term.sizes[trace] + offset - number) <= 1e-6 * math.abs(number)
   end) and {term = term, factor = factor, offset = offset}
end

local function first(terms, try)
   for _, term in ipairs(terms) do
      local formula = try(term)
      if formula then return formula end
   end
end

--- Like `formulas.whole`, for a number that is one of the symbols.
function formulas.same(numbers, symbols)
   return first(symbols, function(symbol)
      return lists.equal(symbol.sizes, numbers) and {term = {symbols = {symbol}}, factor = 1, offset = 0, divisor = 1}
   end)
end

--- `{term, factor, offset, divisor}`, for `floor((factor * term + offset) / divisor)`; or nil.
function formulas.whole(numbers, symbols)
   local same = formulas.same(numbers, symbols)
   if same then return same end
   local terms = termsOf(symbols)
   return first(terms, function(term) return exactly(numbers, term, false) end)
      or first(terms, function(term) return exactly(numbers, term, true) end)
      or first(terms, function(term) return roundedDown(numbers, term) end)
end

--- `{term, factor, offset, power}`, for `(factor * term + offset) ^ power`; or nil.
function formulas.real(numbers, symbols)
   local terms = termsOf(symbols)
   for _, power in ipairs{1, -1, 0.5, -0.5} do
      local bases = lists.map(numbers, function(number) return number ^ (1 / power) end)
      local formula = (power % 1 == 0 or math.min(unpack(numbers)) > 0)
         and first(terms, function(term) return linear(bases, term) end)
      if formula then
         formula.power = power
         return formula
      end
   end
end

return formulas
