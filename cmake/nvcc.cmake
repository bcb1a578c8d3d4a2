# Finds nvcc and its runtime, or says why not in `nvcc_lacks`. CMake's own CUDA support is not used, because it takes
# seconds to configure and needs a release that knows the toolkit.
find_program(PACELINE_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(NOT PACELINE_NVCC)
  set(nvcc_lacks "nvcc was not found; put it on PATH or set PACELINE_NVCC")
  return()
endif()

execute_process(COMMAND ${PACELINE_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
if(NOT nvcc_banner MATCHES "release ([0-9]+)" OR CMAKE_MATCH_1 LESS 12)
  set(nvcc_lacks "${PACELINE_NVCC} is older than CUDA 12")
  return()
endif()

file(REAL_PATH ${PACELINE_NVCC} nvcc_path)
cmake_path(SET toolkit NORMALIZE ${nvcc_path}/../..)
file(GLOB toolkit_targets ${toolkit}/targets/*)
find_path(PACELINE_CUDART_HEADERS cuda_runtime_api.h HINTS ${toolkit} ${toolkit_targets} PATH_SUFFIXES include)
find_library(PACELINE_CUDART cudart_static HINTS ${toolkit} ${toolkit_targets} PATH_SUFFIXES lib64 lib)
if(NOT PACELINE_CUDART_HEADERS OR NOT PACELINE_CUDART)
  set(nvcc_lacks "cuda_runtime_api.h and libcudart_static.a were not both found in ${toolkit}")
  return()
endif()

# compile_kernels(TARGET SOURCE...) adds them and the runtime to TARGET, and defines TARGET_spills.
function(compile_kernels target)
  # Exactness, as on the CPU: only an fma in the source is fused.
  set(flags -std=c++17 -O3 -fmad=false -Xptxas=-v -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
            -Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics)
  foreach(architecture ${PACELINE_CUDA_ARCHITECTURES})
    list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  list(GET PACELINE_CUDA_ARCHITECTURES -1 newest)
  list(APPEND flags -gencode=arch=compute_${newest},code=compute_${newest})
  if(PACELINE_WERROR)
    list(APPEND flags -Werror=all-warnings)
  endif()
  separate_arguments(more_flags UNIX_COMMAND "${PACELINE_NVCC_FLAGS}")

  set(spills ${PROJECT_SOURCE_DIR}/scripts/cuda-spills.sh)
  foreach(source ${ARGN})
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/src/backend/cuda ${source})
    set(object ${PROJECT_BINARY_DIR}/cuda/${name}.o)
    cmake_path(GET object PARENT_PATH folder)
    file(MAKE_DIRECTORY ${folder})
    add_custom_command(
      OUTPUT ${object} ${object}.ptxas
      COMMAND ${spills} record ${object}.ptxas ${PACELINE_NVCC} ${flags} ${more_flags} -MD -MF ${object}.d -c ${source}
              -o ${object}
      DEPENDS ${source}
      DEPFILE ${object}.d
      COMMENT "Building CUDA object ${name}"
      VERBATIM)
    target_sources(${target} PRIVATE ${object})
    list(APPEND reports ${object}.ptxas)
  endforeach()
  target_include_directories(${target} SYSTEM PRIVATE ${PACELINE_CUDART_HEADERS})
  target_link_libraries(${target} PRIVATE ${PACELINE_CUDART} ${CMAKE_DL_LIBS} rt)

  add_custom_target(${target}_spills COMMAND ${spills} check ${reports} VERBATIM)
  add_dependencies(${target}_spills ${target})
endfunction()
