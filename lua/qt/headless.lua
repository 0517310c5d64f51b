--- How the stand-ins for Qt answer a call that needs a real window.
local headless = {}

local told = {}

--- For what the script can do without. Says it once.
function headless.notice(text)
   if not told[text] then io.stderr:write('qt: there is no real window, so ', text, '\n') end
   told[text] = true
end

--- A function that raises, for what the script's result would depend on.
function headless.refusal(name)
   return function() error(('%s needs a real window or the real Qt; see docs/qt.md'):format(name), 2) end
end

return headless
