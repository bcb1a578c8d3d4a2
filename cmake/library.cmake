# libpaceline, shared and static, and the files that other builds find it by. Both libraries define pl_* and nothing else.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(export_map ${CMAKE_CURRENT_LIST_DIR}/exports.map)
add_library(paceline_shared SHARED)
target_link_libraries(paceline_shared PRIVATE paceline_objects)
target_link_options(paceline_shared PRIVATE LINKER:--version-script=${export_map})
set_target_properties(paceline_shared PROPERTIES OUTPUT_NAME paceline EXPORT_NAME paceline LINK_DEPENDS ${export_map}
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

# Visibility does nothing in an archive, and internal names such as gguf_* would clash with other libraries'.
# So the objects are linked into one first, in which the hidden symbols can be made local.
set(whole_object ${PROJECT_BINARY_DIR}/paceline_whole.o)
add_custom_command(
  OUTPUT ${whole_object}
  COMMAND ${CMAKE_LINKER} -r -o ${whole_object} $<TARGET_OBJECTS:paceline_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${whole_object}
  DEPENDS paceline_objects $<TARGET_OBJECTS:paceline_objects>
  COMMENT "Linking the static library's one object"
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(paceline_static STATIC ${whole_object})
set_target_properties(paceline_static PROPERTIES OUTPUT_NAME paceline LINKER_LANGUAGE C)
target_link_libraries(paceline_static INTERFACE ${LIBRARY_DEPS_LINK_LIBRARIES} Threads::Threads m ${CMAKE_DL_LIBS})

foreach(library paceline_shared paceline_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
endforeach()

install(TARGETS paceline_shared paceline_static EXPORT paceline INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/paceline TYPE INCLUDE)

# Both kinds of package file find the prefix from their own place, so that it can be chosen at install time.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/paceline)
# As Requires.private, these would make even users of the shared library install their development packages.
set(static_flags ${LIBRARY_DEPS_STATIC_LDFLAGS})
# Debian's hwloc.pc lists libudev, which libhwloc-dev does not install. The shared libhwloc finds it by itself.
list(REMOVE_ITEM static_flags -ludev)
list(JOIN static_flags " " static_flags)
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/paceline.pc.in paceline.pc @ONLY)
write_basic_package_version_file(paceline-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/paceline.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/paceline-config.cmake ${PROJECT_BINARY_DIR}/paceline-config-version.cmake
        DESTINATION ${package_folder})
install(EXPORT paceline NAMESPACE paceline:: FILE paceline-targets.cmake DESTINATION ${package_folder})
