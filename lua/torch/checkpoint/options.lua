--- Reads the command line of `th --export`.
local ELEMENTS = {
   float = 'Float', double = 'Double', long = 'Long', int = 'Int', short = 'Short', char = 'Char', byte = 'Byte',
   float32 = 'Float', float64 = 'Double', int64 = 'Long', int32 = 'Int', int16 = 'Short', int8 = 'Char', uint8 = 'Byte',
}

local MOST_ELEMENTS = 2 ^ 31

local SWITCHES = {['--export'] = 'export', ['--fixed'] = 'fixed', ['--keep-mode'] = 'keepMode'}

local function parseInput(text)
   local shape, element = text:lower():match('^([%dx]+):?(%w*)$')
   local input, count = {sizes = {}, element = ELEMENTS[element == '' and 'float' or element]}, 1
   for size in ((shape or '') .. 'x'):gmatch('(%d*)x') do
      table.insert(input.sizes, tonumber(size) or 0)
      count = count * input.sizes[#input.sizes]
   end
   if count == 0 or not input.element then
      error(('expected an --input such as 1x3x256x256 or 1x50:long, got %s'):format(text), 0)
   end
   if count > MOST_ELEMENTS then error(('--input %s has more than 2^31 elements'):format(text), 0) end
   return input
end

-- `{a,{b,c}}` gives a table of inputs, as a model takes it.
local function parseNest(text)
   if not text:find('^%b{}$') then return parseInput(text) end
   local nest, rest = {}, text:sub(2, -2) .. ','
   while rest ~= '' do
      local item = rest:match('^(%b{}),') or rest:match('^[^,]*')
      nest[#nest + 1], rest = parseNest(item), rest:sub(#item + 2)
   end
   return nest
end

local TAKERS = {
   ['-l'] = function(options, name) table.insert(options.modules, name) end,
   ['--input'] = function(options, text) table.insert(options.inputs, parseNest((text:gsub('%s', '')))) end,
   ['--model'] = function(options, place) options.model = place end,
}

--- `{source, target, modules, inputs, model, fixed, keepMode, isOnnx}`. Raises what is wrong with the words.
return function(words)
   local options, files, position = {modules = {}, inputs = {}}, {}, 1
   while words[position] do
      local word = words[position]
      local name, operand = word:match('^(%-%-[^=]+)=(.*)$')
      if word:find('^%-l.') then name, operand = '-l', word:sub(3) end
      if TAKERS[word] then name, operand, position = word, words[position + 1], position + 1 end
      if TAKERS[name] then
         TAKERS[name](options, operand or error(name .. ' needs an argument', 0))
      elseif SWITCHES[word] then
         options[SWITCHES[word]] = true
      else
         files[#files + 1] = not word:find('^%-.') and word or error('unknown option ' .. word, 0)
      end
      position = position + 1
   end
   if #files ~= 2 then error('--export takes two files', 0) end
   options.source, options.target = files[1], files[2]
   options.isOnnx = options.target:lower():find('%.onnx$') ~= nil
   if options.isOnnx and not options.inputs[1] then
      error('an ONNX export needs the size of each input, as in --input 1x3x256x256', 0)
   elseif not options.isOnnx and (options.inputs[1] or options.model or options.fixed or options.keepMode) then
      error('those options are for a file whose name ends in .onnx', 0)
   end
   return options
end
