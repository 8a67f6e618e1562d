add_library(TraceRuntime SHARED
  Autograd.cpp Batch.cpp BufferPool.cpp Calls.cpp CompiledAutograd.cpp CudaApi.cpp CudaDriver.cpp
  CudaGraphCache.cpp CudaModules.cpp Executable.cpp
  Frame.cpp Function.cpp Interpreter.cpp Model.cpp Multiply.cpp Gemm.cpp Tensors.cpp)
target_link_libraries(TraceRuntime PUBLIC TraceProgram TraceTorch PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(TraceRuntime PRIVATE -O2)
target_link_options(TraceRuntime PRIVATE LINKER:-z,defs LINKER:-Bsymbolic-functions)
target_precompile_headers(TraceRuntime PRIVATE
  <ATen/core/dispatch/Dispatcher.h> <torch/csrc/autograd/function.h>)
