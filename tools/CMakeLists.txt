if(NOT TRACE_PREBUILT_COMPILER)
  add_executable(trace-opt trace-opt.cpp)
  target_link_libraries(trace-opt PRIVATE TraceCompiler TraceMlir)

  add_library(TraceTensorFiles STATIC trace-run/Npy.cpp trace-run/Text.cpp)
  target_include_directories(TraceTensorFiles PUBLIC trace-run)
  target_link_libraries(TraceTensorFiles PUBLIC TraceCompiler TraceMlir TraceRuntime)

  add_executable(trace-run
    trace-run/Inputs.cpp trace-run/Main.cpp trace-run/Source.cpp trace-run/Step.cpp)
  target_link_libraries(trace-run PRIVATE TraceTensorFiles)
endif()
