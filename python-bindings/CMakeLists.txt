Python_add_library(_native MODULE WITH_SOABI Native.cpp Threads.cpp)
target_link_libraries(_native PRIVATE TraceCompiler TraceRuntime ${TORCH_DIR}/lib/libtorch_python.so)

# build/python holds the importable package: the sources as links, and the extension.
set(package ${PROJECT_BINARY_DIR}/python/trace_mlir)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package}/formulas)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/trace_mlir
     trace_mlir/*.py trace_mlir/*.pyi trace_mlir/py.typed)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/trace_mlir/${source} ${package}/${source} SYMBOLIC)
endforeach()

# The entry point by which torch.compile finds the backend.
set(metadata ${PROJECT_BINARY_DIR}/python/trace_mlir-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA
     "Metadata-Version: 2.1\nName: trace-mlir\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
     "[torch_dynamo_backends]\ntrace = trace_mlir.backend:compile_graph\n")
