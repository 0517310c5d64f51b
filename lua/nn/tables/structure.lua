--- Layers that rearrange a table. Their results hold the tensors they were given, and not copies.
local define = require 'nn.support.define'
local nest = require 'nn.support.nest'
local refuse = require 'nn.support.refuse'

local scratchLists = require 'nn.support.cache'()

local function scratchList(self)
   local list = scratchLists[self] or {}
   scratchLists[self] = list
   return list
end

local function rearranging(name, row)
   local init = row.init
   function row.init(self, ...)
      self.output = {}
      if init then init(self, ...) end
   end
   return define(name, row)
end

rearranging('nn.NarrowTable', {
   entries = 1,
   scratch = {'_zeros'},
   init = function(self, offset, length)
      self.offset, self.length = offset or refuse(self, 'expected an offset'), length or 1
   end,
   forward = function(self, input, output)
      nest.expectTable(self, input, self.offset + self.length - 1)
      local entries = scratchList(self)
      for i = 1, self.length do entries[i] = input[self.offset + i - 1] end
      return nest.list(output, entries, self.length)
   end,
   backward = function(self, input, gradOutput, gradInput)
      local entries, zeros = scratchList(self), self._zeros or {}
      for i, entry in ipairs(input) do
         local position = i - self.offset + 1
         local isKept = position >= 1 and position <= self.length
         zeros[i] = not isKept and nest.zeros(zeros[i], entry) or nil
         entries[i] = zeros[i] or gradOutput[position]
      end
      self._zeros = zeros
      return nest.list(gradInput, entries, #input)
   end,
})

-- The nested lists of `source`, with `change(leaf)` for each leaf, taken depth first.
local function mapLeaves(source, change)
   if torch.type(source) ~= 'table' then return change(source) end
   local mapped = {}
   for i, item in ipairs(source) do mapped[i] = mapLeaves(item, change) end
   return mapped
end

rearranging('nn.FlattenTable', {
   entries = 0,
   init = function(self) self.input_map = {} end,
   -- The list stays the same table for as long as the leaves do. `input_map` has the position of each in it.
   forward = function(self, input, output)
      local leaves, same = {}, true
      local positions = mapLeaves(input, function(leaf)
         leaves[#leaves + 1], same = leaf, same and rawequal(output[#leaves + 1], leaf)
         return #leaves
      end)
      if same and #leaves == #output then return output end
      self.input_map = positions
      return leaves
   end,
   backward = function(_, input, gradOutput)
      local taken = 0
      return mapLeaves(input, function()
         taken = taken + 1
         return gradOutput[taken]
      end)
   end,
})

local function zip(self, lists)
   local zipped = {}
   for i, list in ipairs(lists) do
      nest.expectTable(self, list, #zipped)
      for j, item in ipairs(list) do
         zipped[j] = zipped[j] or {}
         zipped[j][i] = item
      end
   end
   return zipped
end

-- From `{{a1, a2}, {b1, b2}}` to `{{a1, b1}, {a2, b2}}`.
rearranging('nn.ZipTable', {
   entries = 1,
   forward = zip,
   backward = function(self, _, gradOutput) return zip(self, gradOutput) end,
})

-- From `{a, {b1, b2}}` to `{{a, b1}, {a, b2}}`.
rearranging('nn.ZipTableOneToMany', {
   entries = 2,
   scratch = {'gradInputEl'},
   init = function(self) self.gradInputEl = torch.Tensor() end,
   forward = function(self, input)
      nest.expectTable(self, input[2], 1)
      local output = {}
      for i, item in ipairs(input[2]) do output[i] = {input[1], item} end
      return output
   end,
   backward = function(self, input, gradOutput)
      local gradientsOfOne, gradMany = unpack(zip(self, gradOutput))
      self.gradInputEl = nest.zeros(self.gradInputEl, input[1])
      for _, gradient in ipairs(gradientsOfOne) do
         nest.expectLike(self, gradient, input[1])
         nest.add(self.gradInputEl, 1, gradient)
      end
      return {self.gradInputEl, gradMany}
   end,
})
