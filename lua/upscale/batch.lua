--- upscale.run: takes each job through decoding, a device and encoding, so that the three overlap.
local Crew = require 'upscale.Crew'
local Meter = require 'upscale.Meter'
local findJobs = require 'upscale.jobs'
local native = require 'torch7rs.image'
local video = require 'upscale.video'

-- No further picture is read while the pixels in hand, with their results, would take more than this.
local BYTES_IN_HAND = 2^30

-- A device has its next picture waiting, so that it never waits for this thread.
local DEVICE_DEPTH = 2

local Batch = {}
Batch.__index = Batch

local function raise(problem) if problem then error(problem, 0) end end

-- An entry of a list with one for each device, or with one for all.
local function entry(list, index)
   if type(list) ~= 'table' then return list end
   return list[math.min(index, #list)]
end

-- A seat is a thread that runs the models. A card gets `workers` seats.
-- The CPU gets one, whose ops use that many threads.
local function seatsOf(options)
   local seats = {}
   for index, device in ipairs(options.devices or {false}) do
      local count, tile = entry(options.workers, index), entry(options.tile, index)
      for _ = 1, type(device) == 'number' and count or 1 do
         seats[#seats + 1] = {device = device or nil, tile = tile ~= 0 and tile or nil, threads = count}
      end
   end
   return seats
end

function Batch:start(seats)
   local options, prepared = self.options, 0
   for member, seat in ipairs(seats) do
      self.crew:tell('device', member, 'open', function(problem, description)
         self.problem = self.problem or problem
         if not problem then self.say('Running on ' .. description) end
      end, seat.device, options.precision, seat.threads)
   end
   local recipe = require 'upscale.recipe'(options)
   for member, seat in ipairs(seats) do
      self.crew:tell('device', member, 'prepare', function(problem)
         self.problem, prepared = self.problem or problem, prepared + 1
      end, recipe, seat.tile, options.tta)
   end
   self.scale = recipe.scale
   return function() return prepared == #seats end
end

function Batch:settle(job, problem, size)
   -- A device that did not start fails every job, which is said once.
   if self.problem then return end
   if self.meter then self.meter:clear() end
   if problem then
      local isNamed = problem:find(job.input, 1, true) or job.output and problem:find(job.output, 1, true)
      table.insert(self.report.failures, isNamed and problem or job.input .. ': ' .. problem)
      self.complain(self.report.failures[#self.report.failures])
   else
      self.report.written = self.report.written + 1
      if self.namesResults then self.say(('Wrote %s, %s'):format(job.output, size)) end
   end
end

function Batch:bytesOf(job)
   local known, sizes = pcall(native.getSize, job.input)
   return known and sizes:double():prod() * (1 + self.scale ^ 2) or 0
end

function Batch:pictures(jobs)
   local crew, inHand, count, bytes, settled = self.crew, {}, 0, 0, 0
   local meter, quality = Meter.new(#jobs, 'pictures', self.options.progress), self.options.quality
   local function done()
      local sum = settled
      for _, share in pairs(inHand) do sum = sum + 0.99 * share[1] end
      return sum
   end
   local function waitUntil(isReady)
      crew:waitUntil(function() return self.problem or isReady() end, function() meter:update(done) end)
      raise(self.problem)
   end
   self.meter = meter
   for _, job in ipairs(jobs) do
      local needed = self:bytesOf(job)
      waitUntil(function() return count == 0 or count < self.capacity and bytes + needed <= BYTES_IN_HAND end)
      inHand[job], count, bytes = torch.DoubleTensor{0}, count + 1, bytes + needed
      local function settle(problem, size)
         inHand[job], count, bytes, settled = nil, count - 1, bytes - needed, settled + 1
         self:settle(job, problem, size)
      end
      local function unlessFailed(step)
         return function(problem, result) if problem or self.problem then settle(problem) else step(result) end end
      end
      local save = unlessFailed(function(result) crew:ask('save', 'save', settle, job, result, quality) end)
      crew:ask('load', 'load', unlessFailed(function(loaded)
         crew:ask('device', 'enlarge', save, loaded, inHand[job])
      end), job)
   end
   waitUntil(function() return count == 0 end)
   meter:finish(settled)
end

-- ffmpeg decodes and encodes in processes of its own, so this thread only moves the frames.
function Batch:frames(clip)
   local results, asked, written, size = {}, 0, 0, nil
   local meter = Meter.new(clip.plan.count, 'frames', self.options.progress)
   local function writeNext()
      self.crew:waitUntil(function() return results[written + 1] end)
      local problem, result = unpack(results[written + 1], 1, 2)
      raise(problem)
      clip:write(result.pixels)
      size = ('%dx%d'):format(result.pixels:size(2), result.pixels:size(1))
      result.pixels:set()
      results[written + 1], written = nil, written + 1
      meter:update(function() return written end)
   end
   self.meter = meter
   for frame in function() return clip:read() end do
      asked = asked + 1
      local number, loaded = asked, {pixels = frame, even = clip.plan.even}
      self.crew:ask('device', 'enlarge', function(...) results[number] = {...} end, loaded)
      if asked - written > DEVICE_DEPTH * self.crew.teams.device.size then writeNext() end
   end
   while written < asked do writeNext() end
   meter:finish(written)
   return size
end

function Batch:run(jobs, seats)
   local isPrepared, pictures, videos = self:start(seats), {}, {}
   for _, job in ipairs(jobs) do
      if job.problem then self:settle(job, job.problem) else table.insert(job.format and pictures or videos, job) end
   end
   if pictures[1] then self:pictures(pictures) end
   self.crew:waitUntil(isPrepared)
   raise(self.problem)
   for _, job in ipairs(videos) do
      local size
      local finished, problem = pcall(video.transcode, job.input, job.output, self.options.quality, function(clip)
         size = self:frames(clip)
      end)
      self:settle(job, not finished and tostring(problem), size)
   end
end

return function(options)
   local quality = options.quality
   if quality and not (type(quality) == 'number' and quality >= 0 and quality <= 100 and quality % 1 == 0) then
      error('expected a quality from 0 to 100, got ' .. tostring(quality), 0)
   end
   local jobs, skipped = findJobs(options.input, options.output, options.format)
   local report = {written = 0, skipped = skipped, failures = {}}
   if #jobs == 0 then return report end

   -- A PNG is encoded on all cores, and the other formats on one.
   local cores, seats = torch.getnumthreads(), seatsOf(options)
   local loaders = math.min(options.loaders or math.ceil(cores / 6), #jobs)
   local savers = math.min(options.savers or math.ceil(cores / 2), #jobs)
   local crew = Crew.new{
      load = {size = loaders, depth = 1}, device = {size = #seats, depth = DEVICE_DEPTH},
      save = {size = savers, depth = 1},
   }
   local function ignore() end
   local batch = setmetatable({
      options = options, crew = crew, report = report, capacity = loaders + DEVICE_DEPTH * #seats + savers,
      say = options.say or ignore, complain = options.complain or ignore, namesResults = options.verbose or #jobs == 1,
   }, Batch)
   local finished, problem = pcall(batch.run, batch, jobs, seats)
   crew:dismiss()
   if not finished then error(problem, 0) end
   return report
end
