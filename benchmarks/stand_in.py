"""Steers the stand-in CUDA driver. Streams, devices and graphs work like `torch.cuda`'s."""

import contextlib
import ctypes
import functools
import json
import os

ALTERNATING, FORWARD, BACKWARD = range(3)
H100_MULTIPROCESSORS = 132


def is_available():
    return bool(os.environ.get("TRACE_HOST_DRIVER"))


@functools.cache
def _driver():
    driver = ctypes.CDLL(os.environ["TRACE_HOST_DRIVER"])
    driver.standInCurrentStream.restype = ctypes.c_void_p
    driver.standInStopRecording.restype = ctypes.c_char_p
    driver.cuInit(0)
    return driver


def _call(name, *arguments):
    if status := getattr(_driver(), name)(*arguments):
        raise RuntimeError(f"{name} failed with code {status}")


def _create(name, *arguments):
    handle = ctypes.c_void_p()
    _call(name, ctypes.byref(handle), *arguments)
    return handle


def _use_context():
    _call("cuCtxSetCurrent", _create("cuDevicePrimaryCtxRetain", _driver().standInCurrentDevice()))


def context():
    return _create("cuCtxGetCurrent").value


@contextlib.contextmanager
def _setting(setter, value, afterwards):
    setter(value)
    try:
        yield
    finally:
        setter(afterwards)


def device(ordinal):
    """0 is an H100, 1 an A100 and 2 a T4. The thread's context is left as it is."""
    return _setting(_driver().standInSetDevice, ordinal, _driver().standInCurrentDevice())


class Stream:
    """Nothing that is launched on it runs until `synchronize`. ATen's operators run at once."""

    def __init__(self):
        _use_context()
        self.handle = _create("cuStreamCreate", 1)

    def synchronize(self):
        _call("cuStreamSynchronize", self.handle)


def _current_stream():
    return ctypes.c_void_p(_driver().standInCurrentStream())


def stream(side):
    return _setting(_driver().standInSetStream, side.handle, _current_stream())


def synchronize():
    _call("cuStreamSynchronize", _current_stream())


class CUDAGraph:
    def replay(self):
        _call("cuGraphLaunch", self.executable, _current_stream())


@contextlib.contextmanager
def graph(captured):
    side, source = Stream(), ctypes.c_void_p()
    with stream(side):
        _call("cuStreamBeginCapture_v2", side.handle, 0)
        try:
            yield
        finally:
            _call("cuStreamEndCapture", side.handle, ctypes.byref(source))
    captured.executable = _create("cuGraphInstantiateWithFlags", source, ctypes.c_ulonglong(0))


def order(of_warps):
    return _setting(_driver().standInSetOrder, of_warps, ALTERNATING)


def multiprocessors(count):
    """Resizes device 0 for the programs that are compiled or first run meanwhile."""
    resize = functools.partial(_call, "standInSetMultiprocessors", 0)
    return _setting(resize, count, H100_MULTIPROCESSORS)


def fail_next_launch(code):
    _driver().standInFailNextLaunch(code)


class Recording:
    """After its `with` block, it has the names of the driver's `calls` and the `kernels` run."""

    def __enter__(self):
        _driver().standInStartRecording()
        return self

    def __exit__(self, *_):
        events = list(map(json.loads, _driver().standInStopRecording().splitlines()))
        self.calls = [event["call"] for event in events if "call" in event]
        self.kernels = [event for event in events if "kernel" in event]
