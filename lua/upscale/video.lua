--- Videos and animated GIFs, as frames through the pipes of two ffmpeg processes.
-- Every word of a command is quoted, and a file's name gets `file:`, so that it is neither an option nor a protocol.
local native = require 'torch7rs.image'
local paths = require 'paths'
local picture = require 'upscale.picture'
local plans = require 'upscale.plans'
local quote = require 'torch.quote'
local records = require('torch7rs.file').records

local video = {}

--- By suffix, the muxers of what is written. The rest of what is read becomes MP4.
video.WRITTEN = {mp4 = 'mp4', m4v = 'mp4', mov = 'mov', mkv = 'matroska', webm = 'webm', avi = 'avi', gif = 'gif'}
video.READ = {}
for suffix in ('mpg mpeg mts m2ts flv wmv ogv 3gp'):gmatch('%S+') do video.READ[suffix] = true end
for suffix in pairs(video.WRITTEN) do video.READ[suffix] = true end

-- The text that a process has written to `log`, in one line.
local function readLog(log)
   local file = assert(io.open(log))
   local text = file:read('*a'):sub(1, 400)
   file:close()
   return (text:gsub('%s+$', ''):gsub('%s*\n', '; '))
end

local function probe(source, log)
   local entries = 'format=duration:stream=duration,width,r_frame_rate,avg_frame_rate,pix_fmt,sample_aspect_ratio,'
      .. 'color_range,color_space,color_transfer,color_primaries'
   local command = 'ffprobe -v error -select_streams V:0 -show_entries %s -of default=nw=1 %s 2>%s'
   local pipe, facts = assert(io.popen(command:format(entries, source, quote(log)))), {}
   for name, value in pipe:read('*a'):gmatch('([%w_]+)=([%w./:-]+)') do
      if value ~= 'unknown' and value ~= 'N/A' and value ~= 'reserved' then facts[name] = facts[name] or value end
   end
   pipe:close()
   if not facts.pix_fmt then error((('ffprobe finds no video in it: ' .. readLog(log)):gsub(': $', '')), 0) end
   return facts
end

local Clip = {}
Clip.__index = Clip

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
   local plan = self.plan
   self.encoder = self.encoder or spawn(('-f rawvideo -pix_fmt %s -s %dx%d -framerate %s -i pipe: %s -f %s %s'):format(
      plan.pixelFormat, frame:size(2), frame:size(1), plan.rate, plan.encoding(self.width, self.height), self.muxer,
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
   if self.written == 0 or complaint ~= '' and self.written < self.plan.count - 1 then
      error('the video is cut off or damaged: ' .. complaint, 0)
   end
   self.encoder:close()
   checkRunning(self.encoderLog)
   self.draft:close()
end

function Clip:open(input, quality)
   local from, source = picture.suffix(input), quote('file:' .. input)
   local timing = from == 'gif' and {native.gifTiming(input)}
   for _, program in ipairs{'ffmpeg', 'ffprobe'} do
      if not paths.findprogram(program) then error(('videos and animated GIFs need %s'):format(program), 0) end
   end
   if timing and self.muxer == 'gif' then
      self.plan = plans.gif(source, timing[1], timing[2])
   else
      local facts = probe(source, self.decoderLog)
      self.plan = plans.video(source, facts, self.muxer, video.WRITTEN[from] == self.muxer, quality)
   end
   paths.mkdir(paths.dirname(self.output))
   self.draft = records.replace(self.output)
   local arguments = ('%s -f image2pipe -c:v pam -pix_fmt %s pipe:'):format(self.plan.decoding, self.plan.pixelFormat)
   self.decoder = spawn(arguments, self.decoderLog, 'r')
end

--- Calls `body(clip)`, which takes frames from `clip:read()` and gives their results to `clip:write`, in order.
-- `clip.plan` is one of upscale.plans. The output is replaced only if all goes well.
function video.transcode(input, output, quality, body)
   local clip = setmetatable({
      output = output, muxer = video.WRITTEN[picture.suffix(output)], written = 0,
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
