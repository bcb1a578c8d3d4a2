# embed_text(TARGET SYMBOL FILE) compiles FILE into TARGET as the string `const char SYMBOL[]`.
function(embed_text target symbol file)
  set(source ${PROJECT_BINARY_DIR}/embedded/${symbol}.c)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DSYMBOL=${symbol} -DINPUT=${file} -DOUTPUT=${source} -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${file} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
endfunction()

# The command above runs this file as a script, so that a large input is converted only when it has changed.
if(CMAKE_SCRIPT_MODE_FILE)
  file(READ ${INPUT} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  file(WRITE ${OUTPUT} "const char ${SYMBOL}[] = \"${escaped}\";\n")
endif()
