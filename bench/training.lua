--- The workloads that are one step of training, written as Torch7's scripts were, for any Torch7.
-- A step returns its loss. training.py has the same ones.
require 'nngraph'
require 'optim'
local networks = require 'networks'

local training = {}

local function append(list, items)
   for _, item in ipairs(items) do list[#list + 1] = item end
   return list
end

local function joined(tensors)
   local vectors = {}
   for i, tensor in ipairs(tensors) do vectors[i] = torch.FloatTensor(tensor:nElement()):copy(tensor) end
   return torch.cat(vectors, 1)
end

-- `layers` holds the parameters in the peer's order. `pass` accumulates the gradients, and returns the loss.
-- The results to compare are the first output, its gradients, and how one update changes the output, with no dropout.
local function workload(parts)
   local values, slopes = parts.layers:getParameters()
   local weights, gradients = parts.layers:parameters()
   local state = {}
   local function evaluate()
      slopes:zero()
      return parts.pass(), slopes
   end
   local function step() return select(2, parts.optimise(evaluate, values, parts.settings, state))[1] end
   local function results(warmUp)
      for _, dropout in ipairs(parts.layers:findModules('nn.Dropout')) do dropout:evaluate() end
      local initial = values:clone()
      warmUp()
      values:copy(initial)
      state = {}
      evaluate()
      local output, gradient = joined{parts.output()}, joined(gradients)
      step()
      evaluate()
      return {output, gradient, joined{parts.output()} - output}
   end
   return {inputs = {parts.input, parts.target}, weights = weights, step = step, results = results}
end

local function supervised(parts, class)
   local model, criterion = parts.model:type(class), parts.criterion:type(class)
   parts.layers = networks.randomise(parts.layers or model)
   parts.input, parts.target = parts.input:type(class), parts.target:type(class)
   function parts.output() return model.output end
   function parts.pass()
      local loss = criterion:forward(model:forward(parts.input), parts.target)
      model:backward(parts.input, criterion:backward(model.output, parts.target))
      return loss
   end
   return workload(parts)
end

-- As fb.resnet.torch does, since nothing needs the gradient of the pictures.
local function withoutGradInput(model)
   model:get(1).gradInput = nil
   return model
end

local function classes(count, ...) return torch.LongTensor(...):random(count) end

function training.upconv_7(size, class)
   local batch, side = size(16, 2), size(64, 20)
   return supervised({
      model = withoutGradInput(networks.upconv_7_unclipped()), criterion = nn.MSECriterion(),
      input = torch.rand(batch, 3, side, side), target = torch.rand(batch, 3, 2 * side - 28, 2 * side - 28),
      optimise = optim.adam, settings = {learningRate = 2.5e-4},
   }, class)
end

function training.resnet50(size, class)
   local batch, side = size(64, 4), size(224, 64)
   return supervised({
      model = withoutGradInput(networks.resnet50(side)), criterion = nn.CrossEntropyCriterion(),
      input = torch.randn(batch, 3, side, side), target = classes(1000, batch), optimise = optim.sgd,
      settings = {learningRate = 0.01, momentum = 0.9, dampening = 0, nesterov = true, weightDecay = 1e-4},
   }, class)
end

function training.pix2pix(size, class)
   local depth = size(8, 6)
   local model, layers = networks.pix2pix(depth, size(64, 8))
   local function picture() return torch.Tensor(1, 3, 2 ^ depth, 2 ^ depth):uniform(-1, 1) end
   return supervised({
      model = model, layers = layers, criterion = nn.AbsCriterion(), input = picture(), target = picture(),
      optimise = optim.adam, settings = {learningRate = 2e-4, beta1 = 0.5},
   }, class)
end

function training.mlp(size, class)
   local batch = size(128, 8)
   return supervised({
      model = networks.mlp(), criterion = nn.CrossEntropyCriterion(),
      input = torch.randn(batch, 784), target = classes(10, batch),
      optimise = optim.adam, settings = {learningRate = 1e-3},
   }, class)
end

local SYMBOLS, WIDTH, DEPTH = 65, 128, 2

-- One step in time: from a symbol and each level's memory and hidden state, to those states and a prediction.
-- Also returns its Linear layers, in a container.
local function lstmGraph()
   local linears, inputs, outputs = nn.Sequential(), {nn.Identity()()}, {}
   local function linear(from, to, node)
      return linears:add(nn.Linear(from, to)):get(linears:size())(node)
   end
   local x = inputs[1]
   for level = 1, DEPTH do
      local memory, hidden = nn.Identity()(), nn.Identity()()
      append(inputs, {memory, hidden})
      local fromInput = linear(level == 1 and SYMBOLS or WIDTH, 4 * WIDTH, x)
      local sums = nn.CAddTable(){fromInput, linear(WIDTH, 4 * WIDTH, hidden)}
      local write, keep, candidate, read = nn.SplitTable(2)(nn.Reshape(4, WIDTH)(sums)):split(4)
      local function gated(gate, node) return nn.CMulTable(){nn.Sigmoid()(gate), node} end
      memory = nn.CAddTable(){gated(keep, memory), gated(write, nn.Tanh()(candidate))}
      x = gated(read, nn.Tanh()(memory))
      append(outputs, {memory, x})
   end
   return nn.gModule(inputs, append(outputs, {nn.LogSoftMax()(linear(WIDTH, SYMBOLS, x))})), linears
end

function training.lstm(size, class)
   local steps, batch, states = size(50, 4), size(50, 3), 2 * DEPTH
   local graph, linears = lstmGraph()
   local input = torch.eye(SYMBOLS):index(1, classes(SYMBOLS, steps * batch)):view(steps, batch, SYMBOLS):type(class)
   local target, blank = classes(SYMBOLS, steps, batch):type(class), {}
   for i = 1, states do blank[i] = torch.zeros(batch, WIDTH):type(class) end
   local clones, criteria = nn.Sequential(), {}

   local function pass()
      local arguments, state, loss = {}, blank, 0
      for t, clone in ipairs(clones.modules) do
         arguments[t] = {input[t], unpack(state, 1, states)}
         state = clone:forward(arguments[t])
         loss = loss + criteria[t]:forward(state[states + 1], target[t])
      end
      local slopes = {unpack(blank)}
      for t = steps, 1, -1 do
         slopes[states + 1] = criteria[t]:backward(clones:get(t).output[states + 1], target[t])
         slopes = {unpack(clones:get(t):backward(arguments[t], slopes), 2)}
      end
      return loss / steps
   end

   graph:type(class)
   local result = workload{
      layers = linears, input = input, target = target,
      output = function() return clones:get(steps).output[states + 1] end,
      pass = pass, optimise = optim.rmsprop, settings = {learningRate = 2e-3, alpha = 0.95},
   }
   -- Only now, so that the clones share the parameters where getParameters has put them.
   for t = 1, steps do
      clones:add(graph:clone('weight', 'bias', 'gradWeight', 'gradBias'))
      criteria[t] = nn.ClassNLLCriterion():type(class)
   end
   return result
end

return training
