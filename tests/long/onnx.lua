--- A model whose weights pass protobuf's limit of 2 GB. It takes about 10 GB of memory.
local t = ...
local runtime = require 'lib.runtime'

t.test('weights past 2 GB go to external data, and the last row is right', function()
   runtime.need(t)
   local rows, path = 540000, t.temporary('large.onnx')
   local model = nn.LookupTable(1, 1):float()
   model.weight, model.gradWeight = torch.FloatTensor(rows, 1024):uniform(), nil
   t.equal(require('onnx').export(model, torch.LongTensor{1, 2}, path).data, path .. '.data')
   runtime.compare(t, path, model, torch.LongTensor{rows, 1, 300000}, 0)
end)
