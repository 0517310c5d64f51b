--- The file classes: native methods for numbers and strings, and those of torch.objects for everything else.
local class = require 'torch.class'
local native = require 'torch7rs.file'
local objects = require 'torch.objects'

local File = native.classes['torch.File']

function File:writeBool(value) self:writeInt(value and 1 or 0) end

function File:readBool() return self:readInt() == 1 end

--- Whether an object that was written before is written as a reference to that, or in full again.
function File:referenced(wanted)
   objects.state(self).referenced = wanted and true or false
   return self
end

function File:isReferenced() return objects.state(self).referenced end

function File:isWritableObject(value) return objects.tagOf(value) end

File.writeObject, File.readObject = objects.write, objects.read

-- An open file cannot be saved, which the lack of a factory says.
local function adopt(name, parentName) class.adopt(name, native.classes[name], parentName).__factory = nil end

adopt('torch.File')
adopt('torch.DiskFile', 'torch.File')
adopt('torch.MemoryFile', 'torch.File')
adopt('torch.PipeFile', 'torch.DiskFile')
