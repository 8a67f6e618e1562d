add_library(TraceSyntaxFuzzing OBJECT Mutator.cpp Syntax.cpp)
target_link_libraries(TraceSyntaxFuzzing PUBLIC TraceCompiler TraceMlir)
target_compile_options(TraceSyntaxFuzzing PRIVATE -O0)

# Needs no libFuzzer, so that every build can run it.
add_executable(mutate-syntax Mutate.cpp)
target_link_libraries(mutate-syntax PRIVATE TraceSyntaxFuzzing)

if(TRACE_SANITIZE MATCHES fuzzer-no-link)
  # With -fsanitize=fuzzer, Clang would put the C++ library before ASan's, which must come first.
  function(trace_fuzzer name)
    add_executable(${name} ${ARGN})
    target_link_libraries(${name} PRIVATE
      "$<LINK_LIBRARY:WHOLE_ARCHIVE,${SANITIZER_RUNTIMES}/libclang_rt.fuzzer-x86_64.a>")
    set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
  endfunction()
  trace_fuzzer(fuzz-syntax $<TARGET_OBJECTS:TraceSyntaxFuzzing>)
  target_link_libraries(fuzz-syntax PRIVATE TraceCompiler)
  trace_fuzzer(fuzz-sizes Sizes.cpp)
  target_link_libraries(fuzz-sizes PRIVATE TraceCompiler TraceMlir)
  trace_fuzzer(fuzz-saved Saved.cpp)
  target_link_libraries(fuzz-saved PRIVATE TraceProgram)
  trace_fuzzer(fuzz-tensors Tensors.cpp)
  target_link_libraries(fuzz-tensors PRIVATE TraceTensorFiles)
endif()
