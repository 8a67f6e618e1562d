"""Nothing grows with the number of steps or of compilations. `--long -s` prints full runs."""

import ctypes
import gc
import logging
import os
import resource
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import trace_mlir
from checks import compile_with_trace
from text_programs import check_scaled_square, scaled_square
from torch.utils.checkpoint import checkpoint
from trace_mlir.recorder import Recorder

MEBIBYTE = 1 << 20


class _Mallinfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


class Usage(NamedTuple):
    resident: int
    #: The bytes that malloc has handed out, which is exact where resident memory is not.
    heap: int
    objects: int
    code: int
    files: int


def usage():
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _Mallinfo
    _, _, _, _, mapped, _, _, used, _, _ = mallinfo().counts
    mappings = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    ranges = [m[0].split("-") for m in mappings if m[1] == "r-xp" and len(m) == 5]
    return Usage(
        int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize(),
        used + mapped,
        len(gc.get_objects()),
        sum(int(end, 16) - int(start, 16) for start, end in ranges),
        len(os.listdir("/proc/self/fd")),
    )


def growth(action, warm_up, count):
    for number in range(warm_up):
        action(number)
    before = usage()
    for number in range(warm_up, warm_up + count):
        action(number)
    grown = Usage(*(now - then for now, then in zip(usage(), before, strict=True)))
    print(f"\n{count} times {action.__name__}: {grown}")
    return grown


@pytest.fixture
def is_long(request):
    return request.config.getoption("--long")


@trace_mlir.opaque
def halve(grad):
    return grad / 2


def test_steps_leave_nothing_behind(is_long, tmp_path):
    def function(x, w):
        hidden = (x @ w).tanh()
        hidden.register_hook(halve)
        return hidden, torch.dropout(hidden, 0.5, train=True).softmax(1) * hidden

    # The hidden values are large enough for the buffer pool.
    x, w = torch.randn(512, 2, requires_grad=True), torch.randn(2, 64, requires_grad=True)
    compiled, cotangent = compile_with_trace(function), torch.ones(512, 64)
    trace_mlir.export(lambda w: w.sin(), (w,), tmp_path / "model")
    loaded = trace_mlir.load(tmp_path / "model")
    retained = compiled(x, w)[1]

    def step(number):
        compiled(x, w)  # no backward follows
        hidden, y = compiled(x, loaded(w))
        hidden.retain_grad()
        y.backward(cotangent)
        if number % 4 == 0:
            retained.backward(cotangent, retain_graph=True)

    count = 100_000 if is_long else 500
    grown = growth(step, 50, count)
    assert grown.heap < 16 * count  # malloc's smallest block is 32 bytes
    assert grown.objects < 100
    assert grown.resident < 8 * MEBIBYTE


def test_dropped_programs_leave_nothing_behind(is_long, tmp_path):
    x = torch.ones(5, requires_grad=True)
    trace_mlir.export(lambda x: x.sin(), (x,), tmp_path / "model")

    def compile_and_load(number):
        check_scaled_square(scaled_square(number + 2), number + 2)
        trace_mlir.load(tmp_path / "model")(x).sum().backward()

    grown = growth(compile_and_load, *((128, 1024) if is_long else (1, 8)))
    assert grown.code <= 0
    assert grown.files == 0
    assert grown.objects < 8
    assert max(grown.heap, grown.resident) < 4 * MEBIBYTE


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(y := x.exp())
        return y

    @staticmethod
    def backward(ctx, grad):
        return grad.clamp(max=1) * ctx.saved_tensors[0]


@trace_mlir.function
class MarkedClip(Clip):
    pass


def hooked(x):
    y = x.exp()
    y.register_hook(halve)
    return y * 2


def test_the_importer_is_freed():
    """Its tensors have histories, and Python's collector finds no cycle that passes through one."""

    def recorders():
        gc.collect()
        return sum(type(found) is Recorder for found in gc.get_objects())

    before = recorders()
    for function in (
        hooked,
        lambda x: Clip.apply(x).exp(),
        lambda x: MarkedClip.apply(x).exp(),
        lambda x: checkpoint(torch.exp, x, use_reentrant=False),
        lambda x: torch.linalg.matrix_exp(x).exp(),
    ):
        compile_with_trace(function)(torch.ones(2, 2, requires_grad=True))
    torch.compiler.reset()
    assert recorders() <= before


def test_dropped_functions_leave_no_more_behind_than_dynamo_does(is_long, monkeypatch, request):
    monkeypatch.setattr(logging.Logger, "handle", lambda *_: None)  # pytest keeps every record
    # Collecting after each cycle keeps waiting garbage out of the figures, and this makes it quick.
    gc.freeze()
    request.addfinalizer(gc.unfreeze)
    x = torch.ones(5, requires_grad=True)

    def cycle(backend, number):
        torch.compile(lambda x: (x * (number + 2)).exp(), backend=backend)(x).sum().backward()
        torch.compiler.reset()
        gc.collect()

    def with_trace(number):
        cycle("trace", number)

    def with_dynamo_alone(number):
        cycle("eager", number)

    grown = growth(with_trace, *((64, 1024) if is_long else (1, 3)))
    assert grown.code <= 0
    assert grown.files == 0
    if is_long:
        theirs = growth(with_dynamo_alone, 64, 1024)
        assert grown.heap - theirs.heap < MEBIBYTE
        assert grown.resident - max(theirs.resident, 0) < 8 * MEBIBYTE
