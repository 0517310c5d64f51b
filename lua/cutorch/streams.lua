--- Barriers between streams, made of events. A set of streams is `{[device] = {stream, ...}}`.

local function eachStream(set, visit)
   for device, streams in pairs(set) do
      for _, stream in pairs(streams) do visit(device, stream) end
   end
end

-- The later work of every stream of `waiting` waits for the work so far of every stream of `awaited`.
local function order(waiting, awaited)
   local events = {}
   eachStream(awaited, function(device, stream) events[#events + 1] = cutorch.Event(device, stream) end)
   eachStream(waiting, function(device, stream)
      for _, event in ipairs(events) do event:waitOn(device, stream) end
   end)
end

local function here(streams) return {[cutorch.getDevice()] = streams} end

function cutorch.streamWaitFor(stream, streams) order(here{stream}, here(streams)) end

function cutorch.streamWaitForMultiDevice(device, stream, set) order({[device] = {stream}}, set) end

function cutorch.streamBarrier(streams) order(here(streams), here(streams)) end

function cutorch.streamBarrierMultiDevice(set) order(set, set) end

function cutorch.setDefaultStream() cutorch.setStream(0) end

-- Every stream has a BLAS handle of its own, which is what scripts reserved handles for. So these only keep count.
local handles, handle = 0, 1

function cutorch.reserveBlasHandles(count) handles = math.max(handles, count) end

function cutorch.getNumBlasHandles() return handles end

function cutorch.getBlasHandle() return handle end

function cutorch.setBlasHandle(number)
   if number < 1 or number > math.max(handles, 1) then
      error(('setBlasHandle: invalid handle %s, expected 1 to %d'):format(number, math.max(handles, 1)), 2)
   end
   handle = number
end
