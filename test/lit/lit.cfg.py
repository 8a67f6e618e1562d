# ruff: noqa: F821 (lit defines `config`)
import os
import shlex
import shutil
import sys

import lit.formats

config.name = "Trace"
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
config.suffixes = [".mlir", ".test"]

config.environment["PATH"] = os.pathsep.join(
    [f"{config.trace_binary_dir}/bin", config.llvm_tools_dir, config.environment["PATH"]]
)
config.environment["TRACE_CACHE_DIR"] = f"{config.test_exec_root}/cache"
shutil.rmtree(config.environment["TRACE_CACHE_DIR"], ignore_errors=True)
if "TRACE_STAND_IN_PTX_DIR" in os.environ:
    config.environment["TRACE_STAND_IN_PTX_DIR"] = os.environ["TRACE_STAND_IN_PTX_DIR"]

driver = shlex.quote(f"{config.trace_binary_dir}/lib/libTraceStandInDriver.so")
includes = [f"{config.trace_source_dir}/include", *config.mlir_include_dirs]
config.substitutions += [
    ("%{run-on-stand-in}", f"env TRACE_HOST_DRIVER={driver} trace-run --device cuda"),
    ("%{examples}", shlex.quote(f"{config.trace_source_dir}/examples")),
    ("%{include}", shlex.quote(includes[0])),
    ("%{tblgen}", shlex.join(["mlir-tblgen", *(f"-I{folder}" for folder in includes)])),
    ("%{lib}", shlex.quote(f"{config.trace_binary_dir}/lib")),
    ("%{python}", shlex.quote(sys.executable)),
]
