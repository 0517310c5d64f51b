--- `th --export FILE OUT.onnx`: makes up inputs of the given sizes, exports the model, and says what it wrote.
local loadModel = require 'torch.checkpoint.models'

-- Floats on both sides of zero exercise a layer best. A model that takes its indices as floats needs the others.
local SIGNED, INDICES = {-1, 1}, {1, 2}

local function example(input, class, range)
   if not input.sizes then
      local nest = {}
      for i, each in ipairs(input) do nest[i] = example(each, class, range) end
      return nest
   end
   local sizes = torch.LongStorage(input.sizes)
   if input.element == 'Float' or input.element == 'Double' then
      return torch.FloatTensor(sizes):uniform(unpack(range)):type(class)
   end
   return torch[(class:match('Cuda') or '') .. input.element .. 'Tensor']():resize(sizes):fill(1)
end

local function describe(entry) return ('%s: %s[%s]'):format(entry.name, entry.type, table.concat(entry.sizes, ', ')) end

local function report(target, summary)
   local lines = {('%s: %d node%s%s'):format(
      target, summary.nodes, summary.nodes == 1 and '' or 's', summary.data and ', and ' .. summary.data or '')}
   for _, entry in ipairs(summary.inputs) do lines[#lines + 1] = describe(entry) end
   for _, entry in ipairs(summary.outputs) do lines[#lines + 1] = describe(entry) end
   for _, note in ipairs(summary.notes) do lines[#lines + 1] = note end
   io.stderr:write(table.concat(lines, '\n  '), '\n')
end

--- Takes what options.lua gives.
return function(options)
   require 'onnx'
   local model = loadModel(options.source, options.model)
   local input = options.inputs[2] and options.inputs or options.inputs[1]
   local function examples(class)
      if class == 'torch.HalfTensor' then model:float() end
      class = (class == 'torch.DoubleTensor' or class and class:find('Cuda')) and class or 'torch.FloatTensor'
      if not class:find('Cuda') then torch.setdefaulttensortype(class) end
      torch.manualSeed(1)
      return example(input, class, SIGNED), example(input, class, INDICES)
   end
   report(options.target, require 'onnx.model'(model, examples, options.target, options))
end
