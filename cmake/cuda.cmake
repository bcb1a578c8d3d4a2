# The CUDA module, and where the library looks for it. Targets:
#
#   paceline_cuda         libpaceline-cuda.so, beside the command. With PACELINE_CUDA=EMULATED it runs on the host
#   paceline_modules      that, if it can be built, and otherwise nothing
#   paceline_cuda_spills  prints each kernel's registers, and fails on a spill or a stack frame. Needs nvcc
#   paceline_cuda_tests   the module and the programs in tests/cuda, whose CTest label is `cuda`
#
# For the emulator under the sanitizers, configure with -DPACELINE_CUDA=EMULATED -DPACELINE_SANITIZE=address,undefined.
set(PACELINE_CUDA AUTO CACHE STRING "Build the CUDA module: AUTO (with nvcc and no sanitizer), ON, OFF or EMULATED")
set_property(CACHE PACELINE_CUDA PROPERTY STRINGS AUTO ON OFF EMULATED)
set(PACELINE_CUDA_ARCHITECTURES "80;90" CACHE STRING "GPU architectures to compile for. The last also gets PTX")
set(PACELINE_NVCC_FLAGS "" CACHE STRING "More flags for nvcc, separated by spaces")

set(module_folder ${CMAKE_INSTALL_LIBDIR}/paceline)
file(RELATIVE_PATH modules_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/paceline)
set_source_files_properties(src/backend/cuda_loader.c PROPERTIES COMPILE_DEFINITIONS
                            PACELINE_MODULES_FROM_BIN="${modules_from_bin}")

add_custom_target(paceline_modules)
if(NOT PACELINE_CUDA MATCHES "^(AUTO|ON|OFF|EMULATED)$")
  message(FATAL_ERROR "PACELINE_CUDA is ${PACELINE_CUDA}, and must be AUTO, ON, OFF or EMULATED")
endif()
if(PACELINE_CUDA STREQUAL "OFF" OR (PACELINE_CUDA STREQUAL "AUTO" AND PACELINE_SANITIZE))
  return()
endif()

file(GLOB_RECURSE cuda_host_sources CONFIGURE_DEPENDS src/backend/cuda/*.c)
file(GLOB_RECURSE cuda_kernel_sources CONFIGURE_DEPENDS src/backend/cuda/*.cu)

if(PACELINE_CUDA STREQUAL "EMULATED")
  enable_language(CXX)
  add_subdirectory(tests/cuda/emulator)
else()
  include(${CMAKE_CURRENT_LIST_DIR}/nvcc.cmake)
  if(nvcc_lacks AND PACELINE_CUDA STREQUAL "ON")
    message(FATAL_ERROR "Cannot build the CUDA module: ${nvcc_lacks}")
  elseif(nvcc_lacks)
    message(STATUS "Leaving out the CUDA module: ${nvcc_lacks}")
    return()
  endif()
endif()
if(NOT cuda_host_sources OR NOT cuda_kernel_sources)
  return()
endif()

# From an archive the linker takes only what the module uses. Nothing may be left undefined, so no package creeps in.
add_library(paceline_cuda_support STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:paceline_objects>)
add_library(paceline_cuda MODULE ${cuda_host_sources})
add_dependencies(paceline_modules paceline_cuda)
target_include_directories(paceline_cuda PRIVATE include src)
target_link_libraries(paceline_cuda PRIVATE paceline_cuda_support Threads::Threads m ${CMAKE_DL_LIBS})

if(PACELINE_CUDA STREQUAL "EMULATED")
  emulate_kernels(paceline_cuda ${cuda_kernel_sources} ${PROJECT_SOURCE_DIR}/tests/cuda/emulator/call.cpp)
  set(cuda_exports "paceline_cuda_module; cuda_emulator_counts;")
else()
  compile_kernels(paceline_cuda ${cuda_kernel_sources})
  set(cuda_exports "paceline_cuda_module;")
  install(TARGETS paceline_cuda DESTINATION ${module_folder})
endif()

set(cuda_export_map ${PROJECT_BINARY_DIR}/cuda-exports.map)
file(CONFIGURE OUTPUT ${cuda_export_map} CONTENT "{ global: ${cuda_exports} local: *; };\n")
target_link_options(paceline_cuda PRIVATE -Xlinker --version-script=${cuda_export_map} -Wl,--no-undefined)
set_target_properties(paceline_cuda PROPERTIES OUTPUT_NAME paceline-cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      C_VISIBILITY_PRESET default LINK_DEPENDS ${cuda_export_map})
