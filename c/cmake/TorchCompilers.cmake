# Lets today's compilers build what was written for those of 2017.

# Their new warnings are no reason to stop. This comes after a rock's own -Werror.
add_compile_options("$<$<NOT:$<COMPILE_LANGUAGE:CUDA>>:-Wno-error>")

if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # GCC 10 stopped merging variables that a header defines, 14 made errors of old warnings, and 15 moved to C23.
  set(CMAKE_C_FLAGS "-fcommon ${CMAKE_C_FLAGS}")
  if(NOT CMAKE_C_COMPILER_VERSION VERSION_LESS 14)
    set(CMAKE_C_FLAGS "-std=gnu17 -fpermissive ${CMAKE_C_FLAGS}")
  endif()
elseif(CMAKE_C_COMPILER_ID MATCHES "Clang")
  foreach(_torch_warning implicit-function-declaration implicit-int int-conversion incompatible-pointer-types)
    set(CMAKE_C_FLAGS "-Wno-error=${_torch_warning} ${CMAKE_C_FLAGS}")
  endforeach()
  set(CMAKE_C_FLAGS "-fcommon ${CMAKE_C_FLAGS}")
endif()

# If CUDA_NVCC_FLAGS names an architecture that this nvcc has dropped, builds for all of its major ones instead.
function(_torch_renew_architectures variable access value)
  if(NOT access STREQUAL MODIFIED_ACCESS OR NOT CUDA_NVCC_EXECUTABLE OR NOT value MATCHES "(sm|compute)_[0-9]")
    return()
  endif()
  execute_process(COMMAND "${CUDA_NVCC_EXECUTABLE}" --list-gpu-code OUTPUT_VARIABLE known RESULT_VARIABLE failed)
  string(REGEX MATCHALL "(sm|compute)_[0-9]+" named "${value}")
  string(REPLACE compute sm named "${named}")
  foreach(architecture ${named})
    if(NOT failed AND NOT known MATCHES "${architecture}\n")
      set(option "--?(arch|code|gencode|gpu-architecture|gpu-code|generate-code)[=; ]+[^; ]+")
      string(REGEX REPLACE "(^|[; ])${option}" "" value "${value}")
      if(NOT CUDA_VERSION VERSION_LESS 11.5)
        list(APPEND value -arch=all-major)
      endif()
      message(STATUS "nvcc ${CUDA_VERSION} lacks ${architecture}, so its flags are now: ${value}")
      set(${variable} ${value} PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

_torch_renew_architectures(CUDA_NVCC_FLAGS MODIFIED_ACCESS "${CUDA_NVCC_FLAGS}")
variable_watch(CUDA_NVCC_FLAGS _torch_renew_architectures)
