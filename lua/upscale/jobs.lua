--- Decides which files are enlarged, and what their results are called.
-- A job has an `input`, an `output`, and the `format` of a picture or else none, for a video.
local native = require 'torch7rs.image'
local paths = require 'paths'
local picture = require 'upscale.picture'
local system = require 'torch7rs.system'
local video = require 'upscale.video'

local function fail(format, ...) error(format:format(...), 0) end

-- A GIF that cannot be read counts too, since reading it as a video names the cause.
local function isAnimated(path)
   local read, delays = pcall(native.gifTiming, path)
   return not read or #delays > 1
end

local function resultSuffix(path, chosen)
   local suffix = picture.suffix(path)
   if picture.READ[suffix] and not (suffix == 'gif' and isAnimated(path)) then return chosen or 'png' end
   return video.WRITTEN[suffix] and suffix or video.READ[suffix] and 'mp4'
end

local function stemOf(name) return (name:gsub('%.%w+$', '')) end

-- For each of a folder's `files` that is a picture or a video, the name of its result. Of those that would get the
-- same, in any case of letters, one that has that name already keeps it, and the others add to their whole names.
local function resultNames(folder, files, subfolders, chosen)
   local suffixes, claims, taken, results = {}, {}, {}, {}
   local function short(name) return stemOf(name) .. '.' .. suffixes[name] end
   local function give(name, result) results[name], taken[result:lower()] = result, true end
   for _, name in ipairs(subfolders) do taken[name:lower()] = true end
   for _, name in ipairs(files) do
      suffixes[name] = resultSuffix(folder .. '/' .. name, chosen)
      if suffixes[name] then claims[short(name):lower()] = (claims[short(name):lower()] or 0) + 1 end
   end
   for _, name in ipairs(files) do
      local result = suffixes[name] and short(name)
      if result and not taken[result:lower()] and (result == name or claims[result:lower()] == 1) then
         give(name, result)
      end
   end
   for _, name in ipairs(files) do
      if suffixes[name] and not results[name] then
         local result = name
         repeat result = result .. '.' .. suffixes[name] until not taken[result:lower()]
         give(name, result)
      end
   end
   return results
end

-- `closed` holds the folders that the walk is inside, since a link may lead back to one, and the output's.
local function walk(jobs, input, output, chosen, closed)
   local identity, names, files, folders = system.identity(input), system.list(input), {}, {}
   if closed[identity] then return end
   if not names then return table.insert(jobs, {input = input, problem = input .. ': the folder cannot be read'}) end
   table.sort(names)
   for _, name in ipairs(names) do
      if not name:find('^%.') then table.insert(paths.dirp(input .. '/' .. name) and folders or files, name) end
   end
   local results = resultNames(input, files, folders, chosen)
   for _, name in ipairs(files) do
      local result = results[name]
      local format = result and picture.WRITTEN[picture.suffix(result)]
      jobs[#jobs + 1] = result and {input = input .. '/' .. name, output = output .. '/' .. result, format = format}
   end
   closed[identity] = true
   for _, name in ipairs(folders) do walk(jobs, input .. '/' .. name, output .. '/' .. name, chosen, closed) end
   closed[identity] = nil
end

local function makeFolder(path)
   if not paths.mkdir(path) then fail('cannot make the folder %s', path) end
end

local function ofFolder(input, output, chosen)
   local found, inputs, jobs, closed = {}, {}, {}, {}
   if paths.dirp(output) then closed[system.identity(output)] = true end
   if closed[system.identity(input)] then fail('the results need a folder other than %s', input) end
   walk(found, (input:gsub('(.)/+$', '%1')), (output:gsub('(.)/+$', '%1')), chosen, closed)
   if #found == 0 then fail('there is no picture or video in %s', input) end
   makeFolder(output)
   for _, job in ipairs(found) do inputs[system.identity(job.input) or job] = true end
   for _, job in ipairs(found) do
      local written = job.output and paths.filep(job.output) and system.changed(job.output)
      if written and inputs[system.identity(job.output)] then
         job.problem = ('cannot write %s: it is an input'):format(job.output)
      end
      -- A result is whole or absent, so one that is no older than its input is done.
      if job.problem or not written or written < (system.changed(job.input) or math.huge) then jobs[#jobs + 1] = job end
   end
   return jobs, #found - #jobs
end

local function ofFile(input, output, chosen)
   if not system.kind(input) then fail('%s: there is no such file or folder', input) end
   if output:find('/$') then makeFolder(output) end
   if paths.dirp(output) then
      local suffix = resultSuffix(input, chosen) or chosen or 'png'
      output, chosen = ('%s/%s.%s'):format(output:gsub('/+$', ''), stemOf(paths.basename(input)), suffix), nil
   end
   picture.checkTarget(input, output)
   local from, to = picture.suffix(input), picture.suffix(output)
   -- ffmpeg reads more kinds of video than a folder's walk knows by their suffixes.
   local mayBeVideo = video.READ[from] or not picture.READ[from]
   if mayBeVideo and video.WRITTEN[to] then return {input = input, output = output} end
   if video.READ[from] and from ~= 'gif' then
      fail('cannot write %s: the name of a video must end in .mp4, .mkv, .webm, .mov, .avi or .gif', output)
   end
   local format = picture.formatOf(output, chosen)
   if (picture.WRITTEN[to] or format) ~= format then fail('cannot write %s in the format %s', output, chosen) end
   return {input = input, output = output, format = format}
end

--- Returns the jobs, and the number of results that are done already. A job that must fail has its `problem`.
return function(input, output, chosen)
   if (input or '') == '' or (output or '') == '' then fail('expected the names of an input and an output') end
   if chosen and not picture.WRITTEN[chosen] then fail('expected the format png, jpg or webp, got %s', chosen) end
   if paths.dirp(input) then return ofFolder(input, output, chosen) end
   return {ofFile(input, output, chosen)}, 0
end
