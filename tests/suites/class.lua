--- torch.class and the type queries.
local t = ...

local home = {}
local Shape = torch.class('suite.Shape', home)
function Shape:__init(name) self.name = name end
function Shape:corners() return 0 end
function Shape:describe() return ('%s with %d corners'):format(self.name, self:corners()) end

local Square, parent = torch.class('suite.Square', 'suite.Shape', home)
function Square:__init() parent.__init(self, 'square') end
function Square:corners() return 4 end

torch.class('suite.SquareTile', 'suite.Square', home)

t.test('objects are built by __init and inherit methods', function()
   t.equal(home.Shape('circle'):describe(), 'circle with 0 corners')
   t.equal(home.SquareTile():describe(), 'square with 4 corners')
   t.equal(home.Square().new():describe(), 'square with 4 corners')
end)

t.test('metatables lead from an object up through its classes', function()
   t.equal(getmetatable(home.Square()), Square)
   t.equal(getmetatable(Square), Shape)
   t.equal(parent, Shape)
   assert(not getmetatable(Shape))
   t.equal(torch.getmetatable('suite.Square'), Square)
   t.equal(torch.getmetatable('suite.Absent'), nil)
   t.equal(rawget(Square, '__index'), Square)
end)

t.test('a constructor is published at its dotted name', function()
   rawset(_G, 'suitePackage', {inner = {}})
   torch.class('suitePackage.inner.Thing')
   local constructor = _G.suitePackage.inner.Thing
   rawset(_G, 'suitePackage', nil)
   t.equal(torch.type(constructor()), 'suitePackage.inner.Thing')
   t.equal(torch.getconstructortable('suitePackage.inner.Thing'), constructor)
end)

t.test('methods added through a constructor reach existing objects, native ones too', function()
   local tile, x = home.SquareTile(), torch.FloatTensor{1, 2}
   function home.Shape:shout() return self.name:upper() end
   function torch.FloatTensor:suiteFirst() return self[1] end
   t.equal(tile:shout(), 'SQUARE')
   t.equal(x:suiteFirst(), 1)
   t.equal(x:double().suiteFirst, nil)
   torch.FloatTensor.suiteFirst = nil
   t.equal(x.suiteFirst, nil)
end)

t.test('type and typename', function()
   for _, row in ipairs{{home.Square(), 'suite.Square'}, {torch.IntTensor(), 'torch.IntTensor'}} do
      t.equal(torch.type(row[1]), row[2])
      t.equal(torch.typename(row[1]), row[2])
      t.equal(torch.version(row[1]), 1)
   end
   for _, value in ipairs{1, 'text', {}, print, io.stdout, home.Square, setmetatable({}, {__typename = 'fake'})} do
      t.equal(torch.type(value), type(value))
      t.equal(torch.typename(value), nil)
   end
   t.equal(torch.type(nil), 'nil')
end)

t.test('isTypeOf takes a whole name, a pattern or a constructor', function()
   local tile = home.SquareTile()
   for _, wanted in ipairs{'suite.SquareTile', 'suite.Shape', 'suite.*Tile', home.Shape} do
      t.equal(torch.isTypeOf(tile, wanted), true)
   end
   for _, wanted in ipairs{'suite.Sha', 'Shape', 'torch.*Tensor', torch.FloatTensor} do
      t.equal(torch.isTypeOf(tile, wanted), false)
   end
   t.equal(torch.isTypeOf(home.Shape(), home.Square), false)
   t.equal(torch.isTypeOf(torch.ByteTensor(), 'torch.*Tensor'), true)
   t.equal(torch.isTypeOf(nil, 'suite.Shape'), false)
end)

t.test('factory and setmetatable skip __init', function()
   t.equal(next(torch.factory('suite.Square')()), nil)
   t.equal(torch.type(torch.factory('suite.Square')()), 'suite.Square')
   t.equal(torch.factory('torch.FloatTensor')():dim(), 0)
   t.equal(torch.factory('suite.Absent'), nil)
   t.equal(torch.setmetatable({name = 'box'}, 'suite.Square'):describe(), 'box with 4 corners')
end)

t.test('operators are inherited, and found on either operand', function()
   local Operand = torch.class('suite.Operand', home)
   torch.class('suite.Heir', 'suite.Operand', home)
   for name, source in pairs{
      add = 'x + 1', sub = '1 - x', mul = 'x * x', div = '2 / x', mod = 'x % 2', pow = 'x ^ 2', concat = '"a" .. x',
      unm = '-x', call = 'x()',
   } do
      local apply = loadstring('local x = ... return ' .. source)
      t.raises(function() apply(home.Heir()) end, 'suite.Heir', name)
      Operand['__' .. name .. '__'] = function() return name end
      t.equal(apply(home.Heir()), name)
   end
   t.equal(tostring(home.Heir()), 'suite.Heir')
   t.equal(home.Heir() == home.Heir(), false)
   function Operand:__tostring__() return 'an operand' end
   function Operand:__eq__() return true end
   t.equal(tostring(home.Heir()), 'an operand')
   t.equal(home.Heir() == home.Heir(), true)
end)

t.test('__index__ and __newindex__ serve subclasses made before and after them', function()
   local Doubler = torch.class('suite.Doubler', home)
   torch.class('suite.Early', 'suite.Doubler', home)
   function Doubler:__init() self.cells = {} end
   function Doubler:count() return #self.cells end
   function Doubler:__index__(key)
      if type(key) ~= 'number' then return false end
      return self.cells[key], true
   end
   function Doubler:__newindex__(key, value)
      if type(key) ~= 'number' then return false end
      self.cells[key] = 2 * value
      return true
   end
   torch.class('suite.Late', 'suite.Early', home)
   for _, name in ipairs{'Doubler', 'Early', 'Late'} do
      local object = home[name]()
      object[1], object.label = 4, name
      t.equal(object[1], 8)
      t.equal(object[2], nil)
      t.equal(rawget(object, 'label'), name)
      t.equal(object:count(), 1)
   end
end)

t.test('isequal is identity, across handles', function()
   local x = torch.Tensor(2, 2)
   t.equal(torch.isequal(x:storage(), x:t():storage()), true)
   t.equal(x:storage() == x:t():storage(), true)
   t.equal(torch.isequal(x, x:t()), false)
   t.equal(torch.isequal(home, home), true)
   t.equal(torch.isequal({}, {}), false)
end)

t.test('newmetatable and metatype name tables that scripts make', function()
   local function new() return torch.setmetatable({}, 'suite.Manual') end
   t.equal(getmetatable(torch.newmetatable('suite.Manual', 'suite.Square', new, nil, nil, home)), Square)
   t.equal(home.Manual():corners(), 4)
   local foreign = {}
   torch.metatype('suite.Foreign', foreign)
   t.equal(torch.type(setmetatable({}, foreign)), 'suite.Foreign')
end)

t.test('a bad definition is refused, and leaves nothing behind', function()
   t.raises(function() torch.class('suite.Orphan', 'suite.Absent', home) end, 'suite.Absent')
   t.raises(function() torch.class('nowhere.Thing') end, 'nowhere')
   t.raises(function() torch.class('suite.Shape', home) end, 'already')
   t.raises(function() torch.class() end, 'class name')
   t.raises(function() torch.setmetatable({}, 'suite.Absent') end, 'suite.Absent')
   t.equal(home.Orphan, nil)
   t.equal(torch.getmetatable('nowhere.Thing'), nil)
   t.equal(torch.getmetatable('suite.Shape'), Shape)
end)
