--- Parses protobuf's text format into a Message.
-- Protobuf's own parsers need the whole schema, which every fork of Caffe extends. They would stop at the first field
-- of an unknown layer, without naming the layer.
local Message = require 'loadcaffe.Message'

local MAX_DEPTH = 100
local CLOSERS = {['{'] = '}', ['<'] = '>'}
local ESCAPES = {a = '\a', b = '\b', f = '\f', n = '\n', r = '\r', t = '\t', v = '\v'}

local Parser = {}
Parser.__index = Parser

function Parser:fail(format, ...) error(('%s:%d: '):format(self.path, self.line) .. format:format(...), 0) end

function Parser:expected(what)
   local found = self.text:sub(self.at, self.at + 19):match('^[!-~]*')
   if self.at > #self.text then self:fail('expected %s, but the file ends; is it cut short?', what) end
   local character = self:match('[\194-\244][\128-\191]+') -- as in text that was copied from a web page
   if character then self:fail("expected %s, got the character '%s', which is not ASCII", what, character) end
   if found == '' then
      self:fail('expected %s, got the byte %d; is this a prototxt, saved as UTF-8?', what, self.text:byte(self.at))
   end
   self:fail("expected %s, got '%s'", what, found)
end

-- Consumes a match of the pattern, if there is one here.
function Parser:match(pattern)
   local first, last = self.text:find('^' .. pattern, self.at)
   if not first then return end
   self.at = last + 1
   return self.text:sub(first, last)
end

-- The same, and then any blanks and comments.
function Parser:take(pattern)
   local token = self:match(pattern)
   while token do
      self:match('[ \t\v\f]*')
      self:match('#[^\r\n]*')
      if not (self:match('\r\n?') or self:match('\n')) then return token end
      self.line = self.line + 1
   end
end

function Parser:escape()
   local octal, hex = self:match('[0-7][0-7]?[0-7]?'), nil
   if not octal then hex = self:match('[xX]%x%x?') end
   if octal or hex then return string.char((octal and tonumber(octal, 8) or tonumber(hex:sub(2), 16)) % 256) end
   local letter = self:match('[^\r\n]') or self:expected('a closing quote')
   return ESCAPES[letter] or letter
end

-- Neighbouring strings are one.
function Parser:quoted()
   local parts, quote = {}, self:match('["\']')
   if not quote then return end
   while quote do
      repeat
         parts[#parts + 1] = self:match('[^\\\r\n' .. quote .. ']*')
         local escaped = self:match('\\') and self:escape()
         parts[#parts + 1] = escaped
      until not escaped
      if not self:take(quote) then self:fail('a string is not closed') end
      quote = self:match('["\']')
   end
   return {text = table.concat(parts)}
end

function Parser:value(depth, hasColon)
   local line = self.line
   local opener = self:take('[{<]')
   if opener then return self:message(line, depth + 1, CLOSERS[opener]) end
   if not hasColon then self:expected("':' or '{'") end
   local value = self:quoted()
   if value then return value end
   local sign = self:take('%-') or ''
   return sign .. (self:take('[%w_.][%w_.+-]*') or self:expected('a value'))
end

-- Without a `closer`, the message is the rest of the file.
function Parser:message(line, depth, closer)
   if depth > MAX_DEPTH then self:fail('blocks are nested more than %d deep', MAX_DEPTH) end
   local message = Message.new(line)
   while not (closer and self:take(closer) or not closer and self.at > #self.text) do
      local name = self:take('[%a_][%w_]*')
         or self:expected(closer and ("a field or the '%s' of the block on line %d"):format(closer, line) or 'a field')
      local hasColon = self:take(':')
      if not self:take('%[') then
         message:add(name, self:value(depth, hasColon))
      elseif not self:take('%]') then
         repeat message:add(name, self:value(depth, hasColon)) until not self:take(',')
         if not self:take('%]') then self:expected("',' or ']'") end
      end
      self:take('[,;]')
   end
   return message
end

return function(path)
   local file, problem = io.open(path, 'rb')
   if not file then error('cannot read ' .. problem, 0) end
   local text, cause = file:read('*a')
   file:close()
   if not text then error(('cannot read %s: %s'):format(path, cause), 0) end
   local parser = setmetatable({path = path, text = text, at = 1, line = 1}, Parser)
   parser:match('\239\187\191') -- a byte order mark
   parser:take('')
   return parser:message(1, 0)
end
