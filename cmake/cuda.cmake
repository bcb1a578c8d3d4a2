# The CUDA module, and where the library looks for it.
set(module_folder ${CMAKE_INSTALL_LIBDIR}/paceline)
file(RELATIVE_PATH modules_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/paceline)
set_source_files_properties(src/backend/cuda_loader.c PROPERTIES COMPILE_DEFINITIONS
                            PACELINE_MODULES_FROM_BIN="${modules_from_bin}")
