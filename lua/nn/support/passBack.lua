--- Calls `backward` or `updateGradInput` of a container's child. Only the first gets the scale, since a method that
-- argcheck guards refuses an extra argument.
return function(container, i, method, input, gradOutput, scale)
   local child = container.modules[i]
   if method == 'backward' then return container:rethrowErrors(child, i, method, input, gradOutput, scale or 1) end
   return container:rethrowErrors(child, i, method, input, gradOutput)
end
