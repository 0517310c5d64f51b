--- What `th --rocks` reads from commands and files. One that fails gives no text.
local quote = require 'torch.quote'

local shell = {}

function shell.output(command)
   local pipe = io.popen(command .. ' 2>/dev/null')
   local text = pipe:read('*a')
   pipe:close()
   return text
end

function shell.contents(name)
   local file = io.open(name)
   if not file then return '' end
   local text = file:read('*a')
   file:close()
   return text or ''
end

function shell.joined(words)
   local quoted = {}
   for i, word in ipairs(words) do quoted[i] = quote(word) end
   return table.concat(quoted, ' ')
end

return shell
