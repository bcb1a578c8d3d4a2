cmake_minimum_required(VERSION 3.20)
project(paceline VERSION 0.1.0 LANGUAGES C)

option(PACELINE_TESTS "Build the tests" OFF)
option(PACELINE_WERROR "Treat compiler warnings as errors" ON)
set(PACELINE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Exactness: the compiler must never fuse a multiply with an add by itself.
add_compile_options(-Wall -Wextra -Wshadow -Wvla "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
                    -ffp-contract=off -fno-math-errno)
# POSIX and the BSD functions that every Unix has. Only src/base/os_linux.c and the tests ask for GNU extensions.
add_compile_definitions(_XOPEN_SOURCE=700 _DEFAULT_SOURCE PACELINE_VERSION="${PROJECT_VERSION}")
if(PACELINE_WERROR)
  add_compile_options(-Werror)
endif()
if(PACELINE_SANITIZE)
  # Reports need only line numbers, and the rest of the debugging information is a fifth of the time to compile.
  add_compile_options(-g1 -O1 -fsanitize=${PACELINE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PACELINE_SANITIZE})
endif()
if(PACELINE_SANITIZE MATCHES "^address")
  # The tests start these programs thousands of times, and each start would relocate 350,000 pointers.
  add_link_options("$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-no-pie>")
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARY_DEPS REQUIRED IMPORTED_TARGET jansson libpcre2-8 libutf8proc libxxhash libcrypto hwloc>=2.4)
pkg_check_modules(COMMAND_DEPS REQUIRED IMPORTED_TARGET libcurl libedit libevent libevent_pthreads)

function(sources_in out)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.c" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${patterns})
  set(${out} ${files} PARENT_SCOPE)
endfunction()

# What libpaceline holds.
sources_in(library_sources base options quant format tokenizer jinja markup grammar kernels backend layers config models
           loader runner kv store sched sample draft engine chat api)
list(FILTER library_sources EXCLUDE REGEX "/src/backend/cuda/")
include(cmake/kernels.cmake)
add_library(paceline_objects OBJECT ${library_sources})
target_include_directories(paceline_objects PUBLIC include src)
target_link_libraries(paceline_objects PUBLIC PkgConfig::LIBRARY_DEPS Threads::Threads m ${CMAKE_DL_LIBS})

# What only the command holds. Tests link this archive to reach every internal function.
sources_in(command_sources hub server bench cli)
list(FILTER command_sources EXCLUDE REGEX "/cli/main\\.c$")
add_library(paceline_internal STATIC ${command_sources})
target_link_libraries(paceline_internal PUBLIC paceline_objects PkgConfig::COMMAND_DEPS)

include(cmake/embed.cmake)
embed_text(paceline_internal bench_passage_txt ${PROJECT_SOURCE_DIR}/src/bench/data/passage.txt)
embed_text(paceline_internal bench_edit_txt ${PROJECT_SOURCE_DIR}/src/bench/data/edit.txt)
embed_text(paceline_internal bench_order_json ${PROJECT_SOURCE_DIR}/src/bench/data/order.json)
embed_text(paceline_internal bench_recipes_json ${PROJECT_SOURCE_DIR}/src/bench/data/recipes.json)
include(cmake/page.cmake)

add_executable(paceline_command src/cli/main.c)
set_target_properties(paceline_command PROPERTIES OUTPUT_NAME paceline)
target_link_libraries(paceline_command PRIVATE paceline_internal)

add_library(shapes STATIC tools/shapes.c)
target_include_directories(shapes PUBLIC tools)
target_link_libraries(shapes PUBLIC paceline_internal)
add_executable(shape_model tools/shape_model.c)
target_link_libraries(shape_model PRIVATE shapes)

add_executable(option_docs tools/option_docs.c)
target_link_libraries(option_docs PRIVATE paceline_internal)

include(cmake/library.cmake)
include(cmake/cuda.cmake)
include(cmake/package.cmake)

if(PACELINE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  # Here so that the compiler's warnings and clang-tidy cover them.
  foreach(example complete own_drafter two_models)
    add_executable(${example}_example examples/${example}.c)
    target_link_libraries(${example}_example PRIVATE paceline_shared)
  endforeach()
endif()
