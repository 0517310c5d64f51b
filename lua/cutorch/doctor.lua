--- `th --doctor`: prints the driver, the libraries and the cards, and tries each card with a kernel, a product and a
-- convolution. Returns whether all is well.
local native = require 'torch7rs.doctor'

local INDENT = (' '):rep(16)

local OPTIONAL = {
   cuDNN = 'it only makes convolutions and recurrent layers faster',
   NCCL = 'only the nccl package needs it',
}

local function show(title, text)
   io.write(('%-16s%s\n'):format(title, (text:gsub('\n *', '\n' .. INDENT))))
   io.stdout:flush()
end

local function inMiB(bytes) return math.floor(bytes / 2 ^ 20) end

-- Each makes a tensor of 42s. The last two are large enough for cuBLAS, and for cuDNN on cards that use it at fp32.
local TRIALS = {
   {'a kernel', function() return torch.CudaByteTensor(1):fill(42) end},
   {'a product', function() return torch.CudaTensor(1024, 672):fill(0.25) * torch.CudaTensor(672, 1024):fill(0.25) end},
   {'a convolution', function()
      require 'cunn'
      local layer = nn.SpatialConvolution(32, 32, 3, 3):cuda()
      layer.weight:fill(0.125)
      layer.bias:fill(6)
      return layer:forward(torch.CudaTensor(2, 32, 64, 64):fill(1))
   end},
}

local function tryCard(device)
   cutorch.setDevice(device)
   local card = cutorch.getDeviceProperties(device)
   show('Card ' .. device, ('%s, compute capability %d.%d, %d of %d MiB free'):format(
      card.name, card.major, card.minor, inMiB(card.freeGlobalMem), inMiB(card.totalGlobalMem)))
   for _, trial in ipairs(TRIALS) do
      local result = torch.CudaByteTensor(1):copy(trial[2]():view(-1):sub(-1, -1)):byte()[1]
      if result ~= 42 then error(('%s wrote %d for 42. See what nvidia-smi says.'):format(trial[1], result), 0) end
   end
   show('', 'a kernel, a product and a convolution ran')
end

return function()
   local faults = {}
   local function fault(title, problem)
      faults[#faults + 1] = title
      show(title, problem)
   end

   local driver = native.driver()
   if driver.problem then
      fault('Driver', driver.problem)
   else
      show('Driver', ('for CUDA %s, %s'):format(driver.version, driver.path))
   end

   for _, library in ipairs(native.libraries()) do
      if library.path then
         show(library.title, (library.version == '' and 'unknown version' or library.version) .. ', ' .. library.path)
      elseif OPTIONAL[library.title] then
         show(library.title, ('optional: %s\n%s'):format(OPTIONAL[library.title], library.problem))
      else
         fault(library.title, library.problem)
      end
   end

   local outdated = native.outdated()
   if outdated then show('Warning', outdated) end

   local loaded, problem = pcall(require, 'cutorch')
   if driver.problem then
      show('Cards', 'none without a driver. CUTORCH_DEVICE=cpu runs CUDA scripts on the CPU.')
   elseif not loaded then
      fault('Cards', problem)
   elseif cutorch.isStandIn() then
      fault('Cards', 'CUTORCH_DEVICE chooses the CPU stand-in. Unset it to use a card.')
   else
      for device = 1, cutorch.getDeviceCount() do
         local ran, failure = pcall(tryCard, device)
         if not ran then fault('Card ' .. device, (failure:gsub('^[^\n]-%.lua:%d+: ', ''))) end
      end
   end

   io.write(faults[1] and ('\nNot ready. Start with the advice beside "%s".\n'):format(faults[1]) or '\nAll is well.\n')
   return not faults[1]
end
