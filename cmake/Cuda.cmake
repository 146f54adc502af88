# Finds nvcc and picks the architectures. A Python build without nvcc leaves CMAKE_CUDA_COMPILER
# unset, and installs the report side alone.

if(NOT CMAKE_CUDA_COMPILER AND DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER $ENV{CUDACXX} CACHE FILEPATH "nvcc")
endif()
find_program(CMAKE_CUDA_COMPILER nvcc PATHS $ENV{CUDA_HOME}/bin)
if(NOT CMAKE_CUDA_COMPILER)
  if(NOT SKBUILD)
    message(FATAL_ERROR "nvcc was not found. Put CUDA 12 or 13 on PATH, or set CUDACXX.")
  endif()
  message(WARNING "nvcc was not found, so gpuxfer-bench is not built. gpuxfer will read and "
                  "compare results, but cannot measure.")
  return()
endif()

# Machine code for each architecture from Pascal on that this nvcc knows, because PTX that is newer
# than the driver does not load. The newest also goes in as PTX, for GPUs yet to come.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  list(FILTER known INCLUDE REGEX "^([6-9].|...)$")
  list(REMOVE_DUPLICATES known)
  list(SORT known COMPARE NATURAL)
  list(POP_BACK known newest)
  list(TRANSFORM known APPEND -real)
  set(CMAKE_CUDA_ARCHITECTURES ${known} ${newest} CACHE STRING "CUDA architectures")
endif()

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CXX)
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "${CMAKE_CUDA_COMPILER} is CUDA ${CMAKE_CUDA_COMPILER_VERSION}, and gpuxfer "
                      "needs 12 or 13. Set CUDACXX to a newer nvcc.")
endif()
