--- Replaces each number of a merged graph that differs between traces by the nodes that compute it from the sizes of
-- tensors. An error is `{frame, reason}`.
local formulas = require 'onnx.formulas'
local lists = require 'onnx.lists'
local types = require 'onnx.types'

local MOST_NODES_BACK = 200

-- The sizes that differ between traces, each once.
local function symbolsOf(sources)
   local symbols, isSeen = {}, {}
   for _, source in ipairs(sources) do
      source = source.replacement or source
      for dim = 1, source.varies and source.shapes and not source.ragged and #source.shapes[1] or 0 do
         local sizes = lists.column(source.shapes, dim)
         local key = table.concat(sizes, ' ')
         if not (isSeen[key] or lists.isConstant(sizes)) then
            isSeen[key], symbols[#symbols + 1] = true, {sizes = sizes, node = source, dim = dim}
         end
      end
   end
   return symbols
end

-- What a layer can have read a size from, nearest first: what it has computed so far, its input, and the inputs of
-- the layers around it. Reshapes come last, since most are not needed for their elements.
local function nearby(merged, node)
   local sources, reshapes, frame = {}, {}, node.frame
   for position = node.position - 1, math.max(1, node.position - MOST_NODES_BACK), -1 do
      local source = merged.nodes[position]
      if source.id < frame.firstId then break end
      table.insert((source.replacement or source).op == 'Reshape' and reshapes or sources, source)
   end
   while frame do
      for _, input in ipairs(frame.inputs) do sources[#sources + 1] = merged.nodeOf[input] end
      frame = frame.parent
   end
   return lists.join(sources, reshapes)
end

-- A layer may also have a size from any earlier one, as unpooling has from pooling.
local function earlier(merged, node)
   return lists.make(node.position - 1, function(back) return merged.nodes[node.position - back] end)
end

-- Builds nodes on behalf of `node`.
local function builder(merged, node)
   local symbols, build = symbolsOf(nearby(merged, node)), {}

   function build.op(name, inputs, attributes)
      return {op = name, inputs = inputs, attributes = attributes, frame = node.frame}
   end
   function build.ints(list) return {op = '#ints', lists = {list}, type = 'int64', inputs = {}} end
   function build.scalar(number) return {op = '#scalar', numbers = {number}, type = 'float', inputs = {}} end

   local function size(symbol)
      local source, dim = symbol.node, symbol.dim
      source.sizeNodes = source.sizeNodes or {}
      source.sizeNodes[dim] = source.sizeNodes[dim] or build.op('Shape', {source}, {start = dim - 1, ['end'] = dim})
      return source.sizeNodes[dim]
   end

   local function fit(find, numbers)
      local formula = find(numbers, symbols)
         or find == formulas.whole and formulas.same(numbers, symbolsOf(earlier(merged, node)))
      if not formula then error{frame = node.frame, reason = 'it uses a number that follows no simple rule'} end
      local value = size(formula.term.symbols[1])
      for i = 2, #formula.term.symbols do value = build.op(formula.term.op, {value, size(formula.term.symbols[i])}) end
      return formula, value
   end

   --- A list of one.
   function build.whole(numbers)
      local formula, value = fit(formulas.whole, numbers)
      if formula.factor ~= 1 then value = build.op('Mul', {value, build.ints{formula.factor}}) end
      if formula.offset ~= 0 then value = build.op('Add', {value, build.ints{formula.offset}}) end
      return formula.divisor == 1 and value or build.op('Div', {value, build.ints{formula.divisor}})
   end

   function build.real(numbers)
      if lists.all(numbers, function(number) return number % 1 == 0 end) and formulas.whole(numbers, symbols) then
         return build.whole(numbers)
      end
      local formula, value = fit(formulas.real, numbers)
      value = build.op('Mul', {build.op('Cast', {value}, {to = types.CODES.float}), build.scalar(formula.factor)})
      if formula.offset ~= 0 then value = build.op('Add', {value, build.scalar(formula.offset)}) end
      return formula.power == 1 and value or build.op('Pow', {value, build.scalar(formula.power)})
   end

   return build
end

local function computedList(build, each)
   local parts = lists.make(#each[1], function(i)
      local numbers = lists.column(each, i)
      return lists.isConstant(numbers) and build.ints{numbers[1]} or build.whole(numbers)
   end)
   return build.op('Concat', parts, {axis = 0})
end

local function computedScalar(build, node)
   local value = (types.isInteger(node.type) and build.whole or build.real)(node.numbers)
   return build.op('Cast', {build.op('Squeeze', {value})}, {to = types.CODES[node.type]})
end

--- Gives the graph its `order`: the nodes that its outputs need, each after its inputs.
return function(merged)
   merged.order = lists.postorder(merged.outputs, function(node)
      if node.problem then error{frame = node.frame, reason = node.problem} end
      if not lists.isConstant(node.lists or node.numbers or {}) then
         local build = builder(merged, node)
         local computed = node.lists and computedList(build, node.lists) or computedScalar(build, node)
         node.op, node.inputs, node.attributes = computed.op, computed.inputs, computed.attributes
      end
      return node.inputs
   end)
   return merged
end
