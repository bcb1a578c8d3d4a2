pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_compile_definitions(_GNU_SOURCE)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC paceline_internal shapes PkgConfig::CMOCKA)

# unit/NAME_test.c is a cmocka program; probes/NAME_probe.c exposes a module to the pytest suite.
file(GLOB programs CONFIGURE_DEPENDS unit/*_test.c unit/formats/*_test.c probes/*_probe.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE test_support)
  if(name MATCHES "_test$")
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS unit)
  endif()
endforeach()
target_link_options(engine_sharing_test PRIVATE LINKER:--wrap=clock_gettime)

# The docs' tables of options are what `make docs` would write.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
add_test(NAME option_docs COMMAND option_docs --check ${pages})

# `paceline bench` against a scripted server, and against the real one on a tiny model.
add_test(NAME bench_selftest COMMAND scripts/test-env.sh pytest tests/bench WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(bench_selftest PROPERTIES TIMEOUT 1200 ENVIRONMENT PACELINE_BUILD=${PROJECT_BINARY_DIR})

add_subdirectory(faults)
add_subdirectory(fuzz)
if(TARGET paceline_cuda)
  add_subdirectory(cuda)
endif()
