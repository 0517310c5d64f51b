--- The tables of rules, which the other files of this folder fill.
local rules = {functions = {}, rewrites = {}, layers = {}}

--- The rule of one or more native functions. `build(arguments)` gets them under the names in their signature, before
-- the call, and returns a value for each of `results`. Those name the tensors that the call writes, in the order in
-- which it returns them; one that it also reads has a `+` in front. Returns the rule.
function rules.define(names, results, build)
   local rule = {results = {}, isWriteOnly = {}, build = build}
   for isRead, name in results:gmatch('(%+?)(%S+)') do
      rule.results[#rule.results + 1], rule.isWriteOnly[name] = name, isRead == ''
   end
   for name in names:gmatch('%S+') do rules.functions[name] = rule end
   return rule
end

--- The rule of THNN's forward function for each of the named layers.
function rules.kernel(names, build, results)
   return rules.define(names:gsub('%S+', '%0_updateOutput'), results or 'output', build)
end

--- Has `run(arguments, ...)`, which is traced, take the place of the calls for which `applies(arguments)`.
function rules.rewrite(name, applies, run) rules.rewrites[name] = {applies = applies, run = run} end

return rules
