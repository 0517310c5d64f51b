--- Several Lua states in one process: what each has for itself, and how objects pass between them.
local t = ...

local function withState(code)
   if not pcall(require, 'ffi') then t.skip('a second state is opened through the FFI') end
   local ffi = require 'ffi'
   ffi.cdef [[
      void *luaL_newstate(void); void luaL_openlibs(void *); void lua_close(void *);
      int luaL_loadstring(void *, const char *); int lua_pcall(void *, int, int, int);
      const char *lua_tolstring(void *, int, size_t *);
   ]]
   local C, state = ffi.C, ffi.C.luaL_newstate()
   C.luaL_openlibs(state)
   code = ("package.path, package.cpath = %q, %q require 'torch' %s"):format(package.path, package.cpath, code)
   local failed = C.luaL_loadstring(state, code) ~= 0 or C.lua_pcall(state, 0, 1, 0) ~= 0
   local result = ffi.string(C.lua_tolstring(state, -1, nil))
   C.lua_close(state)
   return failed and error(result) or result
end

t.test('each state has its own default type and generator', function()
   torch.setdefaulttensortype('torch.FloatTensor')
   t.equal(withState [[
      local first = torch.zeros(1):type()
      torch.setdefaulttensortype('torch.IntTensor')
      torch.manualSeed(5489)
      return first .. ' ' .. torch.random()
   ]], 'torch.DoubleTensor 3499211612')
   t.equal(torch.zeros(1):type(), 'torch.FloatTensor')
   t.equal(torch.random(), 1791095845) -- the first word of seed 1
end)

t.test('a retained tensor passes to another state, and a storage comes back from it', function()
   local x = torch.zeros(2)
   x:retain()
   local pointer = withState(([[
      torch.pushudata(%d, 'torch.DoubleTensor'):resize(3):fill(4)
      local storage = torch.IntStorage{5}
      storage:retain()
      return ('%%d'):format(torch.pointer(storage))
   ]]):format(torch.pointer(x)))
   t.close(x, {4, 4, 4})
   t.equal(torch.pushudata(tonumber(pointer), 'torch.IntStorage')[1], 5)
end)

t.test('each retain allows one pushudata or one free, for the right class', function()
   local x = torch.ones(1)
   local pointer = torch.pointer(x)
   x:retain()
   x:retain()
   t.raises(function() torch.pushudata(pointer, 'torch.FloatTensor') end, 'no torch.FloatTensor at 0x')
   t.equal(torch.pointer(torch.pushudata(x:cdata(), 'torch.DoubleTensor')), pointer)
   x:free()
   t.raises(function() x:free() end, 'has been retained')
   t.raises(function() torch.pushudata(pointer, 'torch.DoubleTensor') end, 'has been retained')
   t.equal(x[1], 1)
end)
