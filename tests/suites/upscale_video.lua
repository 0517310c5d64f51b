--- th-upscale on videos and animated GIFs, which ffmpeg makes and ffprobe checks.
local t = ...
local upscaling = require 'lib.upscaling'(t)

local function shell(command, ...)
   if not paths.findprogram('ffmpeg') then t.skip('ffmpeg is not installed') end
   local output, status = t.shell(('cd %s && %s'):format(t.quote(t.temporary('')), command:format(...)))
   assert(status == 0, output)
   return output
end

local function make(name, options, size)
   local source = '-f lavfi -i testsrc=size=%s:rate=30000/1001:duration=0.4 -f lavfi -i sine=duration=0.4'
   shell('ffmpeg -v error %s %s %s', source:format(size or '48x32'), options, t.quote('./' .. name))
end

local function probe(name, entries)
   local command = 'ffprobe -v error -count_frames -select_streams v -show_entries %s -of default=nw=1:nk=1 %s | xargs'
   return (shell(command, entries, t.quote('./' .. name)):gsub('\n', ''))
end

local function frame(name, number)
   local command = 'ffmpeg -v error -y -i %s -vf trim=start_frame=%d -frames 1 -pix_fmt rgba frame.png'
   shell(command, t.quote('./' .. name), number)
   return image.load(t.temporary('frame.png'))
end

local function enlarge(input, output, ...)
   return upscaling.run('-i', input, '-o', output, '-m', upscaling.saved(upscaling.repeating()), ...)
end

local function succeed(...)
   local output, status = enlarge(...)
   assert(status == 0, output)
end

t.test('a video keeps its frames in order, its rate and its sound, whatever it is called', function()
   local input, output = [[-it's a:$(touch x) "%d".mp4]], '-pipe:`touch y`;.mp4'
   make(input, '-pix_fmt yuv420p')
   succeed(input, output, '-g', '0,1', '-q', '100')
   t.equal(probe(output, 'stream=width,height,r_frame_rate,nb_read_frames'), '96 64 30000/1001 12')
   local got = frame(output, 7)
   local function distance(number) return (got - upscaling.repeated(frame(input, number))):abs():mean() end
   assert(distance(7) < math.min(0.02, distance(6), distance(8)))
   local sound = 'ffmpeg -v error -i %s -map 0:a -c copy -f md5 -'
   t.equal(shell(sound, t.quote('./' .. output)), shell(sound, t.quote('./' .. input)))
   t.equal(shell('ls -A | wc -l'), '4\n')
end)

t.test('a single file may be any video that ffmpeg reads', function()
   make('in.nut', '-c:v ffv1 -an')
   succeed('in.nut', 'out.mkv')
   t.equal(probe('out.mkv', 'stream=width,height,nb_read_frames'), '96 64 12')
end)

t.test('10 bits and colour tags are kept, sides are made even, and sound moves to another container', function()
   make('in.mkv', '-c:v ffv1 -pix_fmt yuv420p10le -colorspace bt709 -color_trc bt709 -vf setsar=4/3', '50x30')
   succeed('in.mkv', 'out.mp4', '-s', '1.5')
   local facts = 'stream=width,height,sample_aspect_ratio,pix_fmt,color_space,color_transfer'
   t.equal(probe('out.mp4', facts), '76 46 4:3 yuv420p10le bt709 bt709')
   t.contains(shell('ffprobe -v error -show_entries stream=codec_type out.mp4'), 'audio')
end)

t.test('an animated GIF in a folder keeps each delay, its transparency and its count of loops', function()
   paths.mkdir(t.temporary('in'))
   local filters = "format=rgba,pad=60:32:color=black@0,settb=1/100,setpts='5*N+20*gte(N,2)',"
      .. 'split[a][b];[a]palettegen=64[p];[b][p]paletteuse'
   make('in/a.gif', ('-vf %s -r 100 -frames 4 -loop 3 -final_delay 40'):format(t.quote(filters)))
   succeed('in', 'out')
   t.equal(probe('out/a.gif', 'packet=duration'), '5 25 5 40')
   for number = 0, 3 do t.close(frame('out/a.gif', number), upscaling.repeated(frame('in/a.gif', number)), 1 / 255) end
   t.equal(frame('out/a.gif', 2)[4]:mean(), 48 / 60)
   t.contains(t.readFile(t.temporary('out/a.gif')), 'NETSCAPE2.0\3\1\3\0')
end)

for _, suffix in ipairs{'mkv', 'mp4', 'gif'} do
   t.test(('a cut %s is refused, and the earlier result stays'):format(suffix), function()
      local input, output = t.temporary('in.' .. suffix), t.writeFile(t.temporary('out.' .. suffix), 'earlier')
      make('in.' .. suffix, suffix == 'gif' and '' or '-an -c:v mjpeg')
      t.writeFile(input, t.readFile(input):sub(1, math.floor(#t.readFile(input) * 0.7)))
      local said, status = enlarge(input, output)
      t.equal(status, 1)
      t.contains(said:match('th%-upscale: .*'), input)
      t.equal(t.readFile(output), 'earlier')
   end)
end

t.test("the encoder's failure is reported", function()
   make('in.mkv', '-an -c:v ffv1', '8400x2')
   local said, status = enlarge('in.mkv', 'out.avi')
   t.equal(status, 1)
   t.contains(said, 'in.mkv: ffmpeg failed: ')
   assert(not paths.filep(t.temporary('out.avi')))
end)

t.test('without ffmpeg, a video says what it needs', function()
   local job = ("print(require('upscale').run{input = %q, output = %q}.failures[1])"):format(
      t.writeFile(t.temporary('in.mp4'), ''), t.temporary('out.mp4'))
   t.contains(t.shell(('PATH=/nowhere %s -e %s'):format(t.launcher(), t.quote(job))), 'animated GIFs need ffmpeg')
end)
