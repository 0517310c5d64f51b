--- `th --fetch-cuda`: has pip unpack NVIDIA's own wheels into a folder. Returns whether it did.
local compat = require 'torch.compat'
local native = require 'torch7rs.doctor'
local paths = require 'paths'
local quote = require 'torch.quote'

local function refuse(format, ...)
   io.stderr:write('th: ', format:format(...), '\n')
   return false
end

-- The newest libraries that are no newer than the version. Of CUDA 11, only 11.8 comes as a set; any 11 runs it.
local function requirements(major, minor)
   local extras = table.concat(native.extras(), ',') .. (major > 11 and ',nvjitlink' or '')
   local below = major > 11 and minor and ('%d.%d'):format(major, minor + 1) or major + 1
   -- Later cuDNNs and NCCLs leave out the old cards that CUDA 11 and 12 still serve.
   local cudnn = ('nvidia-cudnn-cu%d<%s'):format(major, major < 13 and '9.11' or '10')
   local nccl = ('nvidia-nccl-cu%d<%s'):format(major, major < 13 and '2.28' or '3')
   return ('cuda-toolkit[%s]>=%d,<%s'):format(extras, major, below), cudnn, nccl
end

-- The major and minor version of pip as one number, as in 2003, or nil without it.
local function pipVersion()
   local pipe = io.popen('python3 -m pip --version 2>&1')
   local major, minor = pipe:read('*a'):match('pip (%d+)%.(%d+)')
   pipe:close()
   return major and major * 100 + minor
end

-- The wheels are tagged manylinux_2_27, which pip knows from 20.3 on. An older one first fetches a newer.
local WITH_NEW_PIP = [[(pip=$(mktemp -d); trap 'rm -rf "$pip"' EXIT
python3 -m pip install --quiet --target "$pip" 'pip>=20.3' && PYTHONPATH=$pip %s)]]

return function(version, folder)
   if native.isJetson() and not (folder and version ~= '') then
      return refuse("NVIDIA's wheels do not run on a Jetson. Install its own CUDA: sudo apt install nvidia-jetpack")
   end
   if version == '' then version = native.suitableVersion() end
   if not version then
      return refuse("there is no driver of NVIDIA's to match. Name a version, as in --fetch-cuda=12.4")
   end
   local major, minor = version:match('^(1[123])$')
   if not major then major, minor = version:match('^(1[123])%.(%d+)$') end
   if not major then return refuse("expected a version of CUDA from 11 to 13, such as 12.4, got '%s'", version) end

   local usual = native.fetchedFolder()
   if not (folder or usual) then return refuse('there is no home folder: name a folder to fetch into') end
   local target = paths.concat(folder or usual)
   -- pip replaces the whole of `nvidia`, which is ours to lose only in our own folder.
   if folder and paths.dirp(target .. '/nvidia') then
      return refuse('%s/nvidia exists: remove it, or name another folder', target)
   end

   local pip = pipVersion()
   if not pip then return refuse('fetching needs python3 and pip, as from: sudo apt install python3-pip') end
   local toolkit, cudnn, nccl = requirements(tonumber(major), tonumber(minor))
   local command = ('python3 -m pip install --upgrade --only-binary :all: --target %s %s %s %s'):format(
      quote(target), quote(toolkit), quote(cudnn), quote(nccl))
   if pip < 2003 then command = WITH_NEW_PIP:format(command) end
   io.write(command, '\n')
   io.stdout:flush()
   if not compat.succeeds(command) then return refuse('that command failed: pip has said why above.') end
   local use = folder and ('Set CUTORCH_CUDA=%s to use it, and check'):format(quote(target)) or 'Check'
   io.write(('CUDA %s is in %s. %s with `th --doctor`.\n'):format(major, target, use))
   return true
end
