--- Makes a table in which layers keep, under themselves, views and lists that the next pass can reuse.
-- The collector empties it, so it keeps no memory alive, and it is never cast or saved.
return function() return setmetatable({}, {__mode = 'kv'}) end
