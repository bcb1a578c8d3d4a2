# NAME_test.c runs alike on a GPU and on the emulator. The programs lie beside the module, where the loader looks.
add_custom_target(paceline_cuda_tests)

function(add_cuda_test name)
  target_link_libraries(${name} PRIVATE test_support)
  add_dependencies(paceline_cuda_tests ${name})
  if(PACELINE_CUDA STREQUAL "EMULATED")
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 900 LABELS cuda)
  endif()
endfunction()

if(PACELINE_CUDA STREQUAL "EMULATED")
  add_executable(emulator_test)
  emulate_kernels(emulator_test ${CMAKE_CURRENT_SOURCE_DIR}/emulator_test.cpp)
  add_cuda_test(emulator_test)
endif()

add_library(cuda_test_support STATIC compare.c sides.c)
target_link_libraries(cuda_test_support PUBLIC test_support)

file(GLOB programs CONFIGURE_DEPENDS *_test.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(cuda_${name} ${source})
  target_link_libraries(cuda_${name} PRIVATE cuda_test_support)
  add_dependencies(cuda_${name} paceline_cuda)
  add_cuda_test(cuda_${name})
endforeach()
