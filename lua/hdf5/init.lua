--- hdf5: HDF5 files of tensors and strings, with the interface of torch-hdf5. Loading it sets the global `hdf5`.
require 'torch'

hdf5 = {}

require 'hdf5.DataSetOptions'
require 'hdf5.DataSet'
require 'hdf5.Group'
require 'hdf5.File'

hdf5.open = hdf5.HDF5File.open
hdf5._testUtils = require 'hdf5.testing'

--- From now on, prints each operation on a file.
function hdf5.debugMode() require('hdf5.native').trace() end

return hdf5
