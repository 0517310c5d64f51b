--- Returns an algorithm's options: those of `config`, completed from `defaults`, which has false for "none".
return function(defaults, config)
   local options = {}
   for name, default in pairs(defaults) do options[name] = config and config[name] or default end
   return options
end
