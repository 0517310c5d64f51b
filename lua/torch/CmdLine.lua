--- torch.CmdLine: declares a script's options and arguments, parses them, and logs what the script prints.
-- `options` maps each flag to its entry, `arguments` lists the positional entries, and `helplines` has both kinds
-- and free text in the order of declaration. Scripts read all three.
local CmdLine = torch.class('torch.CmdLine')

local HELP_FLAGS = {['-h'] = true, ['-help'] = true, ['--help'] = true}

-- The key of an entry's value in the parsed table.
local function field(entry) return (entry.key:gsub('^%-+', '')) end

local function isOption(entry) return entry.default ~= nil end

local function label(entry) return isOption(entry) and entry.key or '<' .. field(entry) .. '>' end

--- The separators are those of `string`: between settings, and between a key and its value.
function CmdLine:__init(argseparator, keyseparator)
   self.options, self.arguments, self.helplines = {}, {}, {}
   self.argseparator, self.keyseparator = argseparator or ',', keyseparator or '='
end

-- Declaring -----------------------------------------------------------------------------------------------------------

function CmdLine:text(line)
   if line and type(line) ~= 'string' then error('expected a line of text, got a ' .. type(line), 2) end
   table.insert(self.helplines, line or '')
end

--- An option takes a value of its default's type. A boolean one takes none, and flips its default.
function CmdLine:option(key, default, help, kind)
   if default == nil then error(('option %s has no default value'):format(key), 2) end
   if kind and kind ~= type(default) then error(('option %s needs a %s as its default'):format(key, kind), 2) end
   local entry = {key = key, type = type(default), default = default, help = help}
   self.options[key] = entry
   table.insert(self.helplines, entry)
end

function CmdLine:argument(key, help, kind)
   local entry = {key = key, type = kind, help = help}
   table.insert(self.arguments, entry)
   table.insert(self.helplines, entry)
end

-- Parsing -------------------------------------------------------------------------------------------------------------

function CmdLine:default()
   local values = {}
   for _, entry in pairs(self.options) do values[field(entry)] = entry.default end
   return values
end

local function convert(self, entry, word)
   if word == nil then return self:error('missing argument for option ' .. entry.key) end
   if entry.type == nil or entry.type == 'string' then return word end
   return entry.type == 'number' and tonumber(word)
      or self:error(('invalid type for %s: expected a %s, got %s'):format(label(entry), entry.type, tostring(word)))
end

--- Returns the values by name. Ends the program after a request for help, or a mistake.
function CmdLine:parse(words)
   words = words or arg
   local values, position, filled = self:default(), 0, 0
   local function take()
      position = position + 1
      return words[position]
   end

   for word in take do
      local option = self.options[word]
      if option and option.type == 'boolean' then
         values[field(option)] = not option.default
      elseif option then
         values[field(option)] = convert(self, option, take())
      elseif HELP_FLAGS[word] then
         self:help(words)
         os.exit(0)
      else
         filled = filled + 1
         local argument = self.arguments[filled] or self:error('invalid argument: ' .. word)
         values[field(argument)] = convert(self, argument, word)
      end
   end
   local missing = self.arguments[filled + 1]
   if missing then self:error('not enough arguments: missing ' .. label(missing)) end
   return values
end

function CmdLine:help(words)
   local usage, width = {'Usage:'}, 0
   usage[2] = words and words[0]
   usage[#usage + 1] = '[options]'
   for _, argument in ipairs(self.arguments) do usage[#usage + 1] = label(argument) end
   io.write(table.concat(usage, ' '), '\n')

   for _, entry in ipairs(self.helplines) do
      if type(entry) == 'table' then width = math.max(width, #label(entry)) end
   end
   for _, entry in ipairs(self.helplines) do
      if type(entry) == 'table' then
         io.write('  ', label(entry), (' '):rep(width - #label(entry)), entry.help and ' ' .. entry.help or '',
            isOption(entry) and (' [%s]'):format(tostring(entry.default)) or '', '\n')
      else
         io.write(entry, '\n')
      end
   end
end

function CmdLine:error(message)
   io.stderr:write(message, '\n\n')
   self:help()
   os.exit(1)
end

--- Names an experiment: the prefix, the arguments, then the options that differ from their defaults, sorted.
-- `ignore[name]` is true to leave a setting out, and false to have it in even at its default.
function CmdLine:string(prefix, values, ignore)
   ignore = ignore or {}
   local function describe(entries)
      local settings = {}
      for _, entry in pairs(entries) do
         local name = field(entry)
         local value = values[name]
         if value ~= nil and not ignore[name] and (value ~= entry.default or ignore[name] == false) then
            if type(value) == 'boolean' then value = value and 't' or 'f' end
            settings[#settings + 1] = name .. self.keyseparator .. value
         end
      end
      return settings
   end

   local parts, options = describe(self.arguments), describe(self.options)
   table.sort(options)
   table.insert(parts, 1, prefix or '')
   for _, setting in ipairs(options) do parts[#parts + 1] = setting end
   return table.concat(parts, self.argseparator)
end

-- Logging -------------------------------------------------------------------------------------------------------------

--- From now on `print` writes to the log alone.
function CmdLine:silent() self.silentio = true end

--- Starts each line of the log with the time, in a format of os.date, and a name.
function CmdLine:addTime(name, format)
   self.dateformat = (format or '%F %T') .. (name and ('[%s]: '):format(name):gsub('%%', '%%%%') or '')
end

local printToScreen -- what `print` was before the first log, so that a second log replaces the first

--- Makes the global `print` also write to `file`, a name or an open file, and starts it off with `values`.
function CmdLine:log(file, values)
   if io.type(file) ~= 'file' then file = assert(io.open(file, 'w')) end
   printToScreen = printToScreen or print
   local function record(...)
      if not self.silentio then printToScreen(...) end
      if self.dateformat then file:write(os.date(self.dateformat), ' ') end
      for i = 1, select('#', ...) do file:write(tostring((select(i, ...))), ' ') end
      file:write('\n')
      file:flush()
   end
   rawset(_G, 'print', record)

   record(('[program started on %s]'):format(os.date()))
   record('[command line arguments]')
   for name, value in pairs(values or {}) do record(name, value) end
   record('[' .. ('-'):rep(22) .. ']')
end

return CmdLine
