--- Layers that are ready-made chains of others. Saved models hold these very chains.
local dims = require 'nn.support.dims'
local nest = require 'nn.support.nest'

local Maxout, Sequential = torch.class('nn.Maxout', 'nn.Sequential')

--- Each output is the largest of `pieces` linear functions, taken after the layer `preprocess` if one is given.
function Maxout:__init(inputSize, outputSize, pieces, preprocess)
   Sequential.__init(self)
   self:add(nn.Linear(inputSize, pieces * outputSize)):add(nn.View(pieces, outputSize):setNumInputDims(1))
   self:add(nn.Max(1, 2))
   if preprocess then self:insert(preprocess, 3) end
end

local LayerNormalization = torch.class('nn.LayerNormalization', 'nn.Sequential')

--- Gives each vector a mean of 0 and a variance of 1, then a learnt gain and bias unless `affine` is false.
function LayerNormalization:__init(size, bias, eps, affine)
   Sequential.__init(self)
   local mean = nn.Sequential():add(nn.Mean(1, 1)):add(nn.Replicate(size, 1, 1))
   self:add(nn.ConcatTable():add(nn.Identity()):add(mean)):add(nn.CSubTable())
   self:add(nn.Normalize(2, eps)):add(nn.MulConstant(math.sqrt(size)))
   if affine == false then return end
   local shift, gain = nn.Add(size, false), nn.CMul(size)
   shift.bias:fill(bias or 0)
   gain.weight:fill(1)
   self:add(gain):add(shift)
end

local CReLU = torch.class('nn.CReLU', 'nn.Sequential')

--- The positive parts of x and of -x, joined along the first dimension of a sample. The chain sees samples as rows.
function CReLU:__init(nInputDims, inplace)
   Sequential.__init(self)
   self.nInputDims, self.inplace = nInputDims, inplace or false
   self:add(nn.ConcatTable():add(nn.Identity()):add(nn.MulConstant(-1))):add(nn.JoinTable(2)):add(nn.ReLU(inplace))
end

local function isBatch(self, x) return x:dim() > self.nInputDims end

local function asRows(self, x)
   nest.expectTensor(self, x)
   return dims.reshaped(x, isBatch(self, x) and x:size(1) or 1, -1)
end

function CReLU:updateOutput(input)
   local samples, size = asRows(self, input), input:size()
   size[isBatch(self, input) and 2 or 1] = -1
   self.output = Sequential.updateOutput(self, samples):view(size)
   return self.output
end

function CReLU:updateGradInput(input, gradOutput)
   self.gradInput = Sequential.updateGradInput(self, asRows(self, input), asRows(self, gradOutput)):viewAs(input)
   return self.gradInput
end

CReLU.backward = nn.Module.backward

function CReLU:__tostring__() return 'CReLU()' end
