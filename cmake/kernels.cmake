# Each instruction set is one source file, compiled with its own flags and chosen at run time.
set(kernel_flags_avx2 -mavx2 -mfma -mf16c)
set(kernel_flags_avxvnni ${kernel_flags_avx2} -mavxvnni)
set(kernel_flags_avx512 ${kernel_flags_avx2} -mavx512f -mavx512bw -mavx512vl -mavx512vnni)
set(kernel_flags_neon -march=armv8.2-a+dotprod)

set(foreign_sets avx2 avxvnni avx512 neon)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(native_sets avx2 avxvnni avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(native_sets neon)
endif()

foreach(set ${native_sets})
  list(REMOVE_ITEM foreign_sets ${set})
  set_source_files_properties(src/kernels/${set}/${set}.c PROPERTIES COMPILE_OPTIONS "${kernel_flags_${set}}")
endforeach()
foreach(set ${foreign_sets})
  list(FILTER library_sources EXCLUDE REGEX "/src/kernels/${set}/")
endforeach()

# Instrumenting the kernels for a fuzzer takes minutes. The harnesses load models on the scalar ones, which keep ASan.
if(PACELINE_SANITIZE MATCHES fuzzer)
  set_property(SOURCE src/kernels/scalar/scalar.c PROPERTY COMPILE_OPTIONS -O0 -g0 -fno-sanitize=fuzzer-no-link,undefined)
  foreach(set ${native_sets})
    set_property(SOURCE src/kernels/${set}/${set}.c APPEND PROPERTY COMPILE_OPTIONS -O0 -g0 -fno-sanitize=all)
  endforeach()
endif()
