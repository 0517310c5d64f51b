# What find_package(Torch) gives: the targets TH, THC and luaT, the Torch_INSTALL_* variables, and ADD_TORCH_PACKAGE.

get_filename_component(Torch_INSTALL_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
file(GLOB _torch_lua_file "${CMAKE_CURRENT_LIST_DIR}/lua-*.txt")
file(STRINGS "${_torch_lua_file}" Torch_LUA_VERSION)

# Where the modules and `th` are. In a rock, this file lies below the modules.
string(REGEX REPLACE "/lib/lua/[0-9.]+/torch7rs$" "" _torch_tree "${Torch_INSTALL_PREFIX}")
if(CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT)
  set(CMAKE_INSTALL_PREFIX "${_torch_tree}" CACHE PATH "The installation that gets the package" FORCE)
endif()

# luarocks moves what it finds in a rock's lua/ and lib/ into the tree.
if(CMAKE_INSTALL_PREFIX MATCHES "/luarocks/rocks")
  set(Torch_INSTALL_LUA_PATH_SUBDIR lua)
  set(Torch_INSTALL_LUA_CPATH_SUBDIR lib)
else()
  set(Torch_INSTALL_LUA_PATH_SUBDIR share/lua/${Torch_LUA_VERSION})
  set(Torch_INSTALL_LUA_CPATH_SUBDIR lib/lua/${Torch_LUA_VERSION})
endif()
set(Torch_INSTALL_BIN_SUBDIR bin)
set(Torch_INSTALL_LIB_SUBDIR lib)
set(Torch_INSTALL_INCLUDE_SUBDIR include)
set(Torch_INSTALL_SHARE_SUBDIR share)
set(Torch_INSTALL_CMAKE_SUBDIR share/cmake/torch)
foreach(_torch_part LIB INCLUDE SHARE CMAKE)
  set(Torch_INSTALL_${_torch_part} "${Torch_INSTALL_PREFIX}/${Torch_INSTALL_${_torch_part}_SUBDIR}")
endforeach()
set(Torch_INSTALL_BIN "${_torch_tree}/bin")
set(Torch_INSTALL_LUA_PATH "${_torch_tree}/share/lua/${Torch_LUA_VERSION}")
set(Torch_INSTALL_LUA_CPATH "${_torch_tree}/lib/lua/${Torch_LUA_VERSION}")
set(Torch_LUA_INCLUDE_DIR "${Torch_INSTALL_INCLUDE}")
set(Torch_SOURCE_INCLUDES "${Torch_INSTALL_INCLUDE}" "${Torch_INSTALL_INCLUDE}/TH" "${Torch_INSTALL_INCLUDE}/THC")

include_directories(${Torch_SOURCE_INCLUDES})
link_directories("${Torch_INSTALL_LIB}")
# A module finds the libraries that its rock installs beside it, even if the rock sets CMAKE_SKIP_RPATH.
# The flag is in a file, since versions of CMake escape its dollar sign differently.
add_link_options("LINKER:@${CMAKE_CURRENT_LIST_DIR}/origin.rsp")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

foreach(_torch_library TH THC luaT)
  if(NOT TARGET ${_torch_library})
    add_library(${_torch_library} SHARED IMPORTED)
    # A program that links libluaT leaves Lua's functions undefined, as a module does.
    set_target_properties(${_torch_library} PROPERTIES
      IMPORTED_LOCATION "${Torch_INSTALL_LIB}/lib${_torch_library}.so"
      INTERFACE_LINK_LIBRARIES "m;-Wl,--allow-shlib-undefined")
  endif()
endforeach()

# Rocks count on TH to bring OpenMP's library, and on THC to bring cuBLAS, which is known after find_package(CUDA).
function(_torch_bring target library)
  if(EXISTS "${library}")
    get_filename_component(folder "${library}" DIRECTORY)
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES
      "-Wl,--push-state,--as-needed,${library},--pop-state,-rpath,${folder}")
  endif()
endfunction()

function(_torch_bring_cublas variable access library)
  if(access STREQUAL MODIFIED_ACCESS)
    _torch_bring(THC "${library}")
  endif()
endfunction()

if(CMAKE_C_COMPILER)
  execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-file-name=libgomp.so OUTPUT_VARIABLE _torch_openmp
    OUTPUT_STRIP_TRAILING_WHITESPACE)
  _torch_bring(TH "${_torch_openmp}")
endif()
_torch_bring(THC "${CUDA_CUBLAS_LIBRARIES}")
variable_watch(CUDA_CUBLAS_LIBRARIES _torch_bring_cublas)

include("${CMAKE_CURRENT_LIST_DIR}/TorchCompilers.cmake")

# A library of C, C++ or, after find_package(CUDA), CUDA sources.
function(ADD_TORCH_LIBRARY name type sources)
  if(sources MATCHES "\\.cu(;|$)")
    cuda_add_library(${name} ${type} ${sources})
  else()
    add_library(${name} ${type} ${sources})
  endif()
endfunction()

# Installs the Lua files as the package `name`, and builds any sources into the module lib`name`.
function(ADD_TORCH_PACKAGE name sources scripts)
  include_directories("${CMAKE_CURRENT_SOURCE_DIR}")
  if(NOT scripts STREQUAL "")
    install(FILES ${scripts} DESTINATION ${Torch_INSTALL_LUA_PATH_SUBDIR}/${name})
  endif()
  if(sources STREQUAL "")
    return()
  endif()
  add_torch_library(${name} MODULE "${sources}")
  install(TARGETS ${name} DESTINATION ${Torch_INSTALL_LUA_CPATH_SUBDIR})
  # Some rocks set properties of this target, though none installs it.
  if(BUILD_STATIC OR "$ENV{STATIC_TH}" STREQUAL "YES")
    add_torch_library(${name}_static STATIC "${sources}")
    set_target_properties(${name}_static PROPERTIES OUTPUT_NAME ${name} EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# Has a script, such as one for the rock cwrap, write a C file of its own name.
function(ADD_TORCH_WRAP target script)
  get_filename_component(stem "${script}" NAME_WE)
  include_directories("${CMAKE_CURRENT_BINARY_DIR}")
  add_custom_command(OUTPUT ${stem}.c DEPENDS "${script}" WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMAND "${Torch_INSTALL_BIN}/th" "${script}" "${CMAKE_CURRENT_BINARY_DIR}/${stem}.c")
  add_custom_target(${target} DEPENDS ${stem}.c)
endfunction()
