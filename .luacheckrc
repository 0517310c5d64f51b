std = 'luajit'
max_line_length = 120
self = false
include_files = {'lua', 'tests', 'examples', 'bench', 'rockspecs', '.luacheckrc'}

-- Torch7's packages publish themselves as globals, and scripts extend them.
globals = {'torch', 'nn', 'cutorch', 'cunn', 'image', 'optim', 'paths', 'sys', 'xlua', 'dok'}
