# Defines paceline::paceline (shared) and paceline::paceline_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/paceline-targets.cmake)
