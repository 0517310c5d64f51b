--- Counts a classifier's answers: `mat[target][prediction]`. Samples whose target is below 1 are left out.
local ConfusionMatrix = torch.class('optim.ConfusionMatrix')

-- Only Torch7 uses these, and needs them in a saved matrix. Those of file format 1 lack them.
local function addBuffers(self)
   for _, field in ipairs{'_prediction', '_target', '_max'} do self[field] = self[field] or torch.FloatTensor() end
   for _, field in ipairs{'_pred_idx', '_targ_idx'} do self[field] = self[field] or torch.LongTensor() end
   self._mat_flat = self._mat_flat or self.mat:view(-1)
end

function ConfusionMatrix:read(file)
   for field, value in pairs(file:readObject()) do self[field] = value end
   addBuffers(self)
end

--- Takes the number of classes, the list of their names, or both.
function ConfusionMatrix:__init(count, names)
   if type(count) == 'table' then count, names = #count, count end
   self.nclasses, self.classes, self.mat = count, names or {}, torch.LongTensor(count, count)
   self.valids, self.unionvalids = torch.FloatTensor(count), torch.FloatTensor(count)
   addBuffers(self)
   self:zero()
end

function ConfusionMatrix:zero()
   for _, field in ipairs{'mat', 'valids', 'unionvalids'} do self[field]:zero() end
   self.totalValid, self.averageValid = 0, 0
end

local function refuse(format, ...) error('optim.ConfusionMatrix: ' .. format:format(...), 0) end

-- Takes two lists of classes, and counts all of their pairs or none.
local function count(self, predictions, targets)
   if #predictions ~= #targets then refuse('got %d predictions for %d targets', #predictions, #targets) end
   for i, target in ipairs(targets) do
      if target >= 1 and not (target <= self.nclasses and predictions[i] >= 1 and predictions[i] <= self.nclasses) then
         refuse('expected classes from 1 to %d, got prediction %g for target %g', self.nclasses, predictions[i], target)
      end
   end
   for i, target in ipairs(targets) do
      local cell = {target, predictions[i]}
      if target >= 1 then self.mat[cell] = self.mat[cell] + 1 end
   end
end

-- The list of classes in a batch, which holds either a class or a row of scores for each sample.
local function classesOf(batch)
   if batch:dim() ~= 1 and batch:dim() ~= 2 then refuse('expected a 1D or 2D batch, got %dD', batch:dim()) end
   if batch:dim() == 2 and batch:size(2) > 1 then batch = select(2, batch:max(2)) end
   return torch.DoubleTensor(batch:size(1)):copy(batch):totable()
end

local function classOf(sample)
   if type(sample) == 'number' then return sample end
   if sample:dim() ~= 1 then refuse('expected a class or a vector of scores, got %dD', sample:dim()) end
   return select(2, sample:max(1))[1]
end

function ConfusionMatrix:_add(prediction, target) count(self, {prediction}, {target}) end

function ConfusionMatrix:add(prediction, target) self:_add(classOf(prediction), classOf(target)) end

function ConfusionMatrix:batchAdd(predictions, targets) count(self, classesOf(predictions), classesOf(targets)) end

-- For each class, the number of its samples. Then the counts as shares of those, which are 0 where there are none.
local function rowRates(self)
   local counts = self.mat:double()
   local totals = counts:sum(2)
   return totals:view(-1), torch.cdiv(counts, torch.cmax(totals, 1):expandAs(counts))
end

--- Computes each class's recall (`valids`) and intersection over union, their means over the classes that have
-- samples, and the overall accuracy.
function ConfusionMatrix:updateValids()
   local mat, hits, seen, recalls, overlaps = self.mat, 0, 0, 0, 0
   for class = 1, self.nclasses do
      local hit, samples = mat[{class, class}], mat[class]:sum()
      self.valids[class], self.unionvalids[class] = hit / samples, hit / (samples + mat:select(2, class):sum() - hit)
      if samples > 0 then
         hits, seen = hits + hit, seen + 1
         recalls, overlaps = recalls + self.valids[class], overlaps + self.unionvalids[class]
      end
   end
   self.totalValid, self.averageValid, self.averageUnionValid = hits / mat:sum(), recalls / seen, overlaps / seen
end

--- The rates of false rejection and of false acceptance: by class, with -1 for one without samples, and then again
-- for only the classes that have samples.
function ConfusionMatrix:farFrr()
   local totals, rates = rowRates(self)
   local seen, recalls = totals:gt(0), rates:diag()
   local rejected, accepted = 1 - recalls, (rates:sum(1):view(-1) - recalls) / (seen:sum() - 1)
   for _, values in ipairs{rejected, accepted} do values:maskedFill(totals:eq(0), -1) end
   return rejected:real(), accepted:real(), rejected[seen]:real(), accepted[seen]:real()
end

function ConfusionMatrix:__tostring__()
   self:updateValids()
   local cell = ('%%%dd'):format(math.max(8, 1 + math.ceil(math.log10(self.mat:max()))))
   local lines, last = {'ConfusionMatrix:'}, self.nclasses
   for class, counts in ipairs(self.mat:totable()) do
      for i = 1, last do counts[i] = cell:format(counts[i]) end
      local name = self.classes[1] and ('\t[class: %s]'):format(self.classes[class] or '') or ''
      lines[class + 1] = ('%s[%s]%s  %2.3f%% %s'):format(
         class == 1 and '[' or ' ', table.concat(counts), class == last and ']' or ' ', 100 * self.valids[class], name)
   end
   lines[last + 2] = (' + average row correct: %s%% '):format(100 * self.averageValid)
   lines[last + 3] = (' + average rowUcol correct (VOC measure): %s%% '):format(100 * self.averageUnionValid)
   lines[last + 4] = (' + global correct: %s%%'):format(100 * self.totalValid)
   return table.concat(lines, '\n')
end

--- A picture of the matrix, with classes sorted by 'score' or 'occurrence'. With `display`, it is shown too.
function ConfusionMatrix:render(sortMode, display, block, legendWidth)
   local totals, rates = rowRates(self)
   local keys = ({score = rates:diag(), occurrence = totals})[sortMode or 'score']
   if not keys then refuse('expected to sort by score or occurrence, got %s', tostring(sortMode)) end
   local order = select(2, keys:sort(1, true)):totable()
   local picture = require 'optim.confusionPicture'(rates, totals, self.classes, order, block or 25, legendWidth or 200)
   if display then image.display{image = picture, min = 0, max = 1, legend = 'The confusion matrix'} end
   return picture
end
