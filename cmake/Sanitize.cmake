# Instruments everything with the sanitizers in TRACE_SANITIZE, and makes each report fatal.
# The check of function types reads a header that generated kernels do not have.
add_compile_options(-fsanitize=${TRACE_SANITIZE} -fno-sanitize=function -fno-sanitize-recover=all
                    -fno-omit-frame-pointer -gline-tables-only)
# The runtime is shared, as the libraries are linked with no symbol left undefined.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
  OUTPUT_VARIABLE SANITIZER_RUNTIMES OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
add_link_options(-fsanitize=${TRACE_SANITIZE} -shared-libsan LINKER:-rpath,${SANITIZER_RUNTIMES})
