--- The rule for cudnn's recurrent stacks: an RNN, an LSTM or a GRU of ONNX for each layer.
local lists = require 'onnx.lists'
local ops = require 'onnx.ops'
local rules = require 'onnx.rules'
local trace = require 'onnx.trace'

local op = ops.op

-- `gates` has cuDNN's number for each of ONNX's gates.
local CELLS = {
   CUDNN_RNN_RELU = {op = 'RNN', gates = {1}, activation = 'Relu'},
   CUDNN_RNN_TANH = {op = 'RNN', gates = {1}, activation = 'Tanh'},
   CUDNN_LSTM = {op = 'LSTM', gates = {1, 4, 2, 3}, states = {'hidden', 'cell'}},
   CUDNN_GRU = {op = 'GRU', gates = {2, 1, 3}, linearBeforeReset = 1},
}

-- W, R and B of one layer, from the blocks of its units. An input that is skipped has identities for matrices.
local function parameters(rnn, cell, weights, biases, first, directions)
   local width = rnn.hiddenSize
   local function stacked(units, ...)
      local blocks = {}
      for unit = first, first + directions - 1 do
         for _, half in ipairs{...} do
            for _, gate in ipairs(cell.gates) do
               local block = units[unit][half * #cell.gates + gate]
               blocks[#blocks + 1] = block:dim() > 0 and block or torch.eye(block.new(), width):view(-1)
            end
         end
      end
      return torch.cat(blocks, 1)
   end
   local rows = #cell.gates * width
   return stacked(weights, 0):view(directions, rows, -1), stacked(weights, 1):view(directions, rows, -1),
      stacked(biases, 0, 1):view(directions, -1)
end

rules.layers['cudnn.RNN'] = function(rnn, input)
   if not torch.isTensor(input) then ops.refuse('ONNX has no packed sequences') end
   if rnn.train ~= false and (rnn.dropout or 0) > 0 then ops.refuse('it has dropout between its layers') end
   local cell, directions = CELLS[rnn.mode], rnn.bidirectional == 'CUDNN_BIDIRECTIONAL' and 2 or 1
   local names, initial, final, keep = cell.states or {'hidden'}, {}, {}, {}
   local shape = {rnn.numLayers * directions, input:size(rnn.batchFirst and 1 or 2), rnn.hiddenSize}
   for i, name in ipairs(names) do
      initial[i], final[i] = rnn[name .. 'Input'] or false, {}
      if rnn.rememberStates then initial[i], keep[i] = trace.state(name, shape) end
   end

   local x, weights, biases = rnn.batchFirst and ops.transpose(input, {2, 1, 3}) or input, rnn:weights(), rnn:biases()
   for layer = 1, rnn.numLayers do
      local first = (layer - 1) * directions + 1
      local states = lists.map(initial, function(state)
         return state and op('Slice', {state, {first - 1}, {first - 1 + directions}})
      end)
      local inputs = lists.join({x}, {parameters(rnn, cell, weights, biases, first, directions)}, {false}, states)
      local results = {op(cell.op, inputs, {
         hidden_size = rnn.hiddenSize, direction = directions == 2 and 'bidirectional' or 'forward',
         activations = cell.activation and lists.make(directions, cell.activation),
         linear_before_reset = cell.linearBeforeReset,
      }, 1 + #names)}
      x = op('Reshape', {ops.transpose(results[1], {1, 3, 2, 4}), {0, 0, -1}})
      for i = 1, #names do final[i][layer] = results[1 + i] end
   end

   local fields = {}
   for i, name in ipairs(names) do
      fields[name .. 'Output'] = op('Concat', final[i], {axis = 0})
      if keep[i] then keep[i](fields[name .. 'Output']) end
   end
   return rnn.batchFirst and ops.transpose(x, {2, 1, 3}) or x, fields
end
