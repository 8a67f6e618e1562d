trace_compiler_layer(TraceDriver
  BuildId.cpp BuildProgram.cpp CacheFolder.cpp CheckProgram.cpp Compiled.cpp Compiler.cpp
  Describe.cpp GeneralBackward.cpp Module.cpp Pipelines.cpp Plugins.cpp Precompile.cpp
  Registration.cpp Reproducer.cpp Session.cpp SourceText.cpp Symbols.cpp Tools.cpp)

# MLIR's registry cannot list its passes, and an error for an unknown one should.
file(STRINGS ${PROJECT_SOURCE_DIR}/include/trace/Transforms/Passes.td passes REGEX ": Pass<")
list(TRANSFORM passes REPLACE ".*Pass<\"([^\"]+)\".*" "\\1")
list(JOIN passes "," passes)
set_source_files_properties(Session.cpp PROPERTIES COMPILE_DEFINITIONS TRACE_PASSES="${passes}")

set(layers TraceDialect TraceExtension TraceTransforms TraceConversion TraceTarget TraceDriver)

# One shared library, so that tools, Python and plugins share one pass registry. The second is for
# TRACE_PREBUILT_COMPILER.
add_library(TraceCompiler SHARED)
add_library(TraceCompilerStandalone SHARED EXCLUDE_FROM_ALL)
foreach(library TraceCompiler TraceCompilerStandalone)
  target_link_libraries(${library} PRIVATE ${layers} PUBLIC TraceProgram)
  target_link_options(${library} PRIVATE LINKER:-z,defs,-Bsymbolic-functions,--build-id=sha1)
  if(TRACE_WHEEL OR library STREQUAL TraceCompilerStandalone)
    trace_link_standalone(${library})
  else()
    target_link_libraries(${library} PUBLIC MLIR LLVM)
  endif()
endforeach()
set_target_properties(TraceCompilerStandalone PROPERTIES
  OUTPUT_NAME TraceCompiler LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standalone)
