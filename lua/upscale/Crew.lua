--- Threads in teams, each of which works through a queue of its own. Callbacks run in the thread that made the crew.
local sys = require 'sys'
local threads = require 'threads'

local Crew = {}
Crew.__index = Crew

local POLL_SECONDS = 0.001

--- `teams` maps each name to its `size`, and its `depth`: how many steps a member is given at a time.
function Crew.new(teams)
   local count, serialization = 0, threads.serialization()
   for _, team in pairs(teams) do
      team.first, team.loads, team.waiting, count = count, {}, {}, count + team.size
      for member = 1, team.size do team.loads[member] = 0 end
   end
   threads.serialization('threads.sharedserialize')
   local pool = threads.Threads(count)
   threads.serialization(serialization)
   pool:specific(true)
   return setmetatable({pool = pool, teams = teams}, Crew)
end

local function perform(step, arguments)
   local finished, result = pcall(require('upscale.worker')[step], unpack(arguments, 1, arguments.n))
   if finished then return nil, result else return tostring(result) end
end

local function give(crew, team, member, step, callback, arguments)
   team.loads[member] = team.loads[member] + 1
   crew.pool:addjob(team.first + member, perform, function(problem, result)
      team.loads[member] = team.loads[member] - 1
      crew:dispatch(team)
      callback(problem, result)
   end, step, arguments)
end

function Crew:dispatch(team)
   while team.waiting[1] do
      local idlest = 1
      for member, load in ipairs(team.loads) do idlest = load < team.loads[idlest] and member or idlest end
      if team.loads[idlest] >= team.depth then return end
      give(self, team, idlest, unpack(table.remove(team.waiting, 1)))
   end
end

--- Has a member of a team call `step(...)` of upscale.worker. Later, `callback` gets its error or nil, and its result.
function Crew:ask(name, step, callback, ...)
   table.insert(self.teams[name].waiting, {step, callback, {n = select('#', ...), ...}})
   self:dispatch(self.teams[name])
end

--- Like `ask`, of one member.
function Crew:tell(name, member, step, callback, ...)
   give(self, self.teams[name], member, step, callback, {n = select('#', ...), ...})
end

--- Runs callbacks until `isReady()`. Calls `tick` as it waits.
function Crew:waitUntil(isReady, tick)
   while not isReady() do
      if self.pool.mainqueue.isempty == 1 then sys.sleep(POLL_SECONDS) else self.pool:dojob() end
      if tick then tick() end
   end
end

--- Drops the steps that have not begun, and waits for the others.
function Crew:dismiss()
   for _, team in pairs(self.teams) do team.waiting = {} end
   self.pool:terminate()
end

return Crew
