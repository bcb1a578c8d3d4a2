# What is installed beside the library, and the CPack packages that hold it all.
install(TARGETS paceline_command)
install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME paceline)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs deploy examples TYPE DOC)

# The man page takes its flags from the command's own help, so the command has to run here.
if(NOT CMAKE_CROSSCOMPILING AND NOT PACELINE_SANITIZE)
  set(man_page ${PROJECT_BINARY_DIR}/paceline.1)
  add_custom_command(
    OUTPUT ${man_page}
    COMMAND ${PROJECT_SOURCE_DIR}/packaging/write-man-page.sh $<TARGET_FILE:paceline_command> ${man_page}
    DEPENDS paceline_command packaging/write-man-page.sh packaging/paceline.1.in
    COMMENT "Writing the man page"
    VERBATIM)
  install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
add_custom_target(paceline_man_page ALL DEPENDS ${man_page})

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME paceline-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "Paceline")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "LLM inference server and C library for CPUs")
set(CPACK_PACKAGE_DESCRIPTION "Runs GGUF files and Hugging Face models behind the OpenAI, Anthropic and
llama-server APIs. Holds the command, the libraries and their headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS bash-completion)
# To link the static library.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libjansson-dev, libpcre2-dev, libutf8proc-dev, libxxhash-dev, libssl-dev, libhwloc-dev")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # which also runs ldconfig on installing
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)
