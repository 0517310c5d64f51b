--- Queue(size [, serialiser]) makes a bounded queue of jobs that any thread may use. Queue(id) opens it in another.
local native = require 'torch7rs.threads'
local values = require 'threads.values'
local waiting = require 'threads.waiting'

local Queue, newQueue = require 'threads.handle' 'Queue'

function Queue:__init(sizeOrId, serializer)
   local exists = native.isQueue(sizeOrId)
   self._id = exists and sizeOrId or native.Queue(sizeOrId, serializer or 'threads.serialize')
   self.size, self.serialize = sizeOrId, serializer or 'threads.serialize'
   if exists then self.size, self.serialize = native.retain(self._id) end
end

--- The fields `isempty` and `isfull` are 1 or 0.
function Queue:__index__(key)
   if key ~= 'isempty' and key ~= 'isfull' then return nil, false end
   return native.count(self._id) == (key == 'isfull' and self.size or 0) and 1 or 0, true
end

function Queue:retain() native.retain(self._id) end

-- A message may hold references to shared objects. A serialiser whose messages do has a `discard` to drop them.
local function discard(self, messages)
   local drop = require(self.serialize).discard
   for _, message in ipairs(drop and messages or {}) do drop(message) end
end

--- Gives up the reference that the constructor or a `retain` took.
function Queue:free() discard(self, native.release(self._id)) end

--- Drops the unread messages, and all that come later.
function Queue:close() discard(self, native.close(self._id)) end

function Queue:pack(value) return require(self.serialize).save(value) end

function Queue:unpack(message) return require(self.serialize).load(message) end

--- Waits for room. With an `address`, only the reader of that number gets the message.
function Queue:post(message, label, address)
   local finished, problem, isQueued = pcall(waiting.on, native.post, self._id, message, label or 0, address)
   if not isQueued then discard(self, {message}) end
   if not finished then error(problem, 0) end
end

--- Waits for a message, and returns it with its label. A closed queue gives nil.
function Queue:take(reader)
   local label, message = waiting.on(native.take, self._id, reader)
   return message, label
end

function Queue:addjob(job, ...) self:post(self:pack(values.pack(job, ...))) end

function Queue:dojob()
   local call = self:unpack((self:take()))
   return call[1](values.unpack(call, 2))
end

return newQueue
