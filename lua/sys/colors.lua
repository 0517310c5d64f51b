--- Terminal escape codes: `red` for text, `Red` for bold text, `_red` for the background, and `none` to end them.
local colors = {none = '\27[0m'}

for position, name in ipairs{'black', 'red', 'green', 'yellow', 'blue', 'magenta', 'cyan', 'white'} do
   colors[name] = ('\27[0;3%dm'):format(position - 1)
   colors[name:gsub('^.', string.upper)] = ('\27[1;3%dm'):format(position - 1)
   colors['_' .. name] = ('\27[4%dm'):format(position - 1)
end

return colors
