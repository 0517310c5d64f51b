--- Makes the class of a decorator that changes what goes into a layer, and changes back what comes out. Returns it.
--   init(self, ...)                       stores the constructor's arguments after the layer
--   input(self, input), gradOutput(self, gradOutput)                return what the layer is given
--   output(self, result, input), gradInput(self, result, input)     return what becomes of its results
--   within(self, body, ...)               if present, calls `body(...)` in the setting that the layer needs
local function directly(_, body, ...) return body(...) end

return function(name, row)
   local class, parent = torch.class(name, 'nn.Decorator')
   local within = row.within or directly

   local function call(self, method, input, gradOutput, ...)
      if not gradOutput then return self:rethrowErrors(self.modules[1], 1, method, (row.input(self, input))) end
      return self:rethrowErrors(self.modules[1], 1, method,
         row.input(self, input), (row.gradOutput(self, gradOutput)), ...)
   end

   function class:__init(layer, ...)
      parent.__init(self, layer)
      row.init(self, ...)
   end

   function class:updateOutput(input)
      self.output = row.output(self, within(self, call, self, 'updateOutput', input), input)
      return self.output
   end

   for _, method in ipairs{'updateGradInput', 'backward'} do
      class[method] = function(self, input, ...)
         local gradient = within(self, call, self, method, input, ...)
         self.gradInput = gradient and row.gradInput(self, gradient, input)
         return self.gradInput
      end
   end

   for _, method in ipairs{'accGradParameters', 'accUpdateGradParameters', 'sharedAccUpdateGradParameters'} do
      class[method] = function(self, ...) within(self, call, self, method, ...) end
   end

   return class
end
