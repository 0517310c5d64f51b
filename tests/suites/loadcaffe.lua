--- loadcaffe, on the CPU. OpenCV is the reference for Caffe's arithmetic.
local t = ...
require 'loadcaffe'
local caffe = require 'lib.caffe'

local function load(text, weights, form)
   return loadcaffe.load(t.writeFile(t.temporary('net.prototxt'), text),
                         t.writeFile(t.temporary('net.caffemodel'), caffe.encode(weights or {}, form)))
end

local function build(network)
   local prototxt, caffemodel, input = caffe.write('net', network)
   local net = loadcaffe.load(prototxt, caffemodel)
   net:evaluate()
   return net, input:double()
end

local function describe(net)
   local words = {}
   for i, module in ipairs(net.modules) do words[i] = module.name .. ':' .. torch.type(module) end
   return table.concat(words, ' ')
end

local function numbers(line)
   local list = {}
   for word in line:gmatch('%S+') do list[#list + 1] = tonumber(word) end
   return list
end

t.test('networks give what OpenCV gives', function()
   if select(2, t.shell('python3 -c "import cv2; cv2.dnn.readNetFromCaffe"')) ~= 0 then
      t.skip('python3 lacks opencv-python 4')
   end
   local outputs, command = {}, {'python3', t.quote(t.root .. '/tests/lib/opencv_caffe.py')}
   for name, network in pairs(caffe.networks) do
      local prototxt, caffemodel, input = caffe.write(name, network)
      local net = loadcaffe.load(prototxt, caffemodel)
      net:evaluate()
      outputs[name], command[#command + 1] = net:forward(input:double()), t.quote(t.temporary(name))
      t.writeFile(t.temporary(name .. '.input'),
                  table.concat(network.input, ' ') .. '\n' .. table.concat(input:view(-1):totable(), ' '))
   end
   local printed, status = t.shell(table.concat(command, ' '))
   assert(status == 0, printed)
   for name, output in pairs(outputs) do
      local sizes, values = t.readFile(t.temporary(name .. '.output')):match('(.*)\n(.*)')
      local finished, problem = pcall(t.close, output, torch.Tensor(numbers(values)):view(unpack(numbers(sizes))), 2e-5)
      assert(finished, ('%s: %s'):format(name, problem))
   end
end)

for name, network in pairs(caffe.networks) do
   t.test(name .. ' has the right gradient, and survives a cast and a save', function()
      local net, input = build(network)
      local output = net:forward(input):clone()
      local slope, direction = torch.randn(output:size()), torch.randn(input:size())
      local analytic = net:backward(input, slope:clone()):dot(direction)
      local function moved(step) return net:forward(input + direction * step):dot(slope) end
      t.close(analytic, (moved(1e-7) - moved(-1e-7)) / 2e-7, 1e-5)
      t.close(torch.deserialize(torch.serialize(net:clearState():float())):forward(input:float()), output, 2e-5)
   end)
end

t.test("a chain is a Sequential of the original's modules, which also takes a lone sample", function()
   local net, input = build(caffe.networks.alexnet)
   t.equal(describe(net), 'conv1:nn.SpatialConvolution relu1:nn.ReLU norm1:nn.SpatialCrossMapLRN '
      .. 'pool1:nn.SpatialMaxPooling conv2:nn.SpatialConvolution tanh2:nn.Tanh pool2:nn.SpatialAveragePooling '
      .. 'torch_view:nn.View fc3:nn.Linear sigmoid3:nn.Sigmoid drop3:nn.Dropout fc4:nn.Linear prob:nn.SoftMax')
   t.equal(tostring(net:get(1)), 'nn.SpatialConvolution(3 -> 8, 5x5, 2,2)')
   t.equal(net:get(2).inplace, true)
   t.close(net:forward(input)[2]:clone(), net:forward(input[2]), 1e-12)
   local values, gradients = net:getParameters()
   t.equal(values:nElement(), 608 + 222 + 385 + 35)
   t.equal(gradients:norm(), 0)
end)

t.test('a network that branches is a graph of named layers, with its inputs and outputs in order', function()
   local net = load [[
      layer { name: "in" type: "Input" top: "b" top: "a" input_param { shape { dim: 1 dim: 2 } } }
      layer { name: "z" type: "ReLU" bottom: "a" top: "z" }
      layer { name: "y" type: "Eltwise" bottom: "a" bottom: "b" top: "y" eltwise_param { coeff: [1, -1] } }
      layer { name: "x" type: "AbsVal" bottom: "b" top: "x" }
      layer { name: "quiet" type: "Silence" bottom: "x" }]]
   local a = torch.Tensor{{-1, 2}}
   local outputs = net:forward{torch.Tensor{{10, 20}}, a}
   t.equal(torch.type(net), 'nn.gModule')
   t.equal(#outputs, 2)
   t.close(outputs[1], {{0, 2}})
   t.close(outputs[2], {{-11, -18}})
   t.close(a, {{-1, 2}})
   t.equal(net:findModules('nn.ReLU')[1].name, 'z')
end)

local function single(kind, settings, input, ...)
   return build{input = input:size():totable(), {'it', kind, settings, ...}}
end

t.test('layers that OpenCV lacks or computes otherwise follow Caffe', function()
   local x = torch.Tensor{{{{1, 3}, {0, 4}}, {{0, 0}, {0, 0}}}}
   local stochastic = single('Pooling', 'pooling_param { pool: STOCHASTIC kernel_size: 2 }', x)
   t.close(stochastic:forward(x):view(2), {26 / 8, 0}, 1e-12)
   t.close(single('Log', 'log_param { base: 2 shift: 1 }', x):forward(x)[1][1][1], {1, 2}, 1e-12)
   t.close(single('Clip', 'clip_param { min: 0.5 max: 2 }', x):forward(x)[1][1], {{1, 2}, {0.5, 2}})
   t.close(single('Bias', 'bias_param { num_axes: 0 }', x, 2):forward(x), x + 2)

   local row = torch.Tensor{{1, 10}}
   local transposed = load('input: "x" input_shape { dim: [1, 2] } layer { name: "fc" type: "InnerProduct" bottom: "x" '
      .. 'top: "y" inner_product_param { num_output: 3 transpose: true bias_term: false } }',
      {{'fc', torch.Tensor{{1, 2, 3}, {4, 5, 6}}}})
   t.close(transposed:forward(row), {{41, 52, 63}})

   local rows = torch.Tensor{{1}, {3}}
   t.close(single('BatchNorm', 'batch_norm_param { use_global_stats: false eps: 0 }', rows, 5, 5, 1):forward(rows),
           {{-1}, {1}}, 1e-12)
   t.close(single('BatchNorm', 'batch_norm_param { eps: 4 }', rows, 5, 5, 0):forward(rows), rows / 2)
end)

local OLD = [[
name: "Old"  input: "data"  input_dim: 1  input_dim: 2  input_dim: 3  input_dim: 3
layers { bottom: "data" top: "c" name: "c" type: CONVOLUTION blobs_lr: 1 blobs_lr: 2
         convolution_param { num_output: 2 kernel_size: 2 weight_filler { type: "gaussian" std: 0.01 } } }
layers { bottom: "c" top: "f" name: "f" type: INNER_PRODUCT inner_product_param { num_output: 3 } }
layers { bottom: "f" top: "p" name: "p" type: SOFTMAX }
]]

local function oldWeights()
   return {{'c', torch.randn(2, 2, 2, 2):float(), torch.randn(2):float()},
           {'f', torch.randn(3, 8):float(), torch.randn(3):float()}}
end

local function flattened(weights)
   return torch.cat{weights[1][2]:view(-1), weights[1][3], weights[2][2]:view(-1), weights[2][3]}
end

t.test('every layout of a caffemodel gives the same weights', function()
   local weights = oldWeights()
   for _, form in ipairs{
      {}, {version = 1, legacyShapes = true}, {version = 0, legacyShapes = true}, {doubles = true}, {unpacked = true},
   } do
      t.close(load(OLD, weights, form):getParameters(), flattened(weights))
   end
end)

t.test('a prototxt may be typed in any way that protobuf reads', function()
   local weights = oldWeights()
   local expected = tostring(load(OLD, weights))
   for _, text in ipairs{
      '\239\187\191' .. OLD:gsub('\n', '\r\n'), OLD:gsub('\n', ' # caf\233 { "\r'), OLD:gsub('"', "'"),
      OLD:gsub('%s+', '\t'),
      OLD:gsub(' {', ': <'):gsub('}', '>;'), OLD:gsub(': ', ' :\n'), OLD:gsub('name: "c"', 'name: "" "\\143",'),
      OLD:gsub('kernel_size: 2', 'kernel_size: [0x2, 02] stride: []'), (OLD:gsub('0%.01', '- 1.e-2f')),
   } do
      t.equal(tostring(load(text, weights)), expected)
   end
end)

t.test('a definition for training gives the network that it tests', function()
   local net = load([[
      layer { name: "d" type: "Data" top: "data" top: "label" include { phase: TRAIN } data_param { source: "a" } }
      layer { name: "d" type: "Data" top: "data" top: "label" include { phase: TEST } data_param { source: "b" } }
      layer { name: "noise" type: "Python" bottom: "data" top: "data" exclude { phase: TEST } }
      layer { name: "staged" type: "TanH" bottom: "data" top: "data" include { stage: "other" } }
      layer { name: "f" type: "InnerProduct" bottom: "data" top: "f" param { name: "w" lr_mult: 1 }
              inner_product_param { num_output: 2 } }
      layer { name: "g" type: "InnerProduct" bottom: "f" top: "g" param { name: "w" }
              inner_product_param { num_output: 2 } }
      layer { name: "top1" type: "Accuracy" bottom: "g" bottom: "label" top: "top1" }
      layer { name: "loss" type: "SoftmaxWithLoss" bottom: "g" bottom: "label" }]],
      {{'f', torch.eye(2), torch.ones(2)}, {'g', torch.eye(2), torch.ones(2)}, {'unused', torch.ones(1)}})
   t.equal(describe(net), 'torch_view:nn.View f:nn.Linear g:nn.Linear loss:nn.SoftMax')
   t.equal(net:getParameters():nElement(), 4 + 2 + 2)
end)

t.test('the network has the default type, and the generator moves on as if its weights had been drawn', function()
   local weights = {{'f', torch.randn(40, 30), torch.randn(40)}}
   torch.setdefaulttensortype('torch.FloatTensor')
   torch.manualSeed(5)
   nn.Linear(30, 40)
   local expected = torch.random()
   torch.manualSeed(5)
   local net = load('input: "x" layer { name: "f" type: "InnerProduct" bottom: "x" top: "y" '
      .. 'inner_product_param { num_output: 40 } }', weights)
   t.equal(torch.random(), expected)
   t.equal(net:get(2).weight:type(), 'torch.FloatTensor')
end)

t.test('it writes no file, and a name stays text', function()
   local name = [[x'}) os.exit(3) --%s]]
   local net = load(('input: "a" layer { name: "%s" type: "ReLU" bottom: "a" top: "b" }'):format(name))
   t.equal(net:get(1).name, name)
   t.equal(t.shell('ls ' .. t.quote(t.temporary(''))), 'net.caffemodel\nnet.prototxt\n')
end)

t.test('an error names the file, the line and the layer', function()
   local weights = oldWeights()
   for _, case in ipairs{
      {'SOFTMAX', 'ROI_POOLING roi_param { size: 7 }', "net.prototxt:5: layer 'p': unknown type 'ROI_POOLING'"},
      {'kernel_size: 2', 'kernel_size: 2 strde: 2', "net.prototxt:2: layer 'c': unknown field 'strde'"},
      {'kernel_size: 2', 'kernel_size: 2.5', "expected an integer from 1 for 'kernel_size', got 2.5"},
      {'kernel_size: 2', 'kernel_h: 4 kernel_w: 1', "layer 'c': expected a blob of 2xNx4x1 in ", 'got 2x2x2x2'},
      {'kernel_size: 2', 'kernel_size: 2 bias_term: false', 'expected 1 blobs in ', 'got 2'},
      {'kernel_size: 2', '', "'kernel_size' is missing"},
      {'num_output: 3', 'num_output: 3 num_output: 3', "'num_output' is given 2 times"},
      {'name: "f"', 'name: "g"', "layer 'g': ", 'net.caffemodel has no weights for it'},
      {'bottom: "f"', 'bottom: "e"', "no layer before it makes its bottom 'e'"},
      {'SOFTMAX }', 'SOFTMAX', "net.prototxt:6: expected a field or the '}' of the block on line 5, but the file ends"},
      {'layers { bottom: "f"', 'layer { bottom: "f"', "mixes 'layer' with the older 'layers'"},
      {'^', '\255\254', 'net.prototxt:1: expected a field, got the byte 255'},
      {'"f"', '“f”', "net.prototxt:4: expected a value, got the character '“', which is not ASCII"},
      {'^', ('a {'):rep(1000), 'nested more than 100 deep'},
      {'.+', '', 'it has no layers'},
   } do
      t.raises(function() load((OLD:gsub(case[1], case[2])), weights) end, unpack(case, 3))
   end
   local prototxt = t.writeFile(t.temporary('old.prototxt'), OLD)
   t.raises(function() loadcaffe.load(prototxt, 'absent') end, 'loadcaffe: cannot read absent')
   t.raises(function() loadcaffe.load('absent', prototxt) end, 'loadcaffe: cannot read absent')
   t.raises(function() loadcaffe.load(prototxt, prototxt) end, 'old.prototxt is cut short, damaged, or not a caffe')
   t.raises(function() loadcaffe.load(prototxt, prototxt, 'ccn2') end, "unknown back end 'ccn2'")
end)

t.test('a caffemodel that is cut anywhere is an error that names it', function()
   local prototxt, path = t.writeFile(t.temporary('old.prototxt'), OLD), t.temporary('cut.caffemodel')
   for _, form in ipairs{{}, {version = 1, legacyShapes = true, unpacked = true}} do
      local bytes = caffe.encode(oldWeights(), form)
      for length = 0, #bytes - 1 do
         t.raises(function() loadcaffe.load(prototxt, t.writeFile(path, bytes:sub(1, length))) end, 'cut.caffemodel')
      end
   end
end)

t.test('a caffemodel of the convolutional trunk alone gives that trunk, with a notice', function()
   local prototxt, caffemodel = caffe.write('net', {
      input = {1, 1, 5, 5},
      {'c1', 'Convolution', 'convolution_param { num_output: 1 kernel_size: 1 }'}, {'r1', 'ReLU'},
      {'c2', 'Convolution', 'convolution_param { num_output: 1 kernel_size: 1 }'}, {'r2', 'ReLU'},
      {'f', 'InnerProduct', 'inner_product_param { num_output: 2 }'}, {'p', 'Softmax'},
   })
   local function loading(names)
      local layers = {}
      for name in names:gmatch('%S+') do
         layers[#layers + 1] = name:find('^c') and {name, torch.ones(1, 1, 1, 1), torch.ones(1)} or {name}
      end
      local code = ('io.write(require("loadcaffe").load(%q, %q):size(), " layers")')
         :format(prototxt, t.writeFile(caffemodel, caffe.encode(layers)))
      return (t.shell(t.interpreter() .. ' -e ' .. t.quote(code)))
   end
   t.contains(loading 'c1 r1 c2 r2', "net.caffemodel ends before 'f', so the network ends with 'r2'\n4 layers")
   for names, lacking in pairs{['c1 r1'] = 'c2', ['r1 c2 r2'] = 'c1', ['c1 r1 c2'] = 'f', ['c1 r1 c2 r2 f p'] = 'f'} do
      t.contains(loading(names), ("layer '%s': %s has no weights for it"):format(lacking, caffemodel))
   end
end)

t.test('damaged files load, or are refused by name', function()
   local function damaged(bytes, alphabet)
      local at, pick = torch.random(#bytes), torch.random(#(alphabet or 'x'))
      local insert = alphabet and alphabet:sub(pick, pick):rep(torch.random(3)) or string.char(torch.random(0, 255))
      return bytes:sub(1, at - 1) .. insert .. bytes:sub(at + torch.random(0, 2))
   end
   for name, network in pairs(caffe.networks) do
      local prototxt, caffemodel = caffe.write(name, network)
      local text, bytes = t.readFile(prototxt), t.readFile(caffemodel)
      for round = 1, 150 do
         t.writeFile(prototxt, round % 2 == 0 and damaged(text, '0123456789-{}[]:"\\ .e') or text)
         t.writeFile(caffemodel, round % 2 == 1 and damaged(bytes) or bytes)
         local finished, problem = pcall(loadcaffe.load, prototxt, caffemodel)
         assert(finished or problem:find(name .. '%.%l+') and not problem:find('%.lua:%d+: attempt'), problem)
      end
   end
end)
