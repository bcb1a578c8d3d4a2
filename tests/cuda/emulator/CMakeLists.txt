# The stand-in for a GPU. This folder goes first on the include path, so its headers hide CUDA's and device.cuh.
add_library(cuda_emulator STATIC block.cpp fiber.cpp halves.cpp memory.cpp runtime.cpp stream.cpp)
target_include_directories(cuda_emulator PUBLIC . ${PROJECT_SOURCE_DIR}/src)
# Most of the time goes here, and it is the kernels that the sanitizers are for.
set_source_files_properties(block.cpp fiber.cpp halves.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")

# emulate_kernels(TARGET SOURCE...) adds them, as C++, and the stand-in to TARGET.
function(emulate_kernels target)
  # Posing as nvcc keeps g++ from unrolling the kernels, which would take minutes.
  set(flags -xc++ -std=c++17 -O1 -g1 -D__CUDACC__ -include backend/cuda/kernels/device.cuh -fno-strict-aliasing
            -fno-exceptions -Wno-unknown-pragmas -Wno-missing-field-initializers -Wno-shadow)
  if(PACELINE_SANITIZE MATCHES "address")
    list(APPEND flags --param=asan-use-after-return=0) # its stacks belong to threads, not fibers
  endif()
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${flags}")
  target_sources(${target} PRIVATE ${ARGN})
  target_include_directories(${target} BEFORE PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  target_link_libraries(${target} PRIVATE cuda_emulator)
endfunction()
