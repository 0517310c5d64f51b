--- Returns an algorithm's options: those of `config`, completed from `defaults`, which has false for "none".
-- They go into the table `options` if that is given.
return function(defaults, config, options)
   options = options or {}
   for name, default in pairs(defaults) do options[name] = config and config[name] or default end
   return options
end
