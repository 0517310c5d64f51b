--- Small helpers for lists, such as sizes.
local lists = {}

function lists.map(list, change)
   local changed = {}
   for i, item in ipairs(list) do changed[i] = change(item, i) end
   return changed
end

--- `{make(1), ..., make(count)}`. A `make` that is no function is repeated.
function lists.make(count, make)
   local list = {}
   for i = 1, count do list[i] = type(make) == 'function' and make(i) or make end
   return list
end

function lists.all(list, test)
   for i, item in ipairs(list) do
      if not test(item, i) then return false end
   end
   return true
end

function lists.filter(list, test)
   local kept = {}
   for _, item in ipairs(list) do kept[#kept + 1] = test(item) and item or nil end
   return kept
end

--- Entry `key` of each item.
function lists.column(list, key) return lists.map(list, function(item) return item[key] end) end

--- The set of the words in `text`.
function lists.set(text)
   local members = {}
   for word in text:gmatch('%S+') do members[word] = true end
   return members
end

function lists.join(...)
   local joined = {}
   for _, list in ipairs{...} do
      for _, item in ipairs(list) do joined[#joined + 1] = item end
   end
   return joined
end

--- A copy with another item at `index`.
function lists.with(list, index, item)
   local copy = lists.join(list)
   copy[index] = item
   return copy
end

function lists.product(list)
   local product = 1
   for _, number in ipairs(list) do product = product * number end
   return product
end

--- Compares plain values, and tables of those to any depth. NaN equals itself.
function lists.equal(a, b)
   if type(a) ~= 'table' or type(b) ~= 'table' then return a == b or a ~= a and b ~= b end
   for key, item in pairs(a) do
      if not lists.equal(item, b[key]) then return false end
   end
   for key in pairs(b) do
      if a[key] == nil then return false end
   end
   return true
end

function lists.isConstant(list) return lists.all(list, function(item) return lists.equal(item, list[1]) end) end

function lists.gcd(numbers)
   local divisor = 0
   for _, number in ipairs(numbers) do
      local rest = math.abs(number)
      while rest > 0 do divisor, rest = rest, divisor % rest end
   end
   return divisor
end

--- The nodes that `roots` lead to, each after those in its list `childrenOf(node)`, which may hold false. It does not
-- recurse, since graphs are deeper than Lua's stack.
function lists.postorder(roots, childrenOf)
   local order, isSeen, stack = {}, {}, {{children = roots, done = 0}}
   while stack[1] do
      local top = stack[#stack]
      top.done = top.done + 1
      local child = top.children[top.done]
      if child == nil then
         order[#order + 1], stack[#stack] = top.node, nil
      elseif child and not isSeen[child] then
         isSeen[child], stack[#stack + 1] = true, {node = child, children = childrenOf(child), done = 0}
      end
   end
   return order
end

return lists
