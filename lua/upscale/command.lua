--- th-upscale: turns the words of a command line into the options of upscale.run, and returns the exit status.
local upscale = require 'upscale'

local USAGE = [[
Usage: th-upscale -i INPUT -o OUTPUT [options]

  -i PATH    a picture (png, jpg, webp, bmp, tiff, gif), a video, or a folder of them
  -o PATH    the file or folder to write
  -m PATH    a .t7 model, or one of waifu2x's model folders (default: a small one for photographs)
  -n LEVEL   how much noise to remove: -1 for none, or 0 to 3 (default: 0 if the folder has that model)
  -s SCALE   how many times to enlarge, by any factor (default: 2)
  -t SIZE    the side of a tile, 32 or more; 0 chooses by the free memory (default); 0,256 for two cards
  -g CARDS   the GPUs to use, from 0, such as 0,1; -1 is the CPU (default: the first GPU, or else the CPU)
  -j THREADS load:proc:save, such as 2:1:8, or 2:1,1:8 for two cards; or one number for the CPU's work
  -x         TTA: the mean of eight mirrored and turned runs
  -f FORMAT  png, jpg or webp (default: the output's suffix, or png in a folder)
  -q QUALITY 0 to 100, for JPEG (default: 95), WebP (default: lossless) and video (default: 65)
  -p MODE    a GPU's precision: fp32 (default), tf32, fp16 or bf16
  -v         name each file that is written
  -h         show this text
]]

local LONG_NAMES = {['--quality'] = '-q', ['--precision'] = '-p', ['--help'] = '-h'}
local SWITCHES = {['-x'] = 'tta', ['-v'] = 'verbose', ['-h'] = 'help'}

-- The comma-separated whole numbers in `text`, or nil unless each is `least` or more.
local function wholeNumbers(text, least)
   local numbers = {}
   for word in (text .. ','):gmatch('(.-),') do
      local number = word:find('^%-?%d+$') and tonumber(word)
      if not number or number < least then return nil end
      numbers[#numbers + 1] = number
   end
   return numbers
end

-- Each gives the options that a flag's value sets, or a false value if it is not of the right form.
local function text(name) return function(value) return {[name] = value} end end
local function number(name) return function(value) return tonumber(value) and {[name] = tonumber(value)} end end
local FLAGS = {
   ['-i'] = text 'input', ['-o'] = text 'output', ['-m'] = text 'model',
   ['-n'] = number 'noise', ['-s'] = number 'scale', ['-q'] = number 'quality',
   ['-f'] = function(value) return {format = value:lower()} end,
   ['-p'] = function(value)
      return ({fp32 = true, tf32 = true, fp16 = true, bf16 = true})[value] and {precision = value}
   end,
   ['-t'] = function(value)
      local tiles = wholeNumbers(value, 0)
      return tiles and {tile = tiles}
   end,
   ['-g'] = function(value)
      local devices = wholeNumbers(value, -1)
      for i, card in ipairs(devices or {}) do devices[i] = card < 0 and 'cpu' or card + 1 end
      return value == 'auto' and {} or devices and {devices = devices}
   end,
   ['-j'] = function(value)
      if value:find('^[1-9]%d*$') then return {threads = tonumber(value)} end
      local loaders, workers, savers = value:match('^([1-9]%d*):(.*):([1-9]%d*)$')
      workers = workers and wholeNumbers(workers, 1)
      return workers and {loaders = tonumber(loaders), workers = workers, savers = tonumber(savers)}
   end,
}

-- Returns the options, or nil and what is wrong.
local function parse(words)
   local options, position = {}, 1
   while words[position] do
      local word, value = LONG_NAMES[words[position]] or words[position], words[position + 1]
      if SWITCHES[word] then
         options[SWITCHES[word]], position = true, position + 1
      else
         if not word:find('^%-') then return nil, ("unexpected '%s': -i takes one file or folder"):format(word) end
         if not FLAGS[word] then return nil, 'unknown option ' .. word end
         if word == '-i' and options.input then return nil, '-i is given twice: it takes one file or folder' end
         if not value then return nil, word .. ' needs a value' end
         local settings = FLAGS[word](value)
         if not settings then return nil, ("%s cannot be '%s'"):format(word, value) end
         for name, setting in pairs(settings) do options[name] = setting end
         position = position + 2
      end
   end
   if options.help or options.input and options.output then return options end
   return nil, 'both -i and -o are needed'
end

local function say(message)
   io.stdout:write(message, '\n')
   io.stdout:flush()
end

-- In one line, without the place in the code or the name of a native function.
local function complain(problem)
   local message = tostring(problem):gsub('%S+%.lua:%d+: ', ''):gsub('^%l+%u%a+: ', ''):gsub('%s*\n%s*', ' ')
   io.stderr:write('th-upscale: ', message, '\n')
end

return function(words)
   local options, mistake = parse(words)
   if not options then
      io.stderr:write('th-upscale: ', mistake, '\n', USAGE)
      return 2
   elseif options.help then
      io.write(USAGE)
      return 0
   end
   if options.threads then torch.setnumthreads(options.threads) end
   options.say, options.complain, options.progress = say, complain, true
   local finished, report = pcall(upscale.run, options)
   if not finished then
      complain(report)
      return 1
   end
   if report.skipped > 0 or report.written + #report.failures > 1 then
      say(('%d written, %d done already, %d failed'):format(report.written, report.skipped, #report.failures))
   end
   return #report.failures == 0 and 0 or 1
end
