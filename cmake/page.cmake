# Embeds the page: every file in its folder of assets, and the libraries that scripts/page-libraries.sh has fetched.
set(cache_home "$ENV{XDG_CACHE_HOME}")
if(NOT cache_home)
  set(cache_home "$ENV{HOME}/.cache")
endif()
set(PACELINE_PAGE_LIBRARIES ${cache_home}/paceline/page-libraries
    CACHE PATH "The folder that holds markdown-it.js and highlight.js, for the page")

foreach(library markdown-it.js highlight.js)
  if(NOT EXISTS ${PACELINE_PAGE_LIBRARIES}/${library})
    message(WARNING "There is no ${library} in ${PACELINE_PAGE_LIBRARIES}, so the page is built without it. "
                    "Run scripts/page-libraries.sh and build again; docs/install.md has other ways.")
  endif()
endforeach()

file(GLOB page_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/server/page/assets/*.* ${PACELINE_PAGE_LIBRARIES}/*.js
     ${PACELINE_PAGE_LIBRARIES}/*.txt)
list(FILTER page_files EXCLUDE REGEX "/\\.[^/]*$") # such as an editor's swap file
set(declarations "")
set(rows "")
foreach(file ${page_files})
  get_filename_component(name ${file} NAME)
  string(MAKE_C_IDENTIFIER page_${name} symbol)
  embed_text(paceline_internal ${symbol} ${file})
  string(APPEND declarations "extern const char ${symbol}[];\n")
  string(APPEND rows "    {\"${name}\", ${symbol}},\n")
endforeach()
set(page_table ${PROJECT_BINARY_DIR}/embedded/page_files.c)
file(CONFIGURE OUTPUT ${page_table}
     CONTENT "#include \"server/page/page.h\"\n${declarations}const page_file page_files[] = {\n${rows}    {0},\n};\n")
target_sources(paceline_internal PRIVATE ${page_table})
