--- Builds small libraries that pose as NVIDIA's, in a test's temporary folder.
-- Each has every function that our library seeks; those that a test does not rely on do nothing and succeed.
-- The others are in the folder fake_cuda.
local paths = require 'paths'

-- What would lead the search to this machine's own CUDA, or away from the fakes.
local INHERITED = [[CUDA_HOME CUDA_PATH VIRTUAL_ENV CONDA_PREFIX LD_LIBRARY_PATH XDG_DATA_HOME XDG_CACHE_HOME
   CUDA_VISIBLE_DEVICES $(env | sed -n 's/^\(CUTORCH_[A-Z_]*\)=.*/\1/p')]]

return function(t)
   local fake, built = {}, {}
   local native = t.readFile('/proc/self/maps'):match('/[^\n]*torch7rs%.so')
   local strings = [[tr '\0' '\n' <]] .. t.quote(native)
   local sought = t.shell(strings .. " | LC_ALL=C grep -aoE '(cu|nvrtc|nccl)\\w+$' | sort -u")

   local function read(name) return t.readFile(('%s/tests/lib/fake_cuda/%s.c'):format(t.root, name)) end
   local DRIVER, NVRTC, LIBRARIES = read('driver'), read('nvrtc'), read('libraries')

   -- `library` has `source`, `defines`, the `prefix` of its functions, and the files that it `needs`.
   local function build(path, library)
      paths.mkdir(paths.dirname(path))
      local text = (library.source or '') .. 'int fake;\n'
      for name in sought:gmatch((library.prefix or 'none') .. '%u[%w_]+') do
         if not text:find('[ *(]' .. name .. '[()]') then text = ('%sint %s() { return 0; }\n'):format(text, name) end
      end
      local words = {library.defines or '', '-Wl,--no-as-needed,-soname,' .. paths.basename(path)}
      for _, file in ipairs(library.needs or {}) do words[#words + 1] = t.quote(file) end
      local key = text .. table.concat(words):gsub("'/[^']*/", '')
      if not built[key] then
         local source = t.writeFile(t.temporary('fake.c'), text)
         local command = 'cc -Wall -Werror -shared -fPIC -o %s %s %s -ldl'
         t.equal(t.shell(command:format(t.quote(path), t.quote(source), table.concat(words, ' '))), '')
         built[key] = t.readFile(path)
      end
      return t.writeFile(path, built[key])
   end

   --- A driver that obeys the FAKE_ variables, in a folder of this name.
   function fake.driver(folder)
      local driver = {source = DRIVER, prefix = 'cu', defines = '-DVERSION_STATUS=0 -DINIT_STATUS=0'}
      return build(t.temporary(folder .. '/libcuda.so.1'), driver)
   end

   --- The toolkit's stub. Some give away what they are only when started.
   function fake.stub(file, late)
      local defines = ('-DVERSION_STATUS=%d -DINIT_STATUS=34'):format(late and 0 or 34)
      return build(t.temporary(file), {source = DRIVER, prefix = 'cu', defines = defines})
   end

   --- All the libraries of a version of CUDA, none with a run path. A `*` in `folder` stands for each one's wheel.
   -- `cudnn` is that library's version, as in 91100. Returns their files by wheel.
   function fake.cuda(folder, major, minor, cudnn)
      local files, defines = {}, ('-DMAJOR=%d -DMINOR=%d '):format(major, minor)
      local function add(wheel, name, number, library)
         library = library or {}
         library.defines = library.prefix and defines .. (library.defines or '')
         files[wheel] = build(t.temporary(('%s/lib%s.so.%s'):format(folder:gsub('%*', wheel), name, number)), library)
         return files[wheel]
      end
      local function mock(prefix, more, needs)
         return {source = LIBRARIES, prefix = prefix, defines = ('-D%s %s'):format(prefix:upper(), more), needs = needs}
      end
      local function maths(name, number, needs) return add(name, name, number, mock(name, '', needs)) end
      local function named(macro, file) return ([[-D%s='"%s"' ]]):format(macro, paths.basename(file)) end

      local builtins = add('cuda_nvrtc', 'nvrtc-builtins', major .. '.' .. minor)
      if major == 11 and minor == 0 then builtins = 'libnvrtc-builtins.so' end
      local known = ({[11] = '35,50,75,80,86,90', [12] = '50,60,75,80,86,90', [13] = '75,80,86,90,100,120'})[major]
      add('cuda_nvrtc', 'nvrtc', major > 11 and major or '11.' .. math.min(minor, 2),
         {source = NVRTC, prefix = 'nvrtc', defines = named('BUILTINS', builtins) .. '-DKNOWN=' .. known})
      local linker = major > 11 and add('nvjitlink', 'nvJitLink', major) or nil
      local blas = maths('cublas', major, {add('cublas', 'cublasLt', major)})
      local sparse = maths('cusparse', math.min(major, 12), {linker})
      maths('cusolver', major == 13 and 12 or major == 11 and minor == 0 and 10 or 11, {blas, sparse, linker})
      add('cuda_runtime', 'cudart', major > 11 and major or '11.0', mock('cuda', ''))
      cudnn = cudnn or major > 11 and 90100 or 8900
      local number = cudnn < 90000 and 8 or 9
      local core = mock('cudnn_core', '-DVERSION=' .. cudnn)
      local part = add('cudnn', number == 9 and 'cudnn_graph' or 'cudnn_ops_infer', number, core)
      add('cudnn', 'cudnn', number, mock('cudnn', named('PART', part)))
      add('nccl', 'nccl', 2, mock('nccl', ''))
      return files
   end

   --- A shell command that runs Lua code in the temporary folder, which is also its home, with only these settings.
   function fake.command(settings, code)
      local th = ('"$(command -v %s | xargs -d "\\n" realpath)"'):format(t.interpreter())
      return ('(th=%s; unset %s; cd %s; HOME=$PWD %s "$th" %s)'):format(
         th, INHERITED:gsub('\n', ''), t.quote(t.temporary('')), settings,
         code:find('^%-%-%a') and code or '-e ' .. t.quote(code))
   end

   --- Runs it. `code` may also be one of th's long options.
   function fake.run(settings, code) return t.shell(fake.command(settings, code)) end

   return fake
end
