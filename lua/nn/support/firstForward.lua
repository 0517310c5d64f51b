--- The first forward pass of a model whose Cuda tensors were loaded as floats, for lack of a GPU.
-- A script's CPU path often makes doubles. If the model refuses those, it becomes one of doubles and tries again.
-- One that is training is left alone, since a cast would part it from its flattened parameters.
local loadedOnCpu = require('torch.substitutes').loadedOnCpu

local function isMixed(problem)
   return type(problem) == 'string' and problem:find('torch.DoubleTensor', 1, true)
      and problem:find('torch.FloatTensor', 1, true)
end

return function(model, input)
   loadedOnCpu[model] = nil
   if model.train ~= false then return model:updateOutput(input) end
   local finished, result = pcall(model.updateOutput, model, input)
   if finished then return result end
   if not isMixed(result) then error(result, 0) end
   io.stderr:write('nn: a model that was saved on a GPU is given doubles, so it is cast to doubles\n')
   return model:double():updateOutput(input)
end
