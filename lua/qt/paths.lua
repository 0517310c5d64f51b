--- The painter's methods that build a path. A path is a list of polylines, in the canvas's coordinates.
local paths = {}

local SEGMENTS = 32

function paths:newpath() self.state.path = {} end

function paths:currentpoint() return self.state.x, self.state.y end

function paths:setpoint(x, y) self.state.x, self.state.y = x, y end

function paths:moveto(x, y)
   self:setpoint(x, y)
   table.insert(self.state.path, {self:toCanvas(x, y)})
end

function paths:lineto(x, y)
   local path = self.state.path
   if not path[1] or path[#path].isClosed then self:moveto(self:currentpoint()) end
   self:setpoint(x, y)
   table.insert(path[#path], self:toCanvas(x, y))
end

function paths:closepath()
   local path = self.state.path
   if path[1] then path[#path].isClosed = true end
end

function paths:curveto(x1, y1, x2, y2, x3, y3)
   local x0, y0 = self:currentpoint()
   for step = 1, SEGMENTS do
      local t = step / SEGMENTS
      local function bezier(a, b, c, d) return (1 - t) ^ 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t ^ 3 * d end
      self:lineto(bezier(x0, x1, x2, x3), bezier(y0, y1, y2, y3))
   end
end

for _, name in ipairs{'moveto', 'lineto', 'curveto'} do
   paths['r' .. name] = function(self, ...)
      local numbers, origin = {...}, {self:currentpoint()}
      for i, number in ipairs(numbers) do numbers[i] = number + origin[2 - i % 2] end
      self[name](self, unpack(numbers))
   end
end

function paths:rectangle(x, y, width, height)
   self:moveto(x, y)
   self:lineto(x + width, y)
   self:lineto(x + width, y + height)
   self:lineto(x, y + height)
   self:closepath()
end

-- Angles grow from the x axis towards the y axis. `sense` is 1 to go that way, and -1 for the other.
local function arc(sense)
   return function(self, x, y, radius, from, to)
      local sweep = sense * self:toRadians(to - from)
      if sweep < 0 then sweep = sweep % (2 * math.pi) end
      for step = 0, SEGMENTS do
         local angle = self:toRadians(from) + sense * sweep * step / SEGMENTS
         local reach = step == 0 and not self.state.path[1] and self.moveto or self.lineto
         reach(self, x + radius * math.cos(angle), y + radius * math.sin(angle))
      end
   end
end

paths.arc, paths.arcn = arc(1), arc(-1)

return paths
