--- Neural networks built from layers. Defines the global `nn`.
-- A layer's class and field names are Torch7's, since saved models hold them and scripts edit them.
require 'torch'

nn = {}
nn.utils = require 'nn.utils'
require 'nn.THNN'

require 'nn.Module'
require 'nn.Container'
require 'nn.Criterion'

-- A folder holds a family. A file named after a class defines that class; the others define a row per class.
require 'nn.activations.pointwise'
require 'nn.containers.Sequential'
require 'nn.containers.branches'
require 'nn.convolution.spatial'
require 'nn.criteria.distances'
require 'nn.dense.Linear'
require 'nn.shape.Identity'
require 'nn.shape.SpatialZeroPadding'
require 'nn.shape.View'
require 'nn.shape.reductions'
require 'nn.tables.SelectTable'
require 'nn.tables.arithmetic'

return nn
