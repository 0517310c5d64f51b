--- Neural networks built from layers. Defines the global `nn`.
-- A layer's class and field names are Torch7's, since saved models hold them and scripts edit them. For that reason
-- a few layers have empty buffers that only Torch7 fills.
require 'torch'

nn = {}
nn.utils = require 'nn.utils'
require 'nn.THNN'

require 'nn.Module'
require 'nn.Container'
require 'nn.Criterion'

-- A folder holds a family. A file named after a class defines that class; the others define a row per class.
-- A parent class comes before its children.
local FAMILIES = {
   {'shape', 'Identity', 'Constant', 'Copy', 'Padding', 'SpatialZeroPadding', 'View', 'copies', 'indexing',
    'reductions', 'slices', 'views'},
   {'activations', 'pointwise', 'formulas', 'gradients'},
   {'containers', 'Sequential', 'Decorator', 'Bottle', 'DontCast', 'GPU', 'branches', 'composites', 'monitors'},
   {'convolution', 'dense', 'partial', 'temporal'},
   {'criteria', 'MultiLabelSoftMarginCriterion', 'distances', 'classes', 'combinations', 'embeddings', 'targets'},
   {'dense', 'Linear', 'Bilinear', 'Kmeans', 'LookupTable', 'elementwise', 'templates'},
   {'noise', 'WhiteNoise', 'dropout'},
   {'normalization', 'Normalize', 'batch', 'local', 'weights'},
   {'pooling', 'adaptive', 'fractional', 'norms', 'sliding', 'subsampling', 'unpooling'},
   {'resampling', 'padding', 'upsampling'},
   {'sparse', 'SparseLinear', 'IndexLinear', 'PartialLinear'},
   {'tables', 'SelectTable', 'arithmetic', 'joins', 'mixtures', 'products', 'structure'},
   {'tools', 'StochasticGradient'},
}

for _, family in ipairs(FAMILIES) do
   for i = 2, #family do require(('nn.%s.%s'):format(family[1], family[i])) end
end

nn.Jacobian = require 'nn.tools.Jacobian'
nn.SparseJacobian = require 'nn.tools.SparseJacobian'
nn.hessian = require 'nn.tools.hessian'
nn.tables = require 'nn.tools.connections'

--- Runs the project's tests of layers with no GPU, or those whose names hold the text `only`, or one of a list.
function nn.test(only)
   local suites = {'suites/module', 'suites/layers', 'device/layers', 'device/scores', 'device/windows'}
   require 'torch.selftest'(suites, 'cpu:2', only)
end

require 'torch.provide'('nn', nn, 'ErrorMessages hessian test')

-- Torch7's nn made a Linear(1, 2) as it loaded. Drawing as many numbers gives its stream to a seed that was set before.
for _ = 1, 4 do torch.random() end

return nn
