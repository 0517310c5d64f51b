--- What each release saved, by tests/released/write.lua, opens whole and goes on as it would have.
local t = ...
require 'cudnn'
require 'nngraph'
require 'optim'

local function quartic(w) return (w - 1):pow(4):sum(), (w - 1):pow(3) * 4 end

local function test(file, name, body)
   t.test(file .. ': ' .. name, function() body(torch.load(t.root .. '/tests/released/' .. file)) end)
end

for _, file in ipairs{'898f455.t7', '898f455.ascii.t7'} do
   test(file, 'models give their outputs, and train', function(saved)
      for _, model in pairs(saved.models) do
         t.close(model.net:forward(model.input), model.output, 1e-5)
         model.net:training()
         model.net:backward(model.input, model.net:forward(model.input):clone())
      end
   end)

   test(file, "optimisers take their next step, and adamax's state gains Torch7's shape", function(saved)
      t.equal(saved.optimisers.adamax.state.max:dim(), 1)
      for name, entry in pairs(saved.optimisers) do
         t.close(optim[name](quartic, entry.weights, entry.state), entry.next, 1e-12)
      end
      t.close(saved.optimisers.adamax.state.max:size():totable(), {2, 5})
   end)

   test(file, "the confusion matrix counts on, and gains Torch7's buffers", function(saved)
      saved.confusion:batchAdd(torch.eye(2), torch.Tensor{1, 2})
      t.close(saved.confusion._mat_flat, {2, 1, 0, 1})
   end)

   test(file, 'generators go on', function(saved)
      torch.setRNGState(saved.random.state)
      cutorch.setRNGState(saved.random.cudaState)
      t.close(torch.rand(3), saved.random.next)
      t.close(torch.CudaTensor(3):uniform(), saved.random.cudaNext)
   end)
end
