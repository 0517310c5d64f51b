--- What a data-only load knows of classes that are not defined: their layouts, and which to blame when it goes astray.
-- Nothing in a file marks the end of an object. So a class that wrote more than its table of fields shows only later,
-- when the rest fails to parse or is left over.
local shown = require('torch.substitutes').shown
local tdsFormats = require 'tds.formats'

local unknownClasses = {}

-- Classes of ours that write one value ahead of their fields, and the version from which they do.
local HEADED_SINCE = {['nn.GPU'] = 0, ['nn.DataParallelTable'] = 2}

-- Most classes with these prefixes are ours, and so the last to be suspected.
local OUR_PREFIXES = {nn = true, cudnn = true, nngraph = true, graph = true, optim = true}

local MOST_SUSPECTS = 5

function unknownClasses.hasHeader(name, version) return version >= (HEADED_SINCE[name] or math.huge) end

--- For a class of ours that writes no table of fields, a `read` method that fills a plain table.
function unknownClasses.reader(name) return tdsFormats[name] and tdsFormats[name].read end

--- Notes an object whose body began at `offset`, and whose fields have just been read.
function unknownClasses.note(state, name, offset)
   state.unknownClasses = state.unknownClasses or {turn = 0, latest = {}}
   local seen = state.unknownClasses
   seen.turn = seen.turn + 1
   seen.latest[name] = {name = name, offset = offset, turn = seen.turn, familiar = OUR_PREFIXES[name:match('^(%w*)%.')]}
end

--- Whether any class so far is not ours, and so may have written more than its fields.
function unknownClasses.hasForeign(state)
   for _, each in pairs(state.unknownClasses and state.unknownClasses.latest or {}) do
      if not each.familiar then return true end
   end
   return false
end

--- What to add to the message of a load that failed.
function unknownClasses.suspects(state)
   if not state.unknownClasses then return '' end
   local suspects, list = {}, {}
   for _, each in pairs(state.unknownClasses.latest) do suspects[#suspects + 1] = each end
   table.sort(suspects, function(a, b)
      if a.familiar ~= b.familiar then return not a.familiar end
      return a.turn > b.turn
   end)
   for i = 1, math.min(#suspects, MOST_SUSPECTS) do
      list[i] = ('%s at offset %d'):format(shown(suspects[i].name), suspects[i].offset)
   end
   return '\nIf the file is sound, a class that is not defined wrote itself with a method of its own, perhaps '
      .. table.concat(list, ' or ')
end

return unknownClasses
