cmake_minimum_required(VERSION 3.18)
project(swish C)

find_package(Torch REQUIRED)

add_torch_package(swish swish.c "init.lua;test.lua")
target_link_libraries(swish luaT TH)

# Without nvcc, the package works on the CPU only.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_library(cuswish MODULE swish.cu)
  target_link_libraries(cuswish luaT THC TH)
  install(TARGETS cuswish DESTINATION ${Torch_INSTALL_LUA_CPATH_SUBDIR})
endif()
