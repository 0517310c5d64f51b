-- From this folder: th --rocks make swish-scm-1.rockspec
package = 'swish'
version = 'scm-1'
source = {url = 'file://.'}
description = {summary = 'An example of a layer in C and CUDA', license = 'BSD-3-Clause'}
dependencies = {'torch', 'nn'}
build = {type = 'cmake', variables = {CMAKE_BUILD_TYPE = 'Release', CMAKE_INSTALL_PREFIX = '$(PREFIX)'}}
