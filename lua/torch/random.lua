--- The parts of random sampling that are said in Lua: saving a generator, and the pairs that hold alias tables.
local Generator = torch.getmetatable('torch.Generator')

--- The generator that functions use when they are given none.
torch._gen = require('torch7rs.c').defaultGenerator()

function Generator:write(file) file:writeByte(torch.getRNGState(self):storage()) end

function Generator:read(file)
   local state = torch.getRNGState(self)
   file:readByte(state:storage())
   torch.setRNGState(self, state)
end

--- A table for torch.multinomialAlias: `{aliases, probabilities}`. The tensors of `state` are reused if it is given.
function torch.multinomialAliasSetup(weights, state)
   state = type(state) == 'table' and state or {}
   state[1], state[2] = torch.multinomialAliasSetup_(state[1], state[2], weights)
   return state
end

--- Fills a LongTensor with classes, each drawn in constant time.
function torch.multinomialAlias(result, state) return torch.multinomialAlias_(result, state[1], state[2]) end
