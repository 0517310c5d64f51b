--- A protobuf message with no schema. Whoever reads a field says what type it has, and `checkAllRead` then finds the
-- fields that nobody knew. A value is a Message, a bare word, or a quoted string as `{text = ...}`.
local Message = {}
Message.__index = Message

local function fail(format, ...) error(format:format(...), 0) end

function Message.new(line) return setmetatable({line = line, names = {}, values = {}, read = {}}, Message) end

function Message:add(name, value)
   if not self.values[name] then
      self.names[#self.names + 1], self.values[name] = name, {}
   end
   table.insert(self.values[name], value)
end

local function word(value) return type(value) == 'string' and value or '' end

local BOOLEANS = {['true'] = true, True = true, t = true, ['1'] = true}
for _, spelling in ipairs{'false', 'False', 'f', '0'} do BOOLEANS[spelling] = false end

local function integer(value)
   local sign, digits = word(value):match('^(%-?)(%w+)$')
   if not digits then return end
   local number = digits:find('^0[0-7]+$') and tonumber(digits, 8)
      or (digits:find('^%d+$') or digits:find('^0[xX]%x+$')) and tonumber(digits)
   if number and number >= 0 and number < 2 ^ 32 then return sign == '' and number or -number end
end

local function atLeast(least)
   return function(value)
      local number = integer(value)
      return number and number >= least and number or nil
   end
end

-- Each gives nil for a value of another type.
local TYPES = {
   integer = {'an integer', integer},
   count = {'an integer from 0', atLeast(0)},
   size = {'an integer from 1', atLeast(1)},
   number = {'a number', function(value) return tonumber(word(value):match('^(%-?[%d.][%d.eE+-]*)[fF]?$') or '') end},
   boolean = {'true or false', function(value) return BOOLEANS[value] end},
   text = {'a quoted string', function(value) return type(value) == 'table' and value.text or nil end},
   word = {'a name without quotes', function(value) return type(value) == 'string' and value or nil end},
   message = {'a { block }', function(value) return getmetatable(value) == Message and value or nil end},
}

--- The values of a repeated field, of a type in TYPES.
function Message:all(name, kind)
   local list, expected, convert = {}, unpack(TYPES[kind])
   for i, value in ipairs(self.values[name] or {}) do
      list[i] = convert(value)
      if list[i] == nil then
         fail("expected %s for '%s', got %s", expected, name,
              type(value) == 'string' and value or value.text and '"' .. value.text .. '"' or 'a block')
      end
   end
   self.read[name] = true
   return list
end

function Message:get(name, kind, default)
   local list = self:all(name, kind)
   if #list > 1 then fail("'%s' is given %d times", name, #list) end
   if list[1] == nil then return default end
   return list[1]
end

function Message:require(name, kind)
   local value = self:get(name, kind)
   if value == nil then fail("'%s' is missing", name) end
   return value
end

function Message:block(name) return self:get(name, 'message') or Message.new() end

--- One of the names, which are listed in the order of their numbers from 0.
function Message:enum(name, choices, default)
   local given = self:get(name, 'word')
   if not given then return default end
   for i, choice in ipairs(choices) do
      if given == choice or integer(given) == i - 1 then return choice end
   end
   fail("expected one of %s for '%s', got %s", table.concat(choices, ', '), name, given)
end

--- `ignored` holds patterns of the names that need not have been read.
function Message:checkAllRead(ignored)
   for _, name in ipairs(self.names) do
      local isKnown = self.read[name]
      for _, pattern in ipairs(ignored) do isKnown = isKnown or name:find('^' .. pattern .. '$') end
      if not isKnown then fail("unknown field '%s'", name) end
   end
end

return Message
