--- What to do about a missing module, for the names that Torch7's projects require.
local advice = {}

local function each(words, text)
   for word in words:gmatch('%S+') do advice[word] = text:gsub('NAME', word) end
end

local function rock(name) return ('run `th --rocks install %s`'):format(name) end

-- Each module's Debian package and rock.
for name, sources in pairs{
   pl = {'lua-penlight', 'penlight'}, lfs = {'lua-filesystem', 'luafilesystem'}, cjson = {'lua-cjson', 'lua-cjson'},
   socket = {'lua-socket', 'luasocket'}, ltn12 = {'lua-socket', 'luasocket'}, mime = {'lua-socket', 'luasocket'},
   md5 = {'lua-md5', 'md5'}, dkjson = {'lua-dkjson', 'dkjson'}, zlib = {'lua-zlib', 'lua-zlib'},
   lpeg = {'lua-lpeg', 'lpeg'}, posix = {'lua-posix', 'luaposix'}, copas = {'lua-copas', 'copas'},
   lyaml = {'lua-yaml', 'lyaml'}, bit32 = {'lua-bit32', 'bit32'},
} do
   advice[name] = ("install Debian's or Ubuntu's %s, or %s"):format(sources[1], rock(sources[2]))
end

each([[argcheck async audio autograd camera cephes class classic csvigo cunnx cv dataload display dp dpnn ffmpeg
       graphicsmagick imgraph inn ipc iterm itorch json manifold matio mnist moses nninit nnx optnet parallel
       pprint randomkit rnn signal sndfile svm torchnet torchx totem unsup vector visdom]], rock 'NAME')

advice.gnuplot = rock 'gnuplot' .. ', and install gnuplot-x11'
advice.lmdb, advice.snappy, advice['lua-utf8'] = rock 'lmdb.torch', rock 'lua-csnappy', rock 'luautf8'

for name, repository in pairs{
   stn = 'qassemoquab/stnbhwd', ['torch-rnn'] = 'jcjohnson/torch-rnn', rnnlib = 'facebookresearch/torch-rnnlib',
   warp_ctc = 'baidu-research/warp-ctc', alewrap = 'google-deepmind/alewrap', coco = 'cocodataset/cocoapi',
} do
   advice[name] = ('clone %s from GitHub, and run `th --rocks make` on its rockspec'):format(repository)
end

each('cltorch clnn', 'there is no OpenCL back end; choose the CPU or CUDA')
each('ccn2', "cuda-convnet2 is not supported; choose the back end 'nn' or 'cudnn'")
each('qtide qtsvg', 'there is no Qt; docs/qt.md says what stands in for it')

local function isFound(name)
   if package.loaded[name] then return true end
   for _, searcher in ipairs(package.loaders) do
      if type((searcher(name))) == 'function' then return true end
   end
   return false
end

--- The advice, if a module and the package that holds it are missing, and we know the package.
return function(name)
   local root = name:match('^[^.]*')
   return advice[root] and not isFound(name) and not isFound(root) and advice[root] or nil
end
