--- The workloads of the GPU benchmark, in order and by name.
-- `prepare(size, class)` builds one in that tensor class, with each size from `size(full, small)`. It gives
--    inputs, weights   the tensors that the peer's function of the same name starts from
--    step              the call to time, which returns its result
--    results           optionally, a function that gives the tensors to compare in place of that result
-- Each of a workload's rows is our precision and a mode of modes.py to compare it with. A row's `floor` is the
-- milliseconds that an H100 needs for the arithmetic or the memory traffic alone.
local workloads = {}

-- A round is `calls` calls and a synchronisation. The time is the median round's, per call.
local DEFAULTS = {calls = 10, warmups = 3, rounds = 31}

-- With the CPU standing in for the GPU, a run is only a rehearsal.
local ONCE = (os.getenv('CUTORCH_DEVICE') or ''):find('^cpu') and {calls = 1, warmups = 1, rounds = 1} or {}

local function add(name, title, source, workload)
   local module, builder = source:match('(.*)%.(.*)')
   for key, value in pairs(DEFAULTS) do workload[key] = math.min(ONCE[key] or math.huge, workload[key] or value) end
   workload.name, workload.title, workload.isNetwork = name, title, module == 'inference' or module == 'training'
   function workload.prepare(...) return require(module)[builder](...) end
   workloads[#workloads + 1], workloads[name] = workload, workload
end

local DEFAULT, BEST_TF32, BEST_BF16 = {'fp32', 'default'}, {'tf32', 'best'}, {'bf16', 'best'}

add('train_resnet', 'ResNet-50 training step, 64x3x224x224', 'training.resnet50', {
   DEFAULT, BEST_TF32, BEST_BF16, {'fp32', 'eager', floor = 11.4}, {'tf32', 'eager', floor = 3.8},
   calls = 2, rounds = 7,
})
add('resnet_64', 'ResNet-50 forward, 64x3x224x224', 'inference.resnet_64', {DEFAULT, BEST_TF32, BEST_BF16, rounds = 7})
add('resnet_1', 'ResNet-50 forward, 1x3x224x224', 'inference.resnet_1', {DEFAULT, BEST_TF32, BEST_BF16, rounds = 15})
add('train_pix2pix', "pix2pix's U-Net training step, 1x3x256x256", 'training.pix2pix',
    {DEFAULT, BEST_TF32, BEST_BF16, calls = 4, rounds = 11})
add('style', 'style transfer forward, 1x3x720x1280', 'inference.style', {DEFAULT, BEST_TF32, BEST_BF16, rounds = 7})
add('train_mlp', 'MLP training step, 784-1024-1024-10, batch 128', 'training.mlp', {DEFAULT, BEST_TF32, BEST_BF16})
add('train_lstm', 'LSTM training step, 2x128, 50 steps of 50, against `nn.LSTM`', 'training.lstm',
    {DEFAULT, BEST_TF32, BEST_BF16, calls = 2, rounds = 9})
add('train_unrolled', 'LSTM training step, 2x128, 50 steps of 50, both unrolled', 'training.lstm',
    {{'fp32', 'eager', floor = 0.069}, calls = 2, rounds = 9})

add('upconv_7', 'upconv_7 forward, 1x3x256x256', 'inference.upconv_7',
    {{'fp32', 'eager', floor = 0.48}, {'tf32', 'compiled', floor = 0.16}, {'fp16', 'compiled', floor = 0.087}})
add('upcunet', 'upcunet forward, 1x3x256x256', 'inference.upcunet',
    {{'fp32', 'eager', floor = 0.59}, {'tf32', 'compiled', floor = 0.2}})
add('vgg_7', 'vgg_7 forward, 8x3x256x256', 'inference.vgg_7', {{'tf32', 'eager', floor = 0.67}, rounds = 15})
add('train_upconv', 'upconv_7 training step, 16x3x64x64', 'training.upconv_7',
    {{'fp32', 'eager', floor = 1.09}, rounds = 15})

for _, op in ipairs{
   {'add_256', '`add`, 256 floats', 0.0038, calls = 500}, -- the floor is a bare launch
   {'add', '`add`, 2^26 floats', 0.268},
   {'copy', '`copy`, 2^26 floats', 0.179},
   {'sum', '`sum`, 2^26 floats', 0.089},
   {'sum_columns', '`sum` of each column, 8192x8192', 0.089},
   {'sum_rows', '`sum` of each row, 8192x8192', 0.089},
   {'softmax', 'softmax, 8192x8192', 0.179},
   {'transpose', 'transposed copy, 8192x8192', 0.179},
   {'sort', '`sort`, 2^24 floats', 0.089},
} do
   add(op[1], op[2], 'tensors.' .. op[1], {{'fp32', 'eager', floor = op[3]}, calls = op.calls})
end

-- The floor is the time to read each 64 bytes of the weight that the batch needs.
add('sparse_linear', 'SparseLinear forward, 1024x100 of 10^6 to 256', 'sparse.sparse_linear',
    {{'fp32', 'eager', floor = 0.275}})

-- The floor is the time to open CUDA's context and libraries. The call that is compared warms the caches.
add('start', 'process start to first convolution', 'inference.start',
    {{'fp32', 'eager', floor = 300}, calls = 1, warmups = 0, rounds = 3})
workloads.start.isNetwork = false

return workloads
