# embed_text(TARGET SYMBOL FILE) compiles FILE into TARGET as the string `const char SYMBOL[]`.
function(embed_text target symbol file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," characters "${hex}")
  set(source ${PROJECT_BINARY_DIR}/embedded/${symbol}.c)
  file(CONFIGURE OUTPUT ${source} CONTENT "const char ${symbol}[] = {${characters} 0};\n")
  target_sources(${target} PRIVATE ${source})
endfunction()
