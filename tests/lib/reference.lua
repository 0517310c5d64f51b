--- Generates the middle column of docs/torch.md from the signature rows. `make docs` writes it, and a test checks it.
-- A row of that page starts with the name of a function, of a tensor's method, or of `storage:method`. The forms of a
-- function that is written in Lua have no rows, so they stay as they are.
require 'torch'
local native = require 'torch7rs.torch'
local signatures = require 'torch7rs.signatures'

local reference = {}

local ROW = '\n| `([%w:]+)` |([^|\n]*)|([^\n]*)|%f[\n]'

local function class(element, noun) return torch.getmetatable(('torch.%s%s'):format(element, noun)) end

local function methodOf(name, noun) return rawget(class('Double', noun), name) or rawget(class('Byte', noun), name) end

-- A tensor of the call's type is shown by its name alone.
local function forms(body, shown)
   local list = {}
   for name, parameters in (signatures(body) or ''):gmatch('(%w+)(%b())') do
      list[#list + 1] = '`' .. shown(name, (parameters:gsub(': tensor', ''):gsub(': storage', ''))) .. '`'
   end
   return list
end

local function asFunction(name, parameters) return 'torch.' .. name .. parameters end

local function asMethod(noun)
   return function(name, parameters)
      if name == 'new' then return 'torch.' .. noun .. parameters end
      return (parameters:gsub('^%(%[?(%w+)[^,)]*,? ?', '%1:' .. name .. '('))
   end
end

local function generated(key)
   local name, noun = key:match('%w+$'), key:find('^storage:') and 'Storage' or 'Tensor'
   local body, method = noun == 'Tensor' and native.functions[name], methodOf(name, noun)
   local list, notes = body and forms(body, asFunction) or forms(method, asMethod(noun)), {}
   if not list[1] then return nil end
   if body and method then
      local isInPlace = (signatures(method) or ''):find('%(out: tensor,[^\n]* %[%w+: tensor%]')
      notes[1] = isInPlace and 'in place' or 'method'
   end
   if method and not rawget(class('Double', noun), name) then notes[#notes + 1] = 'bytes' end
   if method and not rawget(class('Byte', noun), name) then notes[#notes + 1] = 'floats' end
   return (' %s%s '):format(table.concat(list, '<br>'), notes[1] and ' *' .. table.concat(notes, ', ') .. '*' or '')
end

--- The page, with every signature as it now is.
function reference.updated(page)
   return (page:gsub(ROW, function(key, cell, line)
      return ('\n| `%s` |%s|%s|'):format(key, generated(key) or cell, line)
   end))
end

--- What is wrong with the page's rows: a function with no line, or a line with no function.
function reference.problems(page)
   local wanted, problems = {}, {}
   for prefix, holders in pairs{
      [''] = {native.functions, class('Double', 'Tensor'), class('Byte', 'Tensor')},
      ['storage:'] = {class('Byte', 'Storage')},
   } do
      for _, holder in ipairs(holders) do
         for name, value in pairs(holder) do
            wanted[prefix .. name] = type(value) == 'function' and not name:find('_') and not name:find('^cuda') or nil
         end
      end
   end
   for key, _, line in page:gmatch(ROW) do
      if not (wanted[key] or torch[key]) then problems[#problems + 1] = key .. ' does not exist, or has two rows' end
      if line:find('%w') then wanted[key] = nil end
   end
   for key in pairs(wanted) do problems[#problems + 1] = key .. ' has no line' end
   table.sort(problems)
   return problems
end

function reference.rewrite(path)
   local checks = require 'lib.checks'
   checks.writeFile(path, reference.updated(checks.readFile(path)))
end

return reference
