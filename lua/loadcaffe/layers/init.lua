--- The converters of Caffe's layers, by kind. Each is a row:
--   settings   the field that holds the layer's settings
--   bottoms    the fewest and the most inputs, if not one
--   anyTops    it has any number of outputs
--   isLoss     its inputs after the first are labels, and it need not name its output
--   isFresh    its output is its own memory, which its backward pass does not read; a ReLU may overwrite it.
--              Where that depends on the settings, `convert` sets it in the step.
--   convert(step, p)   returns the module, and the output's rank if that differs from the first input's
local converters = {}

for _, family in ipairs{'windows', 'weighted', 'pointwise', 'shapes'} do
   for kind, row in pairs(require('loadcaffe.layers.' .. family)) do converters[kind] = row end
end

return converters
