--- What the suites of the C interface share. It takes the suite's builder.
return function(t)
   local c = {prefix = require('torch.installation').prefix}

   if not paths.findprogram('cc') then t.skip('there is no C compiler') end

   --- Runs the compiler as a plain Makefile would. Returns what it printed, and its status.
   function c.compile(arguments)
      local folder = t.quote(c.prefix)
      return t.shell(('cc -I%s/include -I%s/include/TH -I%s/include/THC -L%s/lib %s')
         :format(folder, folder, folder, folder, arguments))
   end

   local function succeed(output, status) return status == 0 and output or error(output, 0) end

   --- Builds tests/c/NAME.c into a module, and returns its file.
   function c.build(name)
      local file = t.temporary(name .. '.so')
      succeed(c.compile(('-std=c99 -pedantic -Wall -Wextra -Werror -g -shared -fPIC %s -o %s -lluaT -lTH')
         :format(t.quote(('%s/tests/c/%s.c'):format(t.root, name)), t.quote(file))))
      return file
   end

   --- Declares every function of TH and THC to the FFI, and returns the set of their names.
   function c.declare()
      if not jit then t.skip('there is no FFI') end
      local ffi, names = require 'ffi', {}
      ffi.cdef [[
         typedef struct THGenerator THGenerator; typedef struct THFile THFile;
         typedef struct { char str[64]; } THDescBuff;
         typedef int cudaError_t; typedef struct THCDeviceAllocator THCDeviceAllocator;
      ]]
      local header = succeed(c.compile('-E -P -DTHC_WITHOUT_CUDA ' .. t.quote(c.prefix .. '/include/THC/THC.h')))
      for prototype in header:gmatch('extern[^;(]*%f[%w_]TH[%w_]+ ?%([^;]*;') do
         if not prototype:find('Handler') then
            ffi.cdef(prototype)
            names[prototype:match('(TH[%w_]+) ?%(')] = true
         end
      end
      return names
   end

   return c
end
