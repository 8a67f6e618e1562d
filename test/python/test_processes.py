"""Threads, fork, Ctrl-C, running out of memory, and exit."""

import contextlib
import gc
import os
import resource
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import trace_mlir
from checks import assert_same, compile_with_trace, step
from text_programs import compile_text, scaled_square
from torch.utils.data import DataLoader
from trace_mlir import _native

THREADS, MEBIBYTE = 8, 1 << 20


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad.clamp(-0.5, 0.5)


def numbered(number):
    """A function with code of its own, which Dynamo and Trace both compile anew."""

    def function(x):
        return Clip.apply(x.sin() * number).softmax(-1)

    function.__code__ = function.__code__.replace()
    return function


def at_once(work):
    start = threading.Barrier(THREADS)
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(lambda number: (start.wait(), work(number))[1], range(THREADS)))


def check(compiled, function, *sizes):
    x = torch.randn(sizes, requires_grad=True)
    assert_same(step(compiled, x), step(function, x))


def test_threads_compile_and_call_shared_functions_and_their_own():
    shared = numbered(0.5)
    compiled = compile_with_trace(shared, dynamic=True)

    def work(number):
        own = numbered(number)
        compiled_own = compile_with_trace(own)
        for _ in range(5):
            check(compiled, shared, 2 + number, 33)
            check(compiled_own, own, 3, 5)

    at_once(work)


def test_threads_compile_a_trace_for_each_shape():
    def function(x):  # no polynomial gives the sizes, so this is imported outside Dynamo's lock
        return Clip.apply(F.pad(x, (0, 2 ** x.shape[0])))

    apply = vars(torch.autograd.Function)["apply"]
    compiled = compile_with_trace(function, dynamic=True)
    misses = _native.cache_counts()[1]
    at_once(lambda number: check(compiled, function, 2 + number, 20))
    assert _native.cache_counts()[1] - misses == 2 * THREADS
    assert vars(torch.autograd.Function)["apply"] is apply


def test_threads_export_load_and_explain(tmp_path):
    x, shared = torch.randn(3, 5, requires_grad=True), numbered(0.5)
    trace_mlir.export(shared, (x,), tmp_path / "shared")
    model = trace_mlir.load(tmp_path / "shared")

    def work(number):
        own, path = numbered(number + 2), tmp_path / str(number)
        check(model, shared, 3, 5)
        if number % 2:
            assert len(trace_mlir.explain(own, x).traces) == 1
        else:
            trace_mlir.export(own, (x,), path)
            check(trace_mlir.load(path), own, 3, 5)

    at_once(work)


@pytest.mark.kernels
def test_other_threads_run_one_backward_at_once():
    def function(x, w):
        hidden = (x * w).tanh()
        return hidden, hidden * x

    leaves = [torch.randn(300, requires_grad=True) for _ in range(2)]
    found, expected = compile_with_trace(function)(*leaves), function(*leaves)

    def gradients(outputs, number):
        cotangent = torch.full((300,), number + 1.0)
        return torch.autograd.grad(outputs[number % 2], leaves, cotangent, retain_graph=True)

    results = at_once(lambda number: [gradients(found, number) for _ in range(10)])
    assert_same(results, [[gradients(expected, number)] * 10 for number in range(THREADS)])


def long_chain(length):
    """The text of a trace that keeps the compiler busy, in both directions."""
    steps = "".join(
        f"%c{i} = trace.full_like %x0, {i}.5 : !t\n%p{i} = trace.add %x{i}, %c{i} : !t\n"
        f"%x{i + 1} = trace.sin %p{i} : !t\n"
        for i in range(length)
    )
    return (
        "!t = tensor<?xf32>\ntrace.func @f(%x0: !t {trace.requires_grad}) -> !t {\n"
        f"{steps}trace.return %x{length} : !t\n}}"
    )


def is_compiling():
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # it has just ended
            if name.read_text() == "trace-compiler\n":
                return True
    return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def status_of_child(work):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        signal.alarm(120)  # ends a deadlock
        torch.set_num_threads(1)
        os._exit(0 if work() else 1)
    finally:
        os._exit(2)


def test_data_loader_workers_call_and_compile():
    functions = [numbered(2), numbered(3)]
    compiled = list(map(compile_with_trace, functions))
    batches = list(torch.randn(4, 300, 300))  # enough for the buffer pool and for threads
    check(compiled[0], functions[0], 300, 300)
    loader = DataLoader(
        batches,
        batch_size=None,
        collate_fn=lambda x: [function(x) for function in compiled],
        num_workers=2,
        multiprocessing_context="fork",
        timeout=120,
    )
    assert_same(list(loader), [[function(x) for function in functions] for x in batches])


def test_fork_while_other_threads_compile_and_allocate():
    function, x, done = scaled_square(2), torch.ones(50_000), threading.Event()

    def keep_calling():
        while not done.wait(0.0001):
            function(x)

    with ThreadPoolExecutor() as pool:
        calling = pool.submit(keep_calling)
        compiling = pool.submit(compile_text, long_chain(50))
        wait_until(lambda: is_compiling() or compiling.done())
        status = status_of_child(lambda: scaled_square(3)(x)[0][-1] + function(x)[0][-1] == 5)
        done.set()
    calling.result(), compiling.result()
    assert status == 0


def check_that_ctrl_c_abandons(compiling):
    def press():
        wait_until(is_compiling)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    wait_until(lambda: not is_compiling())
    misses = _native.cache_counts()[1]
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        pool.submit(press)
        compiling()
    wait_until(lambda: not is_compiling())
    assert _native.cache_counts()[1] == misses


def test_ctrl_c_does_not_wait_for_the_compiler_in_either_direction():
    length, x = 150, torch.rand(7, requires_grad=True)
    check_that_ctrl_c_abandons(lambda: compile_text(long_chain(length)))
    (y,) = compile_text(long_chain(length))(x)
    check_that_ctrl_c_abandons(lambda: y.sum().backward())
    expected = x
    for index in range(length):
        expected = (expected + (index + 0.5)).sin()
    assert_same(
        [y, torch.autograd.grad(y.sum(), x)], [expected, torch.autograd.grad(expected.sum(), x)]
    )


@pytest.mark.parametrize("file", ["route_functions.py", "recorder.py", "ir.py"])
def test_a_function_works_after_ctrl_c_in_its_import(file):
    def press(frame, event, _):
        if event == "call" and frame.f_code.co_filename.endswith(f"trace_mlir/{file}"):
            raise KeyboardInterrupt

    function = numbered(2)
    compiled = compile_with_trace(function)
    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(press)
        try:
            check(compiled, function, 3, 5)
        finally:
            sys.setprofile(None)
    misses = _native.cache_counts()[1]
    check(compiled, function, 3, 5)
    assert _native.cache_counts()[1] == misses + 2


def address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


@contextlib.contextmanager
def room_for(mebibytes):
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (address_space() + mebibytes * MEBIBYTE, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def test_running_out_of_memory_raises_and_frees_what_the_step_took():
    def function(x, w):
        return x * 2 + w, x.flip(0) * w

    compiled = compile_with_trace(function)
    leaves = [torch.ones(8 * MEBIBYTE, requires_grad=True) for _ in range(2)]  # 32 MiB each
    cotangents = [torch.ones(8 * MEBIBYTE)] * 2
    outputs = compiled(*leaves)

    def backward():
        return torch.autograd.grad(outputs, leaves, cotangents, retain_graph=True)

    backward()
    for action in (lambda: compiled(*leaves), backward):
        trace_mlir.empty_cache()
        before = address_space()
        with room_for(50), pytest.raises(torch.OutOfMemoryError, match="Trace cannot allocate"):
            action()
        assert address_space() - before < 16 * MEBIBYTE
    assert [gradient.unique().tolist() for gradient in backward()] == [[3], [2]]


def test_compiling_without_memory_to_spare_raises():
    script = """if True:
        import pytest, torch
        from test_processes import room_for, scaled_square
        scaled_square(2)
        with room_for(24), pytest.raises(MemoryError):
            scaled_square(3)
        assert scaled_square(3)(torch.ones(4))[0][0] == 3
    """
    # With one arena, no thread has room set aside.
    settings = os.environ | {"TRACE_CACHE_MIB": "0", "MALLOC_ARENA_MAX": "1"}
    subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, env=settings, check=True
    )


def test_idle_buffers_make_room_for_one_of_another_size():
    function, x = scaled_square(2), torch.ones(16 * MEBIBYTE)
    trace_mlir.empty_cache()
    len([function(x[: 8 * MEBIBYTE]) for _ in range(4)])  # leaves 128 MiB idle
    with room_for(8):
        assert function(x)[0][-1] == 2
    trace_mlir.empty_cache()


def test_a_backward_that_fails_between_our_nodes_keeps_no_gradient():
    x, seen = torch.randn(5, requires_grad=True), []
    first, second = compile_with_trace(lambda x: (x.sin(), x.cos()))(x)
    second.register_hook(lambda grad: seen.append(weakref.ref(grad.untyped_storage())))
    first.register_hook(lambda grad: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (first * second).sum().backward()
    gc.collect()
    assert [storage() for storage in seen] == [None]


LEAVING = """
import threading, torch, trace_mlir
from test_processes import compile_text, is_compiling, long_chain, wait_until

@trace_mlir.opaque
def hook(grad):
    return grad * 2

@torch.compile(backend="trace", mode="reduce-overhead")
def function(x):
    hidden = (x - x.mean(0)).softmax(1)
    hidden.register_hook(hook)
    return hidden * 3

x = torch.randn(96, 512, requires_grad=True)
live, unused = function(x), function(x)
live.sum().backward(retain_graph=True)
threading.Thread(target=lambda y: threading.Event().wait(), args=[function(x)], daemon=True).start()
for _ in range(2):
    threading.Thread(target=compile_text, args=[long_chain(400)], daemon=True).start()
wait_until(is_compiling)
"""


@pytest.mark.kernels
def test_exit_is_clean_with_live_graphs_and_daemon_threads():
    done = subprocess.run(
        [sys.executable, "-c", LEAVING], cwd=Path(__file__).parent, capture_output=True, timeout=300
    )
    assert (done.returncode, done.stderr.decode()) == (0, "")
