--- Writes Caffe's files for tests, and lists networks that between them have every layer that loadcaffe converts.
local checks = require 'lib.checks'

local caffe = {}

local function varint(number)
   if number < 128 then return string.char(number) end
   return string.char(128 + number % 128) .. varint(math.floor(number / 128))
end

local function integer(tag, number) return varint(8 * tag) .. varint(number) end
local function nested(tag, bytes) return varint(8 * tag + 2) .. varint(#bytes) .. bytes end

local function raw(values, class)
   local file = torch.MemoryFile():binary()
   file['write' .. class](file, torch[class .. 'Tensor'](values:size()):copy(values):storage())
   return file:storage():string():sub(1, file:position() - 1)
end

local function blob(values, form)
   local sizes, header = values:size():totable(), ''
   if form.legacyShapes then
      for tag = 1, 4 do header = header .. integer(tag, sizes[#sizes + tag - 4] or 1) end
   else
      for _, size in ipairs(sizes) do header = header .. varint(size) end
      header = nested(7, nested(1, header))
   end
   if form.doubles then return header .. nested(8, raw(values, 'Double')) end
   if form.unpacked then return header .. raw(values, 'Float'):gsub('....', '\45%0') end
   return header .. nested(5, raw(values, 'Float'))
end

--- The bytes of a caffemodel, from a list of `{name, tensor...}`. `form` may ask for the `version` 0 or 1 of the
-- layout, `legacyShapes`, `doubles`, or floats that are `unpacked`.
function caffe.encode(layers, form)
   form = form or {}
   local nameTag, blobTag = unpack(({[0] = {1, 50}, {4, 6}, {1, 7}})[form.version or 2])
   local parts = {nested(1, 'test')}
   for _, layer in ipairs(layers) do
      local bytes = nested(nameTag, layer[1])
      for i = 2, #layer do bytes = bytes .. nested(blobTag, blob(layer[i], form)) end
      parts[#parts + 1] = nested(form.version and 2 or 100, form.version == 0 and nested(1, bytes) or bytes)
   end
   return table.concat(parts)
end

local function random(sizes)
   if type(sizes) == 'number' then return torch.FloatTensor{sizes} end
   local values = torch.FloatTensor(torch.LongStorage(sizes))
   return sizes.positive and values:uniform(0.5, 2) or values:uniform(-0.5, 0.5)
end

--- Writes a network of `caffe.networks`, and returns the paths of its two files and an input for it.
-- A layer is `{name, type, settings, blob...}`, where a blob is its sizes or its one value. Its `bottom` is the last
-- top by default, and its `top` its name.
function caffe.write(name, network)
   local lines = {('input: "data" input_shape { dim: %s }'):format(table.concat(network.input, ' dim: '))}
   local weights, last = {}, 'data'
   for _, layer in ipairs(network) do
      local bottoms, tops = layer.bottom or last, layer.top or layer[1]
      lines[#lines + 1] = ('layer { name: "%s" type: "%s" %s %s %s }'):format(
         layer[1], layer[2], bottoms:gsub('%S+', 'bottom: "%0"'), tops:gsub('%S+', 'top: "%0"'), layer[3] or '')
      last, weights[#weights + 1] = tops:match('%S*$'), {layer[1]}
      for i = 4, #layer do weights[#weights][i - 2] = random(layer[i]) end
   end
   return checks.writeFile(checks.temporary(name .. '.prototxt'), table.concat(lines, '\n')),
      checks.writeFile(checks.temporary(name .. '.caffemodel'), caffe.encode(weights)), random(network.input):mul(4)
end

local function conv(settings) return 'convolution_param { ' .. settings .. ' }' end
local function pool(settings) return 'pooling_param { ' .. settings .. ' }' end
local function fc(outputs, rest) return ('inner_product_param { num_output: %d %s }'):format(outputs, rest or '') end

caffe.networks = {
   alexnet = {
      input = {2, 3, 23, 20},
      {'conv1', 'Convolution', conv 'num_output: 8 kernel_size: 5 stride: 2', {8, 3, 5, 5}, {8}},
      {'relu1', 'ReLU', top = 'conv1'},
      {'norm1', 'LRN', 'lrn_param { local_size: 3 alpha: 0.2 beta: 0.6 }'},
      {'pool1', 'Pooling', pool 'pool: MAX kernel_size: 3 stride: 2'},
      {'conv2', 'Convolution', conv 'num_output: 6 kernel_size: 3 pad: 1 group: 2', {6, 4, 3, 3}, {6}},
      {'tanh2', 'TanH'},
      {'pool2', 'Pooling', pool 'pool: AVE kernel_size: 3 stride: 2 pad: 1'},
      {'fc3', 'InnerProduct', fc(7), {7, 54}, {7}},
      {'sigmoid3', 'Sigmoid'},
      {'drop3', 'Dropout', 'dropout_param { dropout_ratio: 0.3 }', top = 'sigmoid3'},
      {'fc4', 'InnerProduct', fc(5, 'bias_term: false'), {5, 7}},
      {'prob', 'Softmax'},
   },
   windows = {
      input = {2, 4, 13, 11},
      {'wide', 'Convolution', conv 'num_output: 6 kernel_h: 1 kernel_w: 3 stride_h: 2 stride_w: 1 pad_h: 0 pad_w: 2',
       {6, 4, 1, 3}, {6}},
      {'leaky', 'ReLU', 'relu_param { negative_slope: 0.1 }', top = 'wide'},
      {'dilated', 'Convolution', conv 'num_output: 6 kernel_size: 3 dilation: 2 pad: 2 group: 3 bias_term: false',
       {6, 2, 3, 3}},
      {'within', 'LRN', 'lrn_param { local_size: 3 alpha: 0.5 norm_region: WITHIN_CHANNEL }'},
      {'up', 'Deconvolution', conv 'num_output: 4 kernel_size: 4 stride: 2 pad: 1 group: 2', {6, 2, 4, 4}, {4}},
      {'overhang', 'Pooling', pool 'pool: AVE kernel_h: 3 kernel_w: 4 stride_h: 2 stride_w: 3'},
      {'clipped', 'Pooling', pool 'pool: MAX kernel_size: 2 stride: 2 pad: 1'},
      {'floor', 'Pooling', pool 'pool: MAX kernel_size: 2 stride: 2 ceil_mode: false'},
      {'prob', 'Softmax'},
   },
   resnet = {
      input = {3, 4, 6, 5},
      {'conv', 'Convolution', conv 'num_output: 4 kernel_size: 3 pad: 1 bias_term: false', {4, 4, 3, 3}},
      {'bn', 'BatchNorm', 'batch_norm_param { use_global_stats: true eps: 0.01 }', {4}, {4, positive = true}, 2.5,
       top = 'conv'},
      {'scale', 'Scale', 'scale_param { bias_term: true }', {4}, {4}, top = 'conv'},
      {'prelu', 'PReLU', '', {4}},
      {'sum', 'Eltwise', bottom = 'data prelu'},
      {'relu', 'ReLU', top = 'sum'},
      {'mean', 'Pooling', pool 'pool: AVE global_pooling: true'},
      {'fc', 'InnerProduct', fc(4), {4, 4}, {4}},
      {'fcbn', 'BatchNorm', '', {4}, {4, positive = true}, 1},
      {'fcscale', 'Scale', '', {4}},
      {'shared', 'PReLU', 'prelu_param { channel_shared: true }', {1}},
      {'gated', 'Scale', 'scale_param { axis: 0 }', bottom = 'sum shared'},
   },
   branches = {
      input = {2, 6, 5, 4},
      {'stem', 'Convolution', conv 'num_output: 6 kernel_size: 1', {6, 6, 1, 1}, {6}},
      {'rectified', 'ReLU'},
      {'difference', 'Eltwise', 'eltwise_param { coeff: 1 coeff: -2 coeff: 0.5 }', bottom = 'stem rectified data'},
      {'square', 'Eltwise', 'eltwise_param { operation: PROD }', bottom = 'stem stem'},
      {'largest', 'Eltwise', 'eltwise_param { operation: MAX }', bottom = 'square data'},
      {'planes', 'Concat', bottom = 'difference largest'},
      {'thirds', 'Slice', top = 'a b c'},
      {'rows', 'Concat', 'concat_param { axis: 2 }', bottom = 'c a b'},
      {'uneven', 'Slice', 'slice_param { axis: 3 slice_point: 1 }', top = 'left right'},
      {'columns', 'Concat', 'concat_param { axis: -1 }', bottom = 'right left'},
      {'copies', 'Split', top = 'one two'},
      {'batch', 'Concat', 'concat_param { axis: 0 }', bottom = 'one two'},
      {'most', 'Pooling', pool 'pool: MAX global_pooling: true'},
      {'flat', 'Flatten'},
   },
   segmenter = {
      input = {1, 3, 7, 6},
      {'up', 'Deconvolution', conv 'num_output: 4 kernel_size: 3 stride: 2 bias_term: false', {3, 4, 3, 3}},
      {'crop', 'Crop', 'crop_param { axis: 2 offset: 3 offset: 2 }', bottom = 'up data'},
      {'pairs', 'Reshape', 'reshape_param { shape { dim: 0 dim: 2 dim: -1 dim: 0 } }'},
      {'lines', 'Flatten', 'flatten_param { axis: 2 }'},
      {'prob', 'Softmax'},
      {'fc', 'InnerProduct', fc(3, 'axis: 2'), {3, 84}, {3}},
   },
   activations = {
      input = {2, 3, 4, 5},
      {'elu', 'ELU'},
      {'bnll', 'BNLL'},
      {'root', 'Power', 'power_param { power: 0.5 scale: 2 shift: 1 }'},
      {'exp', 'Exp', 'exp_param { base: 2 scale: 0.5 shift: -1 }'},
      {'centred', 'Power', 'power_param { shift: -1 }'},
      {'abs', 'AbsVal'},
      {'columns', 'Scale', 'scale_param { axis: 2 num_axes: 2 bias_term: true }', {4, 5}, {4, 5}},
   },
}

return caffe
