--- A pass through a recurrent stack, cut into spans of layers, from `first` to `last`. An engine runs each span.
-- cuDNN takes the whole stack as one, unless there is dropout: that is ours, so that both engines give the same
-- results. A span has the packed rows `x` and `y` with their `steps`, its part of the states `hx`, `cx`, `hy` and `cy`,
-- and a `d` twin of all six.
local accelerated = require 'cudnn.recurrent.accelerated'
local composed = require 'cudnn.recurrent.composed'
local layout = require 'cudnn.recurrent.layout'
local refuse = require 'nn.support.refuse'

local passes = {}

-- By stack, its last pass: the list of spans, their `engine`, the whole states, and the `stage` that it has reached.
-- It is no field, since cuDNN's part can be neither saved nor cast; a stack that lacks one runs forward again.
local latest = setmetatable({}, {__mode = 'k'})

-- The stacks on which cuDNN has failed. They run on tensor ops from then on.
local declined = setmetatable({}, {__mode = 'k'})

-- Calls a function of the pass's engine. Returns false if cuDNN failed, and the pass is then to be done again.
local function run(pass, name, rnn, ...)
   if pass.engine == composed then
      composed[name](rnn, ...)
      return true
   end
   local finished, problem = pcall(accelerated[name], rnn, ...)
   if finished then return true end
   if not (problem:find('CUDNN_%u*_?STATUS') or problem:find('cuDNN')) then error(problem, 0) end
   if (os.getenv('CUTORCH_LOG') or '') ~= '' then io.stderr:write('cutorch: cuDNN failed: ', problem, '\n') end
   declined[rnn], latest[rnn] = true, nil
   return false
end

function passes.stateSize(rnn)
   return torch.LongStorage{rnn.numLayers * layout.directions(rnn), rnn.miniBatch, rnn.hiddenSize}
end

-- Fills one of the pass's states from a field, or with zeros, and gives each span its part.
local function setState(rnn, pass, name, field)
   local size, given = passes.stateSize(rnn), field and rnn[field]
   if given and not given:isSize(size) then
      refuse(rnn, 'expected %s to be %dx%dx%d, got %s', field, size[1], size[2], size[3], given)
   end
   pass[name] = (pass[name] or rnn.weight.new()):resize(size)
   if given then pass[name]:copy(given) else pass[name]:zero() end
   for i, part in ipairs(pass[name]:chunk(#pass)) do pass[i][name] = part end
end

-- The last pass with its buffers, if they suit, or else a new one.
local function passFor(rnn, rows)
   local engine = not declined[rnn] and accelerated.serves(rows) and accelerated or composed
   local depth = (engine == accelerated and not (rnn.noise and rnn.noise[1])) and rnn.numLayers or 1
   local key = ('%s %d %d %d'):format(rows:type(), rows.getDevice and rows:getDevice() or 0, depth, rnn.numLayers)
   if not latest[rnn] or latest[rnn].key ~= key then
      latest[rnn] = {key = key, engine = engine}
      for first = 1, rnn.numLayers, depth do
         table.insert(latest[rnn], {first = first, last = first + depth - 1, y = rows.new(), dx = rows.new()})
      end
   end
   return latest[rnn]
end

--- Runs the packed `rows` through every layer, and returns the pass.
function passes.forward(rnn, rows, steps, training)
   if layout.skipsInput(rnn, 1) and rnn.inputSize ~= rnn.hiddenSize then
      refuse(rnn, 'CUDNN_SKIP_INPUT needs inputSize to equal hiddenSize')
   end
   local pass = passFor(rnn, rows)
   pass.stage = nil
   setState(rnn, pass, 'hx', 'hiddenInput')
   setState(rnn, pass, 'cx', 'cellInput')
   setState(rnn, pass, 'hy')
   setState(rnn, pass, 'cy')
   for i, span in ipairs(pass) do
      local x, noise = i == 1 and rows or pass[i - 1].y, rnn.noise and rnn.noise[i - 1]
      if noise then span.thinned = (span.thinned or x.new()):cmul(x, noise) end
      span.x, span.steps = noise and span.thinned or x, steps
      span.y:resize(x:size(1), rnn.hiddenSize * layout.directions(rnn))
      if not run(pass, 'forward', rnn, span, training) then return passes.forward(rnn, rows, steps, training) end
   end
   pass.stage = training and 'forward' or nil
   return pass
end

--- Takes `gradient` back through the pass of these `rows`, and returns that.
-- It uses up what cuDNN kept of the forward pass, so a second one starts with that again.
function passes.backward(rnn, rows, steps, gradient)
   local pass = latest[rnn]
   if not pass or pass.stage ~= 'forward' then pass = passes.forward(rnn, rows, steps, true) end
   setState(rnn, pass, 'dhy', 'gradHiddenOutput')
   setState(rnn, pass, 'dcy', 'gradCellOutput')
   setState(rnn, pass, 'dhx')
   setState(rnn, pass, 'dcx')
   pass.stage = nil
   for i = #pass, 1, -1 do
      local span, noise = pass[i], rnn.noise and rnn.noise[i - 1]
      span.dy = i == #pass and gradient or pass[i + 1].dx
      span.dx:resizeAs(span.x)
      if not run(pass, 'backward', rnn, span) then return passes.backward(rnn, rows, steps, gradient) end
      if noise then span.dx:cmul(noise) end
   end
   pass.stage = 'backward'
   return pass
end

--- Adds the parameters' gradients, from a pass that has gone backward.
function passes.accumulate(rnn, pass, scale)
   local i = 1
   while pass[i] do
      -- Spans are whole stacks or single layers, so the other engine resumes at the same number.
      if run(pass, 'accumulate', rnn, pass[i], scale) then
         i = i + 1
      else
         pass = passes.backward(rnn, pass[1].x, pass[1].steps, pass[#pass].dy)
      end
   end
end

--- The last pass, if it has gone backward.
function passes.finished(rnn)
   local pass = latest[rnn]
   return pass and pass.stage == 'backward' and pass
end

function passes.forget(rnn) latest[rnn] = nil end

return passes
