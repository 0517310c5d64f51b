--- Videos and animated GIFs, as frames through the pipes of two ffmpeg processes.
-- Every word of a command is quoted, and a file's name gets `file:`, so that it is neither an option nor a protocol.
local native = require 'torch7rs.image'
local paths = require 'paths'
local picture = require 'upscale.picture'
local quote = require 'torch.quote'
local records = require('torch7rs.file').records

local video = {}

--- By suffix, the muxers of what is written. The rest of what is read becomes MP4.
video.WRITTEN = {mp4 = 'mp4', m4v = 'mp4', mov = 'mov', mkv = 'matroska', webm = 'webm', avi = 'avi', gif = 'gif'}
video.READ = {mpg = true, mpeg = true, mts = true, m2ts = true, flv = true, wmv = true, ogv = true}
for suffix in pairs(video.WRITTEN) do video.READ[suffix] = true end

local QUALITY = 65 -- a CRF of 18
local SHORTEST_GIF_DELAY, USUAL_GIF_DELAY = 2, 10 -- viewers show a shorter delay as the usual one

-- The text that a process has written to `log`, in one line.
local function readLog(log)
   local file = assert(io.open(log))
   local text = file:read('*a'):sub(1, 400)
   file:close()
   return (text:gsub('%s+$', ''):gsub('%s*\n', '; '))
end

local function probe(path, log)
   local entries = 'format=duration:stream=duration,width,r_frame_rate,avg_frame_rate,pix_fmt,sample_aspect_ratio,'
      .. 'color_range,color_space,color_transfer,color_primaries'
   local command = 'ffprobe -v error -select_streams V:0 -show_entries %s -of default=nw=1 %s 2>%s'
   local pipe, facts = assert(io.popen(command:format(entries, quote('file:' .. path), quote(log)))), {}
   for name, value in pipe:read('*a'):gmatch('([%w_]+)=([%w./:-]+)') do
      if value ~= 'unknown' and value ~= 'N/A' and value ~= 'reserved' then facts[name] = facts[name] or value end
   end
   pipe:close()
   if not facts.pix_fmt then error('ffprobe finds no video in it: ' .. readLog(log), 0) end
   return facts
end

local function quotient(text)
   local above, below = (text or ''):match('^(%d+)[/:](%d+)$')
   return above and tonumber(above) > 0 and tonumber(below) > 0 and above / below or nil
end

-- The nominal rate, unless the frames come at another on average.
local function frameRate(facts)
   local nominal, average = quotient(facts.r_frame_rate), quotient(facts.avg_frame_rate)
   if not (nominal or average) then error('the video has no frame rate', 0) end
   local isNominal = nominal and math.abs((average or nominal) / nominal - 1) < 0.01
   return isNominal and facts.r_frame_rate or facts.avg_frame_rate
end

-- An ffmpeg expression for the start of frame N of a GIF: a search among its runs of equal delays.
local function startTimes(delays)
   local runs, time = {}, 0
   for i, delay in ipairs(delays) do
      if delay ~= delays[i - 1] then runs[#runs + 1] = {frame = i - 1, time = time, delay = delay} end
      time = time + delay
   end
   local function search(first, last)
      if first == last then return ('%d+(N-%d)*%d'):format(runs[first].time, runs[first].frame, runs[first].delay) end
      local middle = math.ceil((first + last) / 2)
      return ('if(lt(N,%d),%s,%s)'):format(runs[middle].frame, search(first, middle - 1), search(middle, last))
   end
   return search(1, #runs)
end

local PALETTE = 'split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1'

local Clip = {}
Clip.__index = Clip

-- A GIF that stays one keeps each frame, with its delay and transparency.
function Clip:planGif(delays, repeats)
   for i, delay in ipairs(delays) do delays[i] = delay < SHORTEST_GIF_DELAY and USUAL_GIF_DELAY or delay end
   self.count, self.rate, self.pixelFormat = #delays, '100', 'rgba'
   self.decoding = ('-i %s -vf settb=1/100,setpts=N,fps=100 -frames:v %d'):format(self.source, self.count)
   function self.encoding()
      return ('-vf %s -loop %d -final_delay %d'):format(
         quote(("setpts='%s',%s"):format(startTimes(delays), PALETTE)), repeats or -1, delays[#delays])
   end
end

local function colourOptions(facts, height)
   local isYuv = facts.pix_fmt:find('^yuv') ~= nil
   -- Untagged video is read as BT.601, and a player would take it for BT.709 once it is large.
   local matrix = isYuv and facts.color_space or (not isYuv or height < 720) and 'smpte170m'
   local options = matrix and '-colorspace ' .. matrix or ''
   for option, fact in pairs{color_trc = 'color_transfer', color_primaries = 'color_primaries'} do
      if isYuv and facts[fact] then options = ('%s -%s %s'):format(options, option, facts[fact]) end
   end
   local layout = isYuv and facts.pix_fmt:gsub('^yuv[ja]', 'yuv') or 'yuv420p'
   return ('scale=out_color_matrix=%s,format=%s'):format((matrix or 'bt601'):gsub('^(bt2020).*', '%1'), layout), options
end

function Clip:planVideo(facts, isSameContainer, quality)
   self.rate = frameRate(facts)
   self.count = math.floor((tonumber(facts.duration) or 0) * quotient(self.rate) + 0.5)
   self.pixelFormat = facts.pix_fmt:find('p1%d[lb]e$') and 'rgb48be' or 'rgb24'
   self.decoding = ('-i %s -map 0:V:0 -vf fps=%s:start_time=0'):format(self.source, self.rate)
   self.even = self.muxer ~= 'gif'
   function self.encoding()
      if self.muxer == 'gif' then return '-vf ' .. quote(PALETTE) end
      local filter, colours = colourOptions(facts, self.height)
      -- The decoder turns a rotated video upright, and its pixels with it.
      local aspect = (quotient(facts.sample_aspect_ratio) or 1) ^ (self.width == tonumber(facts.width) and 1 or -1)
      local loss = 1 - (quality or QUALITY) / 100
      local rateControl = '-b:v 0 -crf ' .. math.ceil(51 * loss)
      if self.muxer == 'avi' then rateControl = '-q:v ' .. math.ceil(1 + 5 * loss) end
      return ("-i %s -map 0 -map '1:a?' %s -map_metadata 1 -vf %s,setsar=%.9f:max=10000 %s %s"):format(
         self.source, isSameContainer and "-map '1:s?' -c:a copy -c:s copy" or '', filter, aspect, colours, rateControl)
   end
end

-- A process that fails leaves the file `failure`. Its input is drained, since a broken pipe would end this process.
local function spawn(arguments, log, mode)
   local command = ('ffmpeg -v error -nostdin -y %s 2>%s || { : >%s; %s}'):format(
      arguments, quote(log), quote(log .. '.failure'), mode == 'w' and 'cat >/dev/null; ' or '')
   return torch.PipeFile(command, mode):binary():bigEndianEncoding()
end

local function checkRunning(log)
   if paths.filep(log .. '.failure') then error('ffmpeg failed: ' .. readLog(log), 0) end
end

--- The next frame, as upscale.samples takes it, or nil at the end.
function Clip:read()
   local header = {}
   for line in function() return self.decoder:quiet():readString('*l') end do
      if self.decoder:hasError() then return nil elseif line == 'ENDHDR' then break end
      header[line:match('^%S*')] = tonumber(line:match('%d+$'))
   end
   self.height, self.width = header.HEIGHT, header.WIDTH
   local name = header.MAXVAL > 255 and 'Short' or 'Byte'
   local frame = torch[name .. 'Tensor'](header.HEIGHT, header.WIDTH, header.DEPTH)
   return self.decoder['read' .. name](self.decoder, frame:storage()) == frame:nElement() and frame or nil
end

function Clip:write(frame)
   self.encoder = self.encoder or spawn(('-f rawvideo -pix_fmt %s -s %dx%d -framerate %s -i pipe: %s -f %s %s'):format(
      self.pixelFormat, frame:size(2), frame:size(1), self.rate, self.encoding(), self.muxer,
      quote('file:' .. (records.draftPath(self.draft) or self.output))), self.encoderLog, 'w')
   self.encoder['write' .. frame:type():match('(%a+)Tensor')](self.encoder, frame:storage())
   self.written = self.written + 1
   checkRunning(self.encoderLog)
end

function Clip:finish()
   self.decoder:close()
   checkRunning(self.decoderLog)
   -- ffmpeg reports a cut file and still succeeds.
   local complaint = readLog(self.decoderLog)
   if self.written == 0 or complaint ~= '' and self.written < self.count - 1 then
      error('the video is cut off or damaged: ' .. complaint, 0)
   end
   self.encoder:close()
   checkRunning(self.encoderLog)
   self.draft:close()
end

function Clip:open(input, quality)
   local from = picture.suffix(input)
   local timing = from == 'gif' and {native.gifTiming(input)}
   for _, program in ipairs{'ffmpeg', 'ffprobe'} do
      if not paths.findprogram(program) then error(('videos and animated GIFs need %s'):format(program), 0) end
   end
   if timing and self.muxer == 'gif' then
      self:planGif(timing[1], timing[2])
   else
      self:planVideo(probe(input, self.decoderLog), video.WRITTEN[from] == self.muxer, quality)
   end
   paths.mkdir(paths.dirname(self.output))
   self.draft = records.replace(self.output)
   local arguments = ('%s -f image2pipe -c:v pam -pix_fmt %s pipe:'):format(self.decoding, self.pixelFormat)
   self.decoder = spawn(arguments, self.decoderLog, 'r')
end

--- Calls `body(clip)`, which takes frames from `clip:read()` and gives their results to `clip:write`, in order.
-- `clip.count` is about their number, and `clip.even` says that their sides must be even. The output is replaced only
-- if all goes well.
function video.transcode(input, output, quality, body)
   local clip = setmetatable({
      source = quote('file:' .. input), output = output, muxer = video.WRITTEN[picture.suffix(output)], written = 0,
      decoderLog = os.tmpname(), encoderLog = os.tmpname(),
   }, Clip)
   local finished, problem = pcall(function()
      clip:open(input, quality)
      body(clip)
      clip:finish()
   end)
   for _, name in ipairs{'decoder', 'encoder', 'draft'} do
      if clip[name] then records.abandon(clip[name]) end
   end
   for _, log in ipairs{clip.decoderLog, clip.encoderLog} do
      os.remove(log)
      os.remove(log .. '.failure')
   end
   if not finished then error(problem, 0) end
end

return video
