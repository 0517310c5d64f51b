--- Makes one word of a shell command from any text.
return function(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end
