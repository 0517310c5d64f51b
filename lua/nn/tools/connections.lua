--- `nn.tables`: which input planes feed which output planes. A table is a matrix with a row `{from, to}` per link.
local tables = {}

-- Output `to` is fed by the `fanIn` planes `source(to, 1)`, `source(to, 2)` and so on.
local function connect(outputs, fanIn, source)
   local links = {}
   for to = 1, outputs do
      for i = 1, fanIn do links[#links + 1] = {source(to, i), to} end
   end
   return torch.Tensor(links)
end

function tables.full(inputs, outputs) return connect(outputs, inputs, function(_, i) return i end) end

function tables.oneToOne(planes) return connect(planes, 1, function(to) return to end) end

--- Gives each output the next `fanIn` inputs of a random permutation, which is drawn anew when too few are left.
function tables.random(inputs, outputs, fanIn)
   if fanIn > inputs then error(('nn.tables.random: cannot pick %d of %d inputs'):format(fanIn, inputs), 2) end
   local order, taken, usable = torch.randperm(inputs), 0, inputs - inputs % fanIn
   return connect(outputs, fanIn, function()
      local plane = order[taken + 1]
      taken = (taken + 1) % usable
      if taken == 0 then order = torch.randperm(inputs) end
      return plane
   end)
end

return tables
