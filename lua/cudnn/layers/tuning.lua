--- The methods by which scripts choose a convolution's algorithms. They only set fields: timing chooses.
local tuning = {}

function tuning:fastest(wanted)
   self.fastest_mode = wanted ~= false
   return self
end

function tuning:setMode(forward, data, weights)
   self.fmode, self.bdmode, self.bwmode = forward or self.fmode, data or self.bdmode, weights or self.bwmode
   return self
end

function tuning:resetMode()
   self.fmode, self.bdmode, self.bwmode = nil, nil, nil
   return self
end

function tuning:resetWeightDescriptors() return self end

-- inn asserts that there is one after that call.
tuning.biasDesc = {}

return tuning
