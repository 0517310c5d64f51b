--- Installs from a checkout: luarocks make rockspecs/torch7-rs-scm-1.rockspec
-- `make rockspec URL=...` writes one that installs from a repository.
package = 'torch7-rs'
version = 'scm-1'

source = {url = 'file://.'}

description = {
   summary = 'Torch7 (torch, nn, cutorch, cunn and their companions), written anew in Rust',
   detailed = 'Runs old Torch7 scripts and models unmodified. Building it needs Rust, a C compiler and make.',
   license = 'BSD-3-Clause',
}

supported_platforms = {'linux'}

dependencies = {'lua >= 5.1, < 5.5'}

build = {
   type = 'make',
   build_target = 'build',
   variables = {ROCK_LUA = '$(LUA)', ROCK_LUA_INCDIR = '$(LUA_INCDIR)'},
   install_variables = {BINDIR = '$(BINDIR)', LIBDIR = '$(LIBDIR)', LUADIR = '$(LUADIR)'},
   copy_directories = {'docs', 'examples'},
}
