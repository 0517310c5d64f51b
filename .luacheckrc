std = 'luajit'
max_line_length = 120
self = false
include_files = {
   'lua/**/*.lua', 'tests/**/*.lua', 'examples/**/*.lua', 'bench/**/*.lua', 'fuzz/*.lua', 'scripts/*.lua',
   'rockspecs', '.luacheckrc',
}

-- Torch7's packages publish themselves as globals, and scripts extend them.
globals = {
   'torch', 'nn', 'cutorch', 'cunn', 'cudnn', 'nccl', 'image', 'optim', 'graph', 'nngraph',
   'paths', 'sys', 'xlua', 'dok', 'hdf5', 'loadcaffe', 'qt', 'qtwidget', 'qtuiloader',
}

files['lua/torch/compat.lua'] = {std = 'max'}

-- A conformance topic runs in an environment of its own, which it shares with its cases through globals. A case is one
-- line, and its text is the key of its record, so it cannot be wrapped.
files['tests/conformance/cases/*.lua'] = {
   allow_defined = true,
   ignore = {'131'},
   max_line_length = 150,
   read_globals = {'N', 'R', 'T', 'U', '__threadid', 'chain', 'dev', 'same', 'seq', 'slurp', 'tmp'},
   globals = {'Animal', 'Dog', 'io', 'os'},
}
