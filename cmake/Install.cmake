# What `cmake --install` copies. In a wheel, the prefix is the Python package's folder.
include(CMakePackageConfigHelpers)

# The parts that depend on PyTorch's version, which `trace_mlir_tools rebuild` replaces.
install(TARGETS TraceRuntime LIBRARY DESTINATION lib COMPONENT runtime)
if(TRACE_WHEEL)
  install(TARGETS _native LIBRARY DESTINATION . COMPONENT runtime)
  install(FILES ${TORCH_VERSION_FILE} DESTINATION . COMPONENT runtime)
endif()
if(TRACE_PREBUILT_COMPILER)
  return()
endif()

install(TARGETS TraceCompiler TraceProgram trace-opt trace-run
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
install(DIRECTORY include/trace ${PROJECT_BINARY_DIR}/include/trace DESTINATION include
        PATTERN *.cpp.inc EXCLUDE)

set(installed_torch ${TORCH_DIR})
if(TRACE_WHEEL)
  set(installed_torch "\${_trace_root}/../torch")
endif()
configure_file(cmake/TraceConfig.cmake.in TraceConfig.cmake @ONLY)
write_basic_package_version_file(TraceConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TraceConfig.cmake ${PROJECT_BINARY_DIR}/TraceConfigVersion.cmake
        DESTINATION lib/cmake/Trace)
if(NOT TRACE_WHEEL)
  return()
endif()

install(FILES ${TORCH_VERSION_FILE} DESTINATION bin)
install(FILES python-bindings/trace_mlir_tools.py DESTINATION ${SKBUILD_PLATLIB_DIR})
install(FILES CMakeLists.txt DESTINATION source)
install(DIRECTORY cmake include DESTINATION source)
install(DIRECTORY lib/Program lib/Runtime DESTINATION source/lib)
install(DIRECTORY python-bindings tools DESTINATION source
        FILES_MATCHING PATTERN CMakeLists.txt PATTERN Native.cpp PATTERN Threads.*
        REGEX "trace[-_](run|mlir)$" EXCLUDE)

# trace_install_licence(NAME PATTERN...): the first file that matches is the notice for NAME.
function(trace_install_licence name)
  foreach(pattern ${ARGN})
    file(GLOB found ${pattern})
    if(found)
      list(GET found 0 found)
      file(REAL_PATH ${found} found)
      install(FILES ${found} DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME ${name}.txt)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "The wheel bundles ${name}, but its licence is at none of: ${ARGN}")
endfunction()

cmake_path(GET TRACE_LIBDEVICE PARENT_PATH cuda)
cmake_path(SET cuda NORMALIZE ${cuda}/../..)
set(nvvm nvidia_nvvm*.dist-info/licenses/*)
trace_install_licence(LLVM /usr/share/doc/llvm-22-dev/copyright
                      ${LLVM_INCLUDE_DIR}/llvm/Support/LICENSE.TXT)
trace_install_licence(Apache-2.0 /usr/share/common-licenses/Apache-2.0)
trace_install_licence(libdevice ${cuda}/EULA.txt ${cuda}/*/${nvvm} ${cuda}/../../${nvvm})
# The headers of these two are compiled into the runtime and the extension.
trace_install_licence(PyTorch ${TORCH_DIR}-*.dist-info/licenses/LICENSE ${TORCH_DIR}-*.dist-info/LICENSE)
trace_install_licence(pybind11 ${TORCH_DIR}-*.dist-info/licenses/third_party/pybind11/LICENSE
                      ${TORCH_DIR}-*.dist-info/licenses/LICENSE ${TORCH_DIR}-*.dist-info/LICENSE)
