# The linker sends these calls through inject.c, so the library needs no hooks for it.
set(wrapped malloc calloc realloc free mem_map mem_unmap pthread_create json_loadb open read pread)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=)

add_executable(sweep_test sweep_test.c inject.c routes.c workload.c)
set_target_properties(sweep_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(sweep_test PRIVATE test_support)
target_link_options(sweep_test PRIVATE ${wrapped})
# It takes the longest, so it runs as two halves, and they start first.
add_test(NAME sweep_test COMMAND sweep_test * *route)
add_test(NAME route_sweep_test COMMAND sweep_test *route)
set_tests_properties(sweep_test route_sweep_test PROPERTIES TIMEOUT 900 LABELS unit COST 1000)

add_executable(streaming_test streaming_test.c inject.c)
set_target_properties(streaming_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(streaming_test PRIVATE test_support)
target_link_options(streaming_test PRIVATE ${wrapped}
                    LINKER:--wrap=os_read_queue_open,--wrap=os_read_start,--wrap=os_read_next)
add_test(NAME streaming_test COMMAND streaming_test)
set_tests_properties(streaming_test PROPERTIES TIMEOUT 300 LABELS unit)
