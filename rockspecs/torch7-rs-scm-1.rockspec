--- Installs from a checkout: luarocks make rockspecs/torch7-rs-scm-1.rockspec
rockspec_format = '3.0'
package = 'torch7-rs'
version = 'scm-1'

source = {url = 'file://.'}

description = {
   summary = 'Torch7 (torch, nn, cutorch, cunn and their companions), written anew in Rust',
   detailed = 'Runs old Torch7 scripts and models unmodified. Building it needs Rust, a C compiler and make.',
   license = 'BSD-3-Clause',
}

supported_platforms = {'linux'}

dependencies = {'lua == 5.1'}

build = {
   type = 'make',
   build_target = 'build',
   install_variables = {BINDIR = '$(BINDIR)', LIBDIR = '$(LIBDIR)', LUADIR = '$(LUADIR)'},
}
