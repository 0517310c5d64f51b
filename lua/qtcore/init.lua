--- qtcore: all that stands in for it is in `qt`.
return require 'qt'
