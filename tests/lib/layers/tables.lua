--- Rows for tests/device/layers.lua: layers that take or give a table.
return {
   {'SelectTable(-2)', '{R(2), {R(3), R(1)}, R(2)}', rejects = {['{R(2)}'] = 'does not exist', ['R(2)'] = 'a table'}},
   {'CAddTable()', '{R(2, 3)}', '{R(2, 3), R(6), R(3, 2)}', rejects = {['{R(2), R(3)}'] = 'size', ['{}'] = 'a table'}},
   {'CAddTable(true)', '{R(2, 3), R(2, 3)}'},
   {'CMulTable()', '{R(2, 3), R(2, 3):zero()}', '{R(3), R(3), R(3)}', rejects = {['R(2, 3)'] = 'a table'}},

   {'CSubTable()', '{R(2, 3), R(6)}', rejects = {['{R(2)}'] = 'a table of at least 2'}},
   {'CDivTable()', '{R(2, 3), R(2, 3):add(2)}'},
   {'CMaxTable()', '{R(2, 3), R(2, 3), R(2, 3)}'},
   {'CMinTable()', '{R(4), R(4)}'},

   {'JoinTable(1, 1)', '{R(2), R(3)}', '{R(2, 1), R(2, 3)}', rejects = {['{R(2, 1), R(3, 1)}'] = 'cannot join'}},
   {'SplitTable(2, 2)', 'R(2, 3)', 'R(2, 2, 3)', rejects = {['R(3)'] = 'out of range'}},
   {'NarrowTable(2, 2)', '{R(1), R(2), {R(3)}, {R(4)}}', rejects = {['{R(1), R(1)}'] = 'a table of at least 3'}},
   {'FlattenTable()', '{R(1), {R(2), {R(3)}}, R(2, 2)}', rejects = {['R(2)'] = 'a table'}},
   {'ZipTable()', '{{R(1), R(2), R(1)}, {R(3), R(4), R(2)}}', rejects = {['{{R(1), R(1)}, {R(1)}}'] = 'at least 2'}},
   {'ZipTableOneToMany()', '{R(2), {R(3), R(4)}}', rejects = {['{R(2), R(2)}'] = 'a table'}},
   {'CAddTensorTable()', '{R(3), {R(3), R(3)}}'},
   {'MixtureTable()', '{R(2), {R(3), R(3)}}', '{R(3, 2), {R(3, 2, 2), R(3, 2, 2)}}', '{R(3), R(3, 2)}',
    rejects = {['{R(3), {R(2), R(2)}}'] = 'a gate for each of 2 experts'}},
   {'MixtureTable(3)', '{R(2, 3), R(2, 4, 3)}'},

   {'DotProduct()', '{R(4), R(4)}', '{R(2, 4), R(2, 4)}', rejects = {['{R(2, 3), R(3, 2)}'] = 'of one size'}},
   {'CosineDistance()', '{R(4), R(4)}', '{R(2, 4), R(2, 4)}', rejects = {['{R(1, 1, 2), R(2)}'] = 'or a matrix'}},
   {'PairwiseDistance(1)', '{R(2, 4), R(2, 4)}'},
   {'PairwiseDistance(3)', '{R(4), R(4)}', '{R(2, 4), R(2, 4)}', epsilon = 1e-6},
   {'MM()', '{R(2, 3), R(3, 4)}', '{R(2, 2, 3), R(2, 3, 1)}', rejects = {['{R(2, 3), R(2, 3)}'] = '2x3 by 2x3'}},
   {'MM(true, true)', '{R(3, 2), R(4, 3)}', '{R(2, 3, 2), R(2, 4, 3)}'},
   {'MV()', '{R(2, 3), R(3)}', '{R(2, 2, 3), R(2, 3)}', rejects = {['{R(2, 2, 3), R(3)}'] = 'size mismatch'}},
   {'MV(true)', '{R(3, 2), R(3)}', '{R(2, 3, 2), R(2, 3)}'},
}
