--- What loading puts in the place of things that a file names and this process lacks.
local substitutes = {}

local told = {}

local function notice(text)
   if not told[text] then io.stderr:write('torch.load: ', text, '\n') end
   told[text] = true
end

-- Classes whose names do not start with the package that defines them.
local PACKAGES = {['nn.gModule'] = 'nngraph', ['nn.DataParallelTable'] = 'cunn'}

-- Fields that nn's layers have and cudnn's lack.
local NN_FIELDS = {['cudnn.ReLU'] = {threshold = 0, val = 0}}

--- The class that stands in for one that is not defined. If there is none: nil if `optional`, or else an error.
function substitutes.class(name, optional)
   local hostName = name:gsub('^torch%.Cuda(%a+)$', function(rest)
      return ((rest == 'Tensor' or rest == 'Storage') and 'torch.Float' or 'torch.') .. rest
   end)
   if torch.factory(hostName) then
      notice('cutorch is not loaded, so Cuda tensors are loaded as CPU tensors')
      return hostName
   end
   local layerName = name:gsub('^cudnn%.', 'nn.')
   if torch.factory(layerName) then
      notice('cudnn is not loaded, so its layers are loaded as those of nn')
      return layerName
   end
   if optional then return nil end
   local home = PACKAGES[name] or name:match('^([%w_]+)%.')
   local advice = home and not package.loaded[home] and ("require '%s'"):format(home) or 'define it'
   error(('unknown Torch class <%s>: %s before loading'):format(name:sub(1, 200):gsub('%c', '?'), advice), 0)
end

local isLost = setmetatable({}, {__mode = 'k'})

--- A function that says why the real one is missing.
function substitutes.lostFunction(location, reason, silent)
   local explanation = ('%s: a saved function could not be loaded (%s)'):format(location, reason)
   if not silent then notice(explanation .. '; class methods take the place of such functions where they can') end
   local function lost() error(explanation, 2) end
   isLost[lost] = true
   return lost
end

--- Completes an object whose class or functions were substituted.
function substitutes.settle(object, savedName)
   local class = torch.getmetatable(torch.typename(object))
   if not class then return rawset(object, '__typename', savedName) end
   for key, value in pairs(object) do
      if isLost[value] and type(class[key]) == 'function' then object[key] = nil end
   end
   for key, value in pairs(NN_FIELDS[savedName] or {}) do
      if object[key] == nil then object[key] = value end
   end
end

return substitutes
