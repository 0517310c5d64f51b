--- The operations on a container's items, with the C types of tds.elem converted on the way in and out.
local elem = require 'tds.elem'
local native = require 'torch7rs.tds'

local wrap, unwrap = elem.wrap, elem.unwrap

local access = {count = native.count}

function access.get(container, key) return unwrap(native.get(container, wrap(key))) end

function access.set(container, key, value) native.set(container, wrap(key), wrap(value)) end

--- `set`, for a vector.
access.setItem = access.set

function access.append(vec, value) native.append(vec, wrap(value)) end

function access.insert(vec, position, value) native.insert(vec, position, wrap(value)) end

function access.remove(vec, position) return unwrap(native.remove(vec, position)) end

--- The cursor after the next entry, with that entry's key and value; or nil. A cursor starts at 0.
-- A vector gives no key: the cursor is the item's position.
function access.next(container, cursor)
   local following, key, value = native.next(container, cursor)
   return following, unwrap(key), unwrap(value)
end

return jit and require 'tds.shortcuts'(access) or access
