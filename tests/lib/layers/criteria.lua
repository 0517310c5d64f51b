--- Rows for tests/device/layers.lua: criteria.
return {
   {'MSECriterion()', 'R(2, 3), R(6)', rejects = {['R(2, 3), R(5)'] = 'size'}},
   {'MSECriterion(false)', 'R(2, 3), R(2, 3)'},
   {'AbsCriterion()', 'R(2, 3), R(2, 3)', rejects = {['R(2, 3), R(5)'] = 'size'}},
   {'SmoothL1Criterion()', 'R(3, 4):mul(3), R(3, 4)', rejects = {['R(2, 3), R(5)'] = 'size'}},

   {'WeightedMSECriterion(R(3))', 'R(3), R(3)', 'R(2, 3), R(2, 3)', rejects = {['R(4), R(4)'] = 'size'}},
   {'SpatialAutoCropMSECriterion()', 'R(2, 2, 3), R(2, 5, 4)', rejects = {['R(1, 2, 2), R(1, 1, 2)'] = 'too small'}},
   {'ClassSimplexCriterion(3)', 'R(3), 2', 'R(2, 3), L{3, 1}', rejects = {['R(3), 4'] = 'index'}},

   {'MultiLabelSoftMarginCriterion(R(3))', 'R(3), R(3):abs():round()', 'R(2, 3):mul(9), R(2, 3):abs():round()',
    rejects = {['R(3), R(2)'] = 'size'}},
   {'HingeEmbeddingCriterion(0.25)', 'R(1), -1', 'R(6), L{1, -1, -1, 1, -1, -1}', rejects = {['R(2), R(3)'] = 'size'}},
   {'L1HingeEmbeddingCriterion(5)', '{R(4), R(4)}, 1', '{R(4), R(4)}, -1', '{R(4):add(9), R(4)}, -1'},
   {'CosineEmbeddingCriterion(-0.25)', '{R(4), R(4)}, 1', '{R(4, 3), R(4, 3)}, L{1, -1, -1, -1}'},
   {'MarginRankingCriterion(0.5)', '{R(1), R(1)}, -1', '{R(5), R(5)}, L{1, -1, -1, 1, 1}',
    rejects = {['R(2), 1'] = 'a table of at least 2', ['{R(2), R(2)}'] = 'expected 2 labels'}},
   {'DistanceRatioCriterion()', '{R(3), R(3)}'},

   {'MultiCriterion():add(nn.MSECriterion(), 0.5):add(nn.AbsCriterion())', 'R(2, 3), R(2, 3)'},
   {'ParallelCriterion():add(nn.MSECriterion(), 0.5):add(nn.AbsCriterion())', '{R(3), R(2)}, {R(3), R(2)}',
    rejects = {['{R(3)}, {R(3)}'] = 'a table of at least 2'}},
   {'ParallelCriterion(true):add(nn.MSECriterion()):add(nn.AbsCriterion(), 2)', '{R(3), R(3)}, R(3)'},
   {'ModuleCriterion(nn.MSECriterion(), nn.Tanh(), nn.Exp())', 'R(2, 3), R(2, 3)'},
   {'CriterionTable(nn.MSECriterion())', '{R(3), R(3)}', trueGradient = false},
}
