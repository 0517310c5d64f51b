--- Names the nodes of a finished graph, and saves it.
local lists = require 'onnx.lists'
local native = require 'torch7rs.onnx'
local types = require 'onnx.types'

local OPSET = 17

-- Lua's numbers do not say whether they are whole. These are the attributes of that opset that hold floats.
local IS_FLOAT = lists.set [[
   activation_alpha activation_beta alpha beta bias clip cubic_coeff_a epsilon extrapolation_value gamma high lambd low
   mean momentum scale seed spatial_scale value_float value_floats weights
]]

-- What the dimensions of an input are called, by its rank. One of three may be a picture, or sequences in either order.
local DIMENSIONS = {
   {'batch'}, {'batch'}, [4] = {'batch', 'channels', 'height', 'width'},
   [5] = {'batch', 'channels', 'depth', 'height', 'width'},
}

local Writer = {}
Writer.__index = Writer

-- A name that is taken gets a number: `a`, `a#2`.
function Writer:claim(name)
   name = name:gsub('[^%w_.:/-]', '_')
   self.uses[name] = (self.uses[name] or 0) + 1
   return self.uses[name] == 1 and name or name .. '#' .. self.uses[name]
end

-- As in `2.1/nn.Linear/Gemm`, or with the name that the layer was given, `2.1:decoder/nn.Linear/Gemm`.
function Writer:nameIn(frame, name)
   local label = type(frame.label) == 'string' and ':' .. frame.label or ''
   return self:claim(('%s%s/%s'):format(frame.path and frame.path .. label .. '/' or '', torch.type(frame.layer), name))
end

function Writer:addNode(name, op, inputs, outputs, attributes)
   local listed = {}
   for key, value in pairs(attributes or {}) do listed[#listed + 1] = {key, IS_FLOAT[key] or false, value} end
   table.sort(listed, function(a, b) return a[1] < b[1] end)
   self.nodes[#self.nodes + 1] = {name, op, inputs, outputs, listed}
end

function Writer:addInitializer(name, typeName, shape, elements)
   table.insert(self.initializers, {name, types.CODES[typeName], shape})
   table.insert(self.weights, elements)
   return name
end

function Writer:literal(typeName, shape, numbers)
   local text = table.concat(lists.map(numbers, function(number) return ('%.17g'):format(number) end), ',')
   local key = ('%s%s%s'):format(typeName, #shape == 0 and ':' or '/', text)
   self.stored[key] = self.stored[key] or self:addInitializer(self:claim('constant/' .. typeName), typeName, shape,
      torch.getconstructortable(types.CLASSES[typeName])(numbers))
   return self.stored[key]
end

-- Data that is used with several shapes is stored once, and reshaped.
function Writer:data(node)
   local stored, shape = self.stored[node.data], node.shapes[1]
   if stored and lists.equal(stored.shape, shape) then return stored.name end
   local name = self:nameIn(node.frame, node.name or 'constant')
   if stored and node.data.elements:nElement() > 64 then
      self:addNode(name, 'Reshape', {stored.name, self:literal('int64', {#shape}, shape)}, {name})
      return name
   end
   self.stored[node.data] = {name = name, shape = shape}
   return self:addInitializer(name, node.type, shape, node.data.elements)
end

-- Writes a node whose inputs are written, and returns the name of its result, or a list for several.
function Writer:write(node, outputName)
   local inputs = lists.map(node.inputs, function(input) return input and self.names[input] or '' end)
   if node.op == '#input' then return self.names[node] end
   if node.op == '#output' then return inputs[1][node.attributes.slot] end
   if node.op == '#ints' then return self:literal('int64', {#node.lists[1]}, node.lists[1]) end
   if node.op == '#scalar' then return self:literal(node.type, {}, {node.numbers[1]}) end
   if node.op == '#data' then return self:data(node) end
   local name = self:nameIn(node.frame, node.op)
   local outputs = node.count and lists.make(node.count, function(slot) return name .. '@' .. slot end)
   self:addNode(name, node.op, inputs, outputs or {outputName or name}, node.attributes)
   return outputs or outputName or name
end

-- `{name, type, dimensions}`. A size that differs between traces has a name, which is the same wherever it is.
function Writer:describe(node, name, isInput)
   local rank = #node.shapes[1]
   return {name, types.CODES[node.type], lists.make(rank, function(dim)
      local sizes = lists.column(node.shapes, dim)
      if lists.isConstant(sizes) and not node.ragged then return sizes[1] end
      local key = node.ragged and name or table.concat(sizes, ' ')
      self.dimensions[key] = self.dimensions[key]
         or self:claim(isInput and (DIMENSIONS[rank] or {})[dim] or ('%s_dim%d'):format(name, dim))
      return self.dimensions[key]
   end)}
end

--- Saves a graph from resolve.lua. Returns `{inputs, outputs, nodes, data}`: two lists of `{name, type, sizes}`, a
-- count, and the path of the weights if they went to a second file, as they do past `limit` bytes.
return function(graph, path, limit)
   local self = setmetatable({nodes = {}, initializers = {}, weights = {}, uses = {}, stored = {}, names = {},
      dimensions = {}}, Writer)
   local inputs = lists.map(graph.inputs, function(node)
      self.names[node] = self:claim(node.name)
      return self:describe(node, self.names[node], true)
   end)
   local outputNames = {}
   local outputs = lists.map(graph.outputs, function(node, i)
      local name = self:claim(graph.outputNames[i])
      outputNames[node] = outputNames[node] or name
      return self:describe(node, name)
   end)
   for _, node in ipairs(graph.order) do self.names[node] = self:write(node, outputNames[node]) end
   for i, node in ipairs(graph.outputs) do
      local name = outputs[i][1]
      if self.names[node] ~= name then self:addNode(name, 'Identity', {self.names[node]}, {name}) end
   end

   local title = torch.type(graph.inputs[1].frame.layer)
   local isSplit = native.save(path, OPSET, title, inputs, outputs, self.nodes, self.initializers, self.weights, limit)
   local function named(entry) return {name = entry[1], type = types.NAMES[entry[2]], sizes = entry[3]} end
   return {inputs = lists.map(inputs, named), outputs = lists.map(outputs, named), nodes = #self.nodes,
      data = isSplit and path .. '.data' or nil}
end
