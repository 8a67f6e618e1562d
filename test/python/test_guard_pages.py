"""CPU kernels stay inside their tensors. A fault ends the process, so this runs itself in one."""

import ctypes
import itertools
import os
import resource
import signal
import subprocess
import sys

import guard_pages
import pytest
import torch
import torch.nn.functional as F
from checks import assert_same, compile_with_trace, step

CPUS = ("", "x86-64-v3", "x86-64")


def rows(x, w):
    return F.layer_norm(x, x.shape[1:], w).softmax(1), x.sum(0), x.amax()


def moves(x, w):
    return torch.cat((x.flip(1), x[:, 1:] * w[1:]), 1), F.pad(x, (2, 1)), x.t().contiguous() + 1


def narrow_types(x, w):
    return (x > w) & (x < 1), (x * 9).to(torch.int8) + 1, torch.where(x > 0, x, w)


def indexed(x, w):
    return x.gather(1, x.argmax(1, keepdim=True)), x.cumsum(1), w[(x > 0).long() * (len(w) - 1)]


def products(x, w):
    return (x * w) @ x.t(), x.t() @ x


#: Each with its dtype and its tolerance.
CASES = [
    (rows, torch.float32, 1e-3),
    (moves, torch.bfloat16, 0.2),
    (narrow_types, torch.float16, 0.1),
    (indexed, torch.float64, 1e-9),
]


def operands(height, width, dtype, layout):
    """Their first and last elements are those of their storages."""
    strides = [(width, 1), (1, height), (2 * width + 1, 2)][layout]
    x = torch.empty_strided((height, width), strides, dtype=dtype).normal_()
    return x.requires_grad_(), torch.randn(width, dtype=dtype, requires_grad=True)


def check(function, dtype, tolerance, cpu, layout, shapes):
    torch.compiler.reset()
    compiled = compile_with_trace(function, dynamic=len(shapes) > 1, options={"cpu": cpu})
    for side, shape in itertools.product(guard_pages.SIDES, shapes):
        guard_pages.install(side)
        arguments = operands(*shape, dtype, layout)
        found, expected = step(compiled, *arguments), step(function, *arguments)
        assert_same(found[::2], expected[::2], rtol=tolerance, atol=tolerance)


def check_kernels():
    varied = [(5, 19), (3, 7), (2, 33), (17, 65), (67, 515)]
    for (row, cpu), (column, case) in itertools.product(enumerate(CPUS), enumerate(CASES)):
        check(*case, cpu, (row + column) % 3, varied)
        check(*case, cpu, (row + column + 1) % 3, [varied[(row + 2 * column) % 5]])
    for layout in (0, 1):
        check(products, torch.float32, 1e-2, "", layout, [(37, 41), (67, 259)])


def status_of_reading(compiled, address, length):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    compiled(torch.frombuffer((ctypes.c_int8 * length).from_address(address), dtype=torch.int8))
    os._exit(0)


def check_that_overruns_fault():
    compiled, length = compile_with_trace(lambda x: x + 1), 200_001  # enough for the buffer pool
    for side, outwards in (("end", 1), ("start", -1)):
        guard_pages.install(side)
        made = compiled(torch.zeros(length, dtype=torch.int8))
        assert status_of_reading(compiled, made.data_ptr(), length) == 0
        assert status_of_reading(compiled, made.data_ptr() + outwards, length) == -signal.SIGSEGV


@pytest.mark.tools
def test_kernels_stay_between_guard_pages_and_an_overrun_faults():
    subprocess.run([sys.executable, __file__], check=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    check_that_overruns_fault()
    torch.set_num_threads(2)
    check_kernels()
