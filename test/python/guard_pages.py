"""Puts every later CPU tensor against a guard page, so that an access past it is a SIGSEGV."""

import ctypes
from pathlib import Path

from trace_mlir import _native

SIDES = ("end", "start")


def install(side="end"):
    """It covers Trace's temporaries too, and lasts until exit. Call again to change sides."""
    library = Path(_native.__file__).parents[2] / "lib/libTraceGuardPages.so"
    # GPU kernels need aligned buffers, and the stand-in driver checks their bounds itself.
    alignment = 16 if _native.driver_uses_host_memory() else 1
    ctypes.CDLL(library).installGuardPages(SIDES.index(side), alignment)
