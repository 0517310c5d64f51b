--- Chooses ffmpeg's options for a video or an animated GIF. `source` is the input, as a word of a command. A plan has
--   decoding                  the decoder's options
--   encoding(width, height)   the encoder's, given the size of a decoded frame
--   pixelFormat, rate         of the frames in the pipes
--   count                     about their number
--   even                      whether the sides of the results must be even
local quote = require 'torch.quote'

local plans = {}

local QUALITY = 65 -- a CRF of 18
local SHORTEST_GIF_DELAY, USUAL_GIF_DELAY = 2, 10 -- viewers show a shorter delay as the usual one
local PALETTE = 'split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1'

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

--- A GIF that stays one keeps each frame, with its delay and transparency.
function plans.gif(source, delays, repeats)
   for i, delay in ipairs(delays) do delays[i] = delay < SHORTEST_GIF_DELAY and USUAL_GIF_DELAY or delay end
   local plan = {count = #delays, rate = '100', pixelFormat = 'rgba'}
   plan.decoding = ('-i %s -vf settb=1/100,setpts=N,fps=100 -frames:v %d'):format(source, #delays)
   function plan.encoding()
      return ('-vf %s -loop %d -final_delay %d'):format(
         quote(("setpts='%s',%s"):format(startTimes(delays), PALETTE)), repeats or -1, delays[#delays])
   end
   return plan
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

--- `facts` are ffprobe's, by name.
function plans.video(source, facts, muxer, isSameContainer, quality)
   local plan = {rate = frameRate(facts), even = muxer ~= 'gif'}
   plan.count = math.floor((tonumber(facts.duration) or 0) * quotient(plan.rate) + 0.5)
   plan.pixelFormat = facts.pix_fmt:find('p1%d[lb]e$') and 'rgb48be' or 'rgb24'
   plan.decoding = ('-i %s -map 0:V:0 -vf fps=%s:start_time=0'):format(source, plan.rate)
   function plan.encoding(width, height)
      if muxer == 'gif' then return '-vf ' .. quote(PALETTE) end
      local filter, colours = colourOptions(facts, height)
      -- The decoder turns a rotated video upright, and its pixels with it.
      local aspect = (quotient(facts.sample_aspect_ratio) or 1) ^ (width == tonumber(facts.width) and 1 or -1)
      local loss = 1 - (quality or QUALITY) / 100
      local rateControl = '-b:v 0 -crf ' .. math.ceil(51 * loss)
      if muxer == 'avi' then rateControl = '-q:v ' .. math.ceil(1 + 5 * loss) end
      return ("-i %s -map 0 -map '1:a?' %s -map_metadata 1 -vf %s,setsar=%.9f:max=10000 %s %s"):format(
         source, isSameContainer and "-map '1:s?' -c:a copy -c:s copy" or '', filter, aspect, colours, rateControl)
   end
   return plan
end

return plans
