# `th --rocks` has CMake read this first, so that find_package(Torch) cannot find PyTorch's file of the same name.
set(Torch_DIR "${CMAKE_CURRENT_LIST_DIR}" CACHE PATH "The folder of TorchConfig.cmake")
