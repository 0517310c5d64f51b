--- Draws a confusion matrix, with its classes in a given `order`. A cell is `block` pixels wide, and gives its share of
-- its row by its brightness and in percent. To the right are the class's name and its share of all the samples, over
-- a bar that is full for the largest class.
require 'image'
local font = require 'image.font'

-- Writes in the middle of a cell's height, at up to half that height, or not at all if nothing fits. `anchor` is the
-- share of the spare width that lies to the left.
local function label(cell, text, shade, anchor)
   local lines, copies = cell:size(2) / font.height, cell:size(3) / font.width / #text
   local size = math.floor(math.min(lines < 2 and lines or lines / 2, copies))
   if size < 1 then return end
   local left, top = anchor * (cell:size(3) - size * font.width * #text), (cell:size(2) - size * font.height) / 2
   image.drawText(cell, text, left, top, {color = {shade, shade, shade}, size = size, wrap = false, inplace = true})
end

return function(rates, totals, names, order, block, legendWidth)
   local side = #order * block
   local picture, inner = torch.zeros(3, side, side + legendWidth), math.max(1, block - 1)
   local letters = math.floor(legendWidth / font.width)
   picture:narrow(3, 1, side):fill(0.1)
   for row, target in ipairs(order) do
      local strip = picture:narrow(2, (row - 1) * block + 1, inner)
      for column, prediction in ipairs(order) do
         local rate, cell = rates[{target, prediction}], strip:narrow(3, (column - 1) * block + 1, inner)
         cell:fill(rate)
         if rate > 0 then label(cell, ('%2.0f'):format(100 * rate), rate > 0.5 and 0 or 255, 0.5) end
      end
      local bar = math.floor(legendWidth * totals[target] / math.max(1, totals:max()))
      if bar > 0 then strip[3]:narrow(2, side + 1, bar):fill(0.8) end
      if letters > 0 then
         local share = 100 * totals[target] / math.max(1, totals:sum())
         local text = (' %5.1f%% %s'):format(share, tostring(names[target] or target))
         label(strip:narrow(3, side + 1, legendWidth), (text .. (' '):rep(24 - #text)):sub(1, letters), 255, 0)
      end
   end
   return picture
end
