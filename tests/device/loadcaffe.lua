--- loadcaffe's two back ends on the Cuda types give what nn does on the CPU.
local t = ...
require 'cunn'
require 'loadcaffe'
local caffe = require 'lib.caffe'

local function passes(net, input)
   net:evaluate()
   local output = net:forward(input):clone()
   local slope = torch.range(1, output:nElement()):sin():typeAs(output):viewAs(output)
   return output, net:backward(input, slope)
end

for name, network in pairs(caffe.networks) do
   t.test(name, function()
      local prototxt, caffemodel, input = caffe.write(name, network)
      local output, gradient = passes(loadcaffe.load(prototxt, caffemodel), input:double())
      for _, backend in ipairs{'nn', 'cudnn'} do
         local net = loadcaffe.load(prototxt, caffemodel, backend)
         if backend == 'nn' then net:cuda() end
         local gotOutput, gotGradient = passes(net, input:cuda())
         t.close(gotOutput, output, 2e-5)
         t.close(gotGradient, gradient, 2e-5)
      end
   end)
end

t.test("cudnn's modules are used where the original used them", function()
   local prototxt, caffemodel = caffe.write('net', caffe.networks.alexnet)
   local net = loadcaffe.load(prototxt, caffemodel, 'cudnn')
   for position, name in pairs{'SpatialConvolution', 'ReLU', 'SpatialCrossMapLRN', [13] = 'SoftMax'} do
      t.equal(torch.type(net:get(position)), 'cudnn.' .. name)
   end
   t.equal(net:get(5).groups, 2)
end)
