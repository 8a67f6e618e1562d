find_package(GTest REQUIRED)

# These need neither MLIR nor LibTorch.
add_executable(algorithm-test
  EncodingTest.cpp MinCutTest.cpp SizeTest.cpp ${PROJECT_SOURCE_DIR}/lib/Transforms/MinCut.cpp)
target_include_directories(algorithm-test PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(algorithm-test PRIVATE TraceProgram GTest::gtest_main)
add_test(NAME algorithm-test COMMAND algorithm-test)

add_executable(runtime-test ArgumentTest.cpp AutogradTest.cpp OpaqueCallTest.cpp ThreadTest.cpp)
target_compile_definitions(runtime-test PRIVATE TRACE_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
target_compile_options(runtime-test PRIVATE -O0)
target_precompile_headers(runtime-test PRIVATE Harness.h)
target_link_libraries(runtime-test PRIVATE TraceCompiler TraceRuntime GTest::gtest_main)
add_test(NAME runtime-test COMMAND runtime-test)
add_test(NAME runtime-test-emulated COMMAND runtime-test --gtest_filter=ThreadTest.*)
set_tests_properties(runtime-test PROPERTIES ENVIRONMENT TRACE_CACHE_MIB=0)
set_tests_properties(runtime-test-emulated PROPERTIES
  ENVIRONMENT "TRACE_CACHE_MIB=0;TRACE_HOST_DRIVER=$<TARGET_FILE:TraceStandInDriver>")

if(TRACE_PREBUILT_COMPILER)
  return()
endif()
add_executable(compiler-test ModuleTest.cpp)
target_compile_definitions(compiler-test PRIVATE TRACE_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
target_compile_options(compiler-test PRIVATE -O0)
target_link_libraries(compiler-test PRIVATE TraceCompiler TraceMlir GTest::gtest_main)
add_test(NAME compiler-test COMMAND compiler-test)
set_tests_properties(compiler-test PROPERTIES ENVIRONMENT TRACE_CACHE_MIB=0)
