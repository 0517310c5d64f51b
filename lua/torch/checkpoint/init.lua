--- The commands of `th` that open a checkpoint and make no code from it. Each returns an exit status.
local compat = require 'torch.compat'
local paths = require 'paths'
local quote = require 'torch.quote'

-- A file that cannot be opened is reported with the place in our code and the native function, which help no user.
local function plainly(problem) return (tostring(problem):gsub('^[^\n]-%.lua:%d+: %l+: (cannot )', '%1')) end

local function run(body, ...)
   local finished, problem = pcall(body, ...)
   io.stdout:flush()
   if not finished then io.stderr:write('th: ', plainly(problem), '\n') end
   return finished and 0 or 1
end

local function isSameFile(a, b) return compat.succeeds(('[ %s -ef %s ]'):format(quote(a), quote(b))) end

local function export(options)
   local source, target = options.source, options.target
   if isSameFile(source, target) then error(source .. ': the export would replace the file itself', 0) end
   if target:lower():find('%.t7$') and paths.filep(target) then
      error(target .. ': the export would replace a checkpoint; name a .safetensors or .onnx file', 0)
   end
   if options.modules[1] then require 'trepl' end
   for _, name in ipairs(options.modules) do require(name) end
   if options.isOnnx then return require 'torch.checkpoint.onnx'(options) end
   local count = require 'torch.checkpoint.export'(source, target)
   io.stderr:write(('%s: %d tensor%s\n'):format(target, count, count == 1 and '' or 's'))
end

return {
   inspect = function(path) return run(require 'torch.checkpoint.inspect', path) end,

   --- `refuse(problem)` is for a bad command line.
   export = function(words, refuse)
      local isValid, options = pcall(require 'torch.checkpoint.options', words)
      return isValid and run(export, options) or refuse(options)
   end,
}
