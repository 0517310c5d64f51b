--- ONNX's element types, by their names there. Every floating class becomes `float`, since runtimes have few
-- operators for doubles.
local types = {}

--- `TensorProto.DataType`
types.CODES = {float = 1, uint8 = 2, int8 = 3, int16 = 5, int32 = 6, int64 = 7, bool = 9, double = 11}

types.NAMES = {}
for name, code in pairs(types.CODES) do types.NAMES[code] = name end

--- The class that holds the constants of each type.
types.CLASSES = {
   float = 'torch.FloatTensor', double = 'torch.DoubleTensor', uint8 = 'torch.ByteTensor', int8 = 'torch.CharTensor',
   int16 = 'torch.ShortTensor', int32 = 'torch.IntTensor', int64 = 'torch.LongTensor',
}

local INTEGERS = {Byte = 'uint8', Char = 'int8', Short = 'int16', Int = 'int32', Long = 'int64'}

function types.of(tensor) return INTEGERS[torch.type(tensor):gsub('Cuda', ''):match('(%a*)Tensor')] or 'float' end

function types.isInteger(name) return name:find('int') ~= nil end

return types
