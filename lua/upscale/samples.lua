--- Between stages and host tensors of `height x width x channels`, whose samples cross to a card in their own type.
-- Bytes run to 255, shorts hold the bits of numbers up to 65,535, and floats run to 1.
local samples = {}

local WHITE = {['torch.ByteTensor'] = 255, ['torch.ShortTensor'] = 65535, ['torch.FloatTensor'] = 1}
local ON_CARD = {
   ['torch.ByteTensor'] = 'CudaByteTensor', ['torch.ShortTensor'] = 'CudaShortTensor',
   ['torch.FloatTensor'] = 'CudaTensor',
}

-- Pixels that are finished at a time. A card stands idle after each slice, and the host has to hold it.
local SLICE = {['torch.CudaTensor'] = 2^23, ['torch.FloatTensor'] = 2^18}

local function isCard(class) return class == 'torch.CudaTensor' end

--- A stage of `pixels`, with planes of the type `class`.
function samples.read(pixels, class)
   local white = WHITE[pixels:type()]
   local stage = {height = pixels:size(1), width = pixels:size(2), channels = pixels:size(3)}
   function stage.rows(top, count)
      local slice = pixels:narrow(1, top + 1, count)
      if isCard(class) then slice = torch[ON_CARD[pixels:type()]](slice:size()):copy(slice) end
      local planes = torch.factory(class)():resize(stage.channels, count, stage.width):copy(slice:permute(3, 1, 2))
      if white == 65535 then planes:remainder(65536) end
      return planes:div(white)
   end
   return stage
end

--- Computes the stages `parts`, whose channels follow each other, into a new tensor of the type `resultClass`.
-- Calls `progress` with the share that is done.
function samples.write(parts, class, resultClass, progress)
   local height, width, channels, white = parts[1].height, parts[1].width, 0, WHITE[resultClass]
   for _, part in ipairs(parts) do channels = channels + part.channels end
   local result = torch.factory(resultClass)():resize(height, width, channels)
   local step, band = math.ceil(SLICE[class] / width), parts[1].band or height
   local levels, rounded = torch.factory(class)(), isCard(class) and torch[ON_CARD[resultClass]]()
   local top = 0
   while top < height do
      -- A slice that crossed from one band into the next would keep both in memory.
      local count, channel = math.min(step, band - top % band, height - top), 1
      levels:resize(count, width, channels)
      for _, part in ipairs(parts) do
         levels:narrow(3, channel, part.channels):copy(part.rows(top, count):permute(2, 3, 1))
         channel = channel + part.channels
      end
      if white > 1 then levels:mul(white):round() end
      if white == 65535 then levels:add(32768):remainder(65536):add(-32768) end
      local finished = rounded and rounded:resize(levels:size()):copy(levels) or levels

      -- While a card works, the host frees the last slice's tensors and has the system map this one's pages.
      collectgarbage()
      local slice = result:narrow(1, top + 1, count):zero()
      local total = levels:sum()
      if total ~= total then error('the model gives values that are not numbers', 0) end
      slice:copy(finished)
      top = top + count
      if progress then progress(top / height) end
   end
   return result
end

return samples
