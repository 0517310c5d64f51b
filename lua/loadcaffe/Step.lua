--- What a converter sees of one layer: its settings as `p`, the `rank` of its first input, its blobs, and the back end.
local Step = {}
Step.__index = Step

function Step.fail(format, ...) error(format:format(...), 0) end

--- The back end's class of that name, or else nn's.
function Step:class(name) return self.backend[name] or nn[name] end

--- A field that names an axis, as a count from 0.
function Step:axis(name, default)
   local axis = self.p:get(name, 'integer', default)
   if axis < -self.rank or axis >= self.rank then self.fail('a blob of %d axes has no axis %d', self.rank, axis) end
   return axis % self.rank
end

--- Takes the layer's blobs from the caffemodel, which must have that many.
function Step:blobs(count)
   local blobs = table.remove(self.weights.byName[self.layer.name] or {}, 1)
   if not blobs then
      self.fail('%s has no weights for it. That file is cut short, or is of another network', self.weights.path)
   end
   if #blobs ~= count then self.fail('expected %d blobs in %s, got %d', count, self.weights.path, #blobs) end
   self.taken = blobs
   return unpack(blobs)
end

-- Old files pad every shape to four axes with leading ones.
local function shape(sizes)
   local kept = {}
   for _, size in ipairs(sizes) do
      if kept[1] or size ~= 1 then kept[#kept + 1] = ('%d'):format(size) end
   end
   return kept[1] and table.concat(kept, 'x') or '1'
end

--- The blob with these sizes, of which one may be -1 for "the rest". A vector may come in any shape.
function Step:shaped(blob, ...)
   local sizes, known = {...}, 1.0
   for _, size in ipairs(sizes) do known = known * math.abs(size) end
   for i, size in ipairs(sizes) do sizes[i] = size < 0 and math.ceil(blob:nElement() / known) or size end
   local found = #sizes == 1 and {blob:nElement()} or blob:size():totable()
   if shape(found) ~= shape(sizes) then
      self.fail('expected a blob of %s in %s, got %s', table.concat({...}, 'x'):gsub('%-1', 'N'), self.weights.path,
                shape(blob:size():totable()))
   end
   return blob:view(unpack(sizes))
end

local GRADIENTS = {weight = 'gradWeight', bias = 'gradBias'}

--- Makes `values` the `weight` or `bias` of a module, with no copy. They come from the blob at `position`, and are tied
-- to those of any earlier layer that gives its `param` there the same name.
function Step:install(module, field, values, position)
   local name, shared = self.layer.sharedAs[position] or '', self.weights.shared
   -- A new tensor on the host is zero, and takes no memory until it is written.
   local pair = shared[name] or {values, values.new(values:size())}
   if name ~= '' then shared[name] = pair end
   if not pair[1]:isSameSizeAs(values) then self.fail("its param '%s' has another shape in an earlier layer", name) end
   module[field], module[GRADIENTS[field]] = values.new(pair[1]), values.new(pair[2])
   return module
end

--- These modules in a row, as one. Those that are false are left out.
function Step.chain(...)
   local chain = nn.Sequential()
   for i = 1, select('#', ...) do
      local module = select(i, ...)
      if module then chain:add(module) end
   end
   return chain:size() > 1 and chain or chain:get(1) or nn.Identity()
end

return Step
