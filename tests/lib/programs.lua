--- Runs seeded random programs of layers and meddling, and saves all that they observe.
-- usage: th programs.lua FIRST_SEED LAST_SEED CLASS OUT.t7 [SIDE]
-- A picture's sides are SIDE, which is even and 4 by default, or a little more.
require 'cunn'
require 'optim'
local hasFFI, ffi = pcall(require, 'ffi')

local class, SIDE = arg[3], tonumber(arg[5] or 4)
local Tensor, Storage = torch.getconstructortable(class), torch.getconstructortable((class:gsub('Tensor', 'Storage')))

local STEM = class:match('%.(.*)')
local MEMORY = class == 'torch.CudaTensor' and tonumber(os.getenv('CUTORCH_TEST_MEMORY') or '')

-- Calls a function of TH or THC on a tensor, as an extension would.
local function callC(name, x, ...)
   local call, address = ffi.C[('TH%s_%s'):format(STEM, name)], ffi.cast('void*', torch.pointer(x))
   local arguments = name == 'mul' and {address, address, ...} or {address, ...}
   if STEM == 'CudaTensor' then table.insert(arguments, 1, cutorch.getState()) end
   return call(unpack(arguments))
end

if hasFFI then
   ffi.cdef [[
      void THFloatTensor_mul(void*, void*, float); float* THFloatTensor_data(void*);
      void THCudaTensor_mul(void*, void*, void*, float); float* THCudaTensor_data(void*, void*);
   ]]
end

local shortages = 0

-- Runs steps while memory is all but full. One that runs out must have changed nothing, and gets more for its next try.
local function inShortage(steps)
   local ballast, slack = {}, 32 * SIDE ^ 2 * torch.random(0, 8)
   if MEMORY then
      collectgarbage()
      -- Each piece is a third of what is left, and the last are given back first.
      local function free() return MEMORY - cutorch.memoryStats().allocated - slack end
      while free() > 1024 do ballast[#ballast + 1] = torch.CudaByteStorage(math.floor(free() / 3)) end
   end
   for _, step in ipairs(steps) do
      repeat
         local isDone, problem = pcall(step)
         if not isDone then
            assert(#ballast > 0 and problem:find('out of memory'), problem)
            table.remove(ballast):resize(0)
            shortages = shortages + 1
         end
      until isDone
   end
   for _, piece in ipairs(ballast) do piece:resize(0) end
end

local function pick(list) return list[torch.random(#list)] end
local function random(...) return torch.FloatTensor(...):uniform(-1, 1):type(class) end
local function chain(...)
   local layers = nn.Sequential()
   for _, layer in ipairs{...} do layers:add(layer) end
   return layers
end

local PLANES = 8
local function convolution(inputs, outputs) return nn.SpatialConvolution(inputs, outputs, 3, 3, 1, 1, 1, 1) end
local function fork(left, right) return nn.ConcatTable():add(left):add(right) end

-- Each keeps the number of planes, and leaves a picture at least two pixels wide.
local LAYERS = {
   function() return convolution(PLANES, PLANES) end,
   function() return chain(convolution(PLANES, PLANES):noBias(), nn.LeakyReLU(0.1, true)) end,
   function() return chain(nn.SpatialConvolution(PLANES, 16, 1, 1), nn.ReLU(true), convolution(16, PLANES)) end,
   function() return chain(convolution(PLANES, 3), nn.ReLU(true), convolution(3, PLANES), nn.Tanh()) end,
   function() return chain(nn.SpatialFullConvolution(PLANES, PLANES, 2, 2, 2, 2), nn.LeakyReLU(0.2, true),
                           nn.SpatialConvolution(PLANES, PLANES, 1, 1, 2, 2), nn.ReLU(true)) end,
   function() return chain(nn.SpatialZeroPadding(2, 1, 1, 2), nn.SpatialZeroPadding(-1, -2, -1, -2)) end,
   function() return chain(fork(convolution(PLANES, PLANES), nn.Identity()), nn.CAddTable(true), nn.ReLU(true)) end,
   function() return chain(fork(convolution(PLANES, PLANES), nn.Sigmoid()), nn.JoinTable(1, 3),
                           convolution(2 * PLANES, PLANES)) end,
   function() return chain(nn.SpatialBatchNormalization(PLANES), nn.ReLU(true), convolution(PLANES, PLANES)) end,
   function() return chain(nn.SpatialMaxPooling(3, 3, 2, 2, 1, 1), nn.SpatialUpSamplingNearest(2)) end,
   function() return chain(nn.SpatialReflectionPadding(1, 1, 1, 1), nn.SpatialAveragePooling(3, 3)) end,
   function() return chain(nn.SpatialAdaptiveMaxPooling(2, 3), nn.SpatialUpSamplingBilinear(2)) end,
   function() return chain(nn.Transpose{3, 4}, nn.Tanh()) end,
   function()
      local function unit() return chain(convolution(PLANES, PLANES):noBias(), nn.SpatialBatchNormalization(PLANES)) end
      return chain(fork(chain(unit(), nn.ReLU(true), unit()), pick{unit, nn.Identity}()), nn.CAddTable(), nn.ReLU(true))
   end,
   function() return chain(fork(nn.Sigmoid(), chain(nn.MulConstant(0.5), nn.Tanh())), nn.CMulTable()) end,
   function() return chain(nn.Concat(2):add(nn.ELU()):add(convolution(PLANES, PLANES)), nn.Narrow(2, 5, PLANES)) end,
   function()
      local dense = chain(nn.Linear(PLANES, 16), nn.ReLU(true), nn.Linear(16, PLANES), nn.LeakyReLU(0.1, true))
      return chain(nn.Transpose{2, 4}, nn.Bottle(dense), nn.Transpose{2, 4})
   end,
}

-- Views of a 4-D tensor: some stay within planes, and some cut across them.
local VIEWS = {
   function(x) return x end,
   function(x) return x[1] end,
   function(x) return x:select(2, 2) end,
   function(x) return x:narrow(2, 2, 2):narrow(4, 2, 1) end,
   function(x) return x:transpose(2, 4) end,
   function(x) return x:unfold(3, 2, 2) end,
   function(x) return x.new(x:storage()) end,
   function(x) return x.new(x:storage()):narrow(1, 3, 20) end,
   function(x) return x.new(x:storage(), 2, torch.LongStorage{3, 3}, torch.LongStorage{7, 1}) end,
}

local function run(seed, note)
   torch.manualSeed(seed)
   local net = chain(convolution(PLANES, PLANES))
   for _ = 1, 4 do net:add(pick(LAYERS)()) end
   net:type(class)
   local function side() return SIDE + 2 * torch.random(0, 1) end
   local function newInput() return random(torch.random(2), PLANES, side(), side()) end
   local input = newInput()
   net:backward(input, net:forward(input):clone())

   local function someLayer(field)
      local having = {}
      for _, layer in ipairs(net:listModules()) do
         if torch.isTensor(layer[field]) and layer[field]:dim() == 4 then having[#having + 1] = layer end
      end
      return pick(having)
   end
   local function someResult()
      local field = pick{'output', 'gradInput'}
      return someLayer(field)[field]
   end
   local function someView() return pick(VIEWS)(someResult()) end
   -- Tails of storages that have grown hold unspecified values, so a whole storage is filled before it is read.
   local function definedView()
      local view = someView()
      return view:storage():size() == view:nElement() and view:dim() == 1 and view:fill(0.25) or view
   end
   local function observe(x) note(torch.FloatTensor(x:size()):copy(x)) end
   -- Runs a layer, which is left waiting in the queue, then `meanwhile`, and then the activation.
   local function between(meanwhile)
      local layer, x = unpack(pick{{net:get(1), input}, {nn.Linear(PLANES, 4):type(class), input:view(-1, PLANES)}})
      local output = layer:forward(x)
      meanwhile(layer)
      observe(nn.ReLU(true):type(class):forward(output))
   end
   local function train()
      net:zeroGradParameters()
      observe(net:backward(input, random(net:forward(input):size())))
      -- As one vector, since that of a bias before batch norm is nothing but rounding errors.
      local gradients = {}
      for i, gradient in ipairs(select(2, net:parameters())) do
         gradients[i] = torch.FloatTensor(gradient:nElement()):copy(gradient)
      end
      note(torch.cat(gradients, 1))
      net:updateParameters(0.001)
   end
   -- Edits a weight through a pointer that was taken before the last forward pass.
   local function throughPointer(weight)
      local address = tonumber(ffi.cast('intptr_t', weight:data()))
      local alias = Tensor(Storage(weight:nElement(), address))
      net:forward(input)
      alias:mul(-1)
   end

   -- Reads and edits an output through an address that was taken a pass earlier.
   local function throughAddress(addressOf)
      net:forward(input)
      local storage = someLayer('output').output:storage()
      local whole = Tensor(storage):fill(0.25)
      local alias = Tensor(Storage(storage:size(), tonumber(ffi.cast('intptr_t', addressOf(whole)))))
      net:forward(input:mul(-1))
      observe(alias)
      alias:mul(0.5)
      observe(whole)
   end
   -- A layer fails, with those before it in the queue.
   local function failMidway()
      local layer, method = pick(net:listModules()), pick{'updateOutput', 'updateGradInput', 'accGradParameters'}
      local gradOutput = random(net:forward(input):size())
      layer[method] = function() input:add(random(3)) end
      pcall(function() net:forward(input:mul(-1)) net:backward(input, gradOutput) end)
      layer[method] = nil
      observe(someResult())
   end
   local function runOutOfMemory()
      local x, sum, steps = someResult():clone(), random(input:size()), {}
      for i = 1, 12 do
         local late, factor = someResult(), torch.uniform(0.5, 1)
         steps[i] = pick{
            function() net:forward(input) end,
            function() input:mul(-factor) end,
            function() sum:add(factor, input) end,
            function() sum:select(2, 1):mul(factor) end,
            function() x = x:clone():mul(factor) end,
            function() observe(late) end,
            function() observe(sum) end,
         }
      end
      -- A pass that is tried again must not move batch norm's statistics twice.
      net:evaluate()
      inShortage(steps)
      net:training()
      observe(x)
      observe(sum)
   end

   -- Steps that nobody looks into, so that the queue learns which results it may drop.
   local function optimise()
      local values, gradients = net:getParameters()
      local state, rule = {learningRate = 1e-3, momentum = 0.9, epsilon = 1}, pick{optim.sgd, optim.adam, optim.rmsprop}
      for _ = 1, torch.random(6) do
         input:copy(random(input:size()))
         gradients:zero()
         net:backward(input, random(net:forward(input):size()))
         rule(function() return 0, gradients end, values, state)
      end
   end
   local function infer()
      net:evaluate()
      for _ = 1, torch.random(7) do net:forward(input:mul(-1)) end
      net:training()
   end
   -- Another thread gets a result, and edits it.
   local function inThread()
      local x, threads = someResult(), require 'threads'
      threads.Threads.serialization('threads.sharedserialize')
      local pool = threads.Threads(1, function() require 'cutorch' end)
      cutorch.synchronize()
      pool:addjob(function() x:mul(2):add(x:clone()) cutorch.synchronize() end)
      pool:terminate()
      observe(x)
   end

   local ACTIONS = {
      optimise, optimise, infer, infer, inThread, failMidway, runOutOfMemory, function() infer() runOutOfMemory() end,
      function() observe(someResult()) observe(someResult()) end,
      function() input:resize(newInput():size()):copy(random(input:size())) infer() train() end,
      function() between(function() assert(not pcall(Tensor, 2 ^ 45)) end) end,
      train, train,
      function() net:forward(input) end,
      function() observe(net:forward(input)) end,
      function() input = newInput() train() end,
      function() input:copy(torch.FloatTensor(input:size()):uniform(-1, 1)) end,
      function() observe(definedView()) end,
      function() observe(definedView():clone():add(1)) end,
      function() local view = definedView() observe(view:sum(torch.random(view:dim()))) end,
      function() local view = definedView() observe((view:max(torch.random(view:dim())))) end,
      function() local x = someResult() observe(x:add(random(x:size())):cmul(x:mean(3):expandAs(x))) end,
      function() local x = someResult() x:narrow(2, 2, 2):copy(x:narrow(2, 1, 2)) observe(x) end,
      function() local x = someResult() observe(x:copy(x:transpose(3, 4))) end,
      function() local x = someResult() x[{1, 2, 1, 2}] = 3 note(torch.FloatTensor{x[{1, 1, 2, 1}]}) observe(x) end,
      function() local x = someResult() observe(Tensor(Storage(x:storage(), 2, 9))) end,
      function() someView():fill(0.5) end,
      function()
         local x, y = random(6, 24), random(6, 8)
         for _ = 1, torch.random(40) do
            local part = x:narrow(2, 4 * torch.random(4) + 1, 8)
            pick{
               function() part:addcmul(0.5, y, y):tanh() end,
               function() y:add(-0.5, part[torch.random(6)]:view(1, 8):expandAs(y)):clamp(-1, 1) end,
               function() y:copy(part:clone():sigmoid()) end,
               function() y:mm(part, random(8, 8)):div(3) end,
               function() x:sub(1, 3):copy(x:sub(2, 4)) end,
            }()
         end
         observe(x)
         observe(y)
      end,
      function() someLayer('weight').weight:select(2, 1):mul(-1) end,
      function() someLayer('weight').weight:storage()[2] = 0.3 end,
      function() net:getParameters():mul(0.9) end,
      function() if hasFFI then throughPointer(someLayer('weight').weight) end end,
      function() if hasFFI then throughAddress(input.data) end end,
      function() if hasFFI then throughAddress(function(x) return callC('data', x) end) end end,
      function() if hasFFI then local x = someResult() callC('mul', x, 0.5) observe(x) end end,
      function() if hasFFI then between(function(layer) callC('mul', layer.weight, -1) end) end end,
      function() if hasFFI then someResult():data() end end,
      function() if hasFFI then someResult():cdata() infer() end end,
      function() net = torch.deserialize(torch.serialize(net)) observe(net.output) end,
      function() net:double():type(class) train() end,
      function() net:clearState() train() end,
      function() assert(not pcall(net.forward, net, random(1, 3, 4, 4))) end,
      function() between(function(layer) layer.weight:mul(-1) layer.bias:add(0.1) end) end,
      function() between(function() input:mul(-1) end) end,
      function() between(function(layer) observe(layer.output) end) end,
      function() between(function() assert(not pcall(input.add, input, random(3))) collectgarbage() end) end,
      function()
         between(function()
            cutorch.reserveStreams(2, true)
            local from, to = cutorch.getStream(), torch.random(3) - 1
            cutorch.setStream(to)
            cutorch.streamWaitFor(to, {from})
         end)
      end,
   }
   for _ = 1, 25 do pick(ACTIONS)() end
   train()
   for _, layer in ipairs(net:listModules()) do
      if torch.isTensor(layer.output) then observe(layer.output) end
   end
   cutorch.synchronize()
   cutorch.setStream(0)
end

local observations = {}
for seed = tonumber(arg[1]), tonumber(arg[2]) do
   observations[seed] = {}
   run(seed, function(x) table.insert(observations[seed], x) end)
end
assert(shortages > 0 or not MEMORY, 'no step ran out of memory')
torch.save(arg[4], observations)
