# A project of its own, to copy: cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.20)
project(paceline_example LANGUAGES C)

find_package(paceline 0.1 REQUIRED)

add_executable(complete complete.c)
target_link_libraries(complete PRIVATE paceline::paceline)

# Built on request, since it needs the development packages of the library's dependencies.
add_executable(complete_static EXCLUDE_FROM_ALL complete.c)
target_link_libraries(complete_static PRIVATE paceline::paceline_static)

add_executable(own_drafter own_drafter.c)
target_link_libraries(own_drafter PRIVATE paceline::paceline)

add_executable(two_models two_models.c)
target_link_libraries(two_models PRIVATE paceline::paceline)
