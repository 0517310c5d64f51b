--- Exports a model to ONNX: see docs/onnx.md. It sets no global.
require 'nn'
local exportOwn = require 'onnx.model'
local nests = require 'onnx.nests'
local ops = require 'onnx.ops'
local rules = require 'onnx.rules'
local types = require 'onnx.types'

local onnx = {op = ops.op}

--- Writes the graph of `model` for inputs like `input`, a tensor or a table of them. Neither is changed.
-- Options: `fixed`, `keepMode`, `externalAbove`. Returns `{inputs, outputs, nodes, data, notes}`.
function onnx.export(model, input, path, options)
   if not torch.isTypeOf(model, 'nn.Module') then error('export: expected a model, got a ' .. torch.type(model), 2) end
   if type(path) ~= 'string' then error('export: expected a path, got a ' .. torch.type(path), 2) end
   local leaves, names = nests.leaves(input, 'input')
   for i = 1, math.max(#leaves, 1) do
      if not torch.isTensor(leaves[i]) or leaves[i]:dim() == 0 then
         error(('export: expected %s to be a tensor with elements'):format(names[i] or 'input'), 2)
      end
   end
   local function examples(class)
      return input, nests.map(input, function(x) return class and types.of(x) == 'float' and x:type(class) or x end)
   end
   local generator = torch.getRNGState()
   local finished, result = pcall(exportOwn, model:clone(), examples, path, options or {})
   torch.setRNGState(generator)
   if not finished then error(result, 0) end
   return result
end

--- Has `rule(layer, input)` take the place of `updateOutput` for the layers of a class. It returns the output, made
-- with tensor ops or with `onnx.op`; or nil, for the layer to be traced as it is.
function onnx.register(className, rule)
   if type(className) ~= 'string' or rule ~= nil and type(rule) ~= 'function' then
      error("register: expected a class's name and a function", 2)
   end
   rules.layers[className] = rule
end

return onnx
