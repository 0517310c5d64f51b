--- Layers that join, cut or reshape blobs.
local modules = require 'loadcaffe.modules'

local layers = {}

-- The axis, which old files give under another name.
local function axisOr(step, oldName) return step:axis(step.p.values[oldName] and oldName or 'axis', 1) end

layers.concat = {settings = 'concat_param', bottoms = {1, math.huge}, convert = function(step)
   local axis = axisOr(step, 'concat_dim')
   step.isFresh = #step.ranks > 1
   if #step.ranks == 1 then return nn.Identity() end
   return axis == 0 and nn.JoinTable(1) or nn.JoinTable(axis, step.rank - 1)
end}

layers.split = {anyTops = true, convert = function(step)
   if #step.layer.tops == 1 then return nn.Identity() end
   local copies = nn.ConcatTable()
   for _ in ipairs(step.layer.tops) do copies:add(nn.Identity()) end
   return copies
end}

layers.slice = {settings = 'slice_param', anyTops = true, convert = function(step, p)
   local axis, points, count = axisOr(step, 'slice_dim'), p:all('slice_point', 'size'), #step.layer.tops
   if points[1] and #points ~= count - 1 then
      step.fail("expected %d of 'slice_point' for %d tops, got %d", count - 1, count, #points)
   end
   return count == 1 and nn.Identity() or modules.Slice(axis, count, points)
end}

layers.crop = {settings = 'crop_param', bottoms = {2, 2}, isFresh = true, convert = function(step, p)
   local axis, given, offsets = step:axis('axis', 2), p:all('offset', 'count'), {}
   if #given > 1 and #given ~= step.rank - axis then
      step.fail("expected 1 or %d of 'offset', got %d", step.rank - axis, #given)
   end
   for i = 1, step.rank - axis do offsets[i] = given[i] or given[1] or 0 end
   return modules.Crop(axis, offsets)
end}

layers.flatten = {settings = 'flatten_param', convert = function(step)
   local first, last = step:axis('axis', 1), step:axis('end_axis', -1)
   if last < first then step.fail("'end_axis' comes before 'axis'") end
   if first == 1 and last == step.rank - 1 then return nn.View(-1):setNumInputDims(last), 2 end
   return modules.Reshape({-1}, first, last - first + 1), step.rank - (last - first)
end}

layers.reshape = {settings = 'reshape_param', convert = function(step, p)
   local sizes, first = p:block('shape'):all('dim', 'integer'), p:get('axis', 'integer', 0)
   if first < 0 then first = first + step.rank + 1 end
   local count = p:get('num_axes', 'integer', -1)
   if count == -1 then count = step.rank - first end
   if first < 0 or count < 0 or first + count > step.rank or step.rank - count + #sizes == 0 then
      step.fail('cannot replace %d axes from axis %d of %d with %d', count, first, step.rank, #sizes)
   end
   return modules.Reshape(sizes, first, count), step.rank - count + #sizes
end}

return layers
