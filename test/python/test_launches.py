"""Streams, devices, driver errors and CUDA graphs, on a GPU or on the stand-in driver.

The stand-in's side streams hold back kernels but not ATen's operators, so steps that run on one are
made of kernels alone.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest
import stand_in
import torch
import torch.nn.functional as F
import trace_mlir
from checks import assert_same, check_scenario, compile_with_trace
from text_programs import compile_text, scaled_square

pytestmark = pytest.mark.kernels
emulated = pytest.mark.skipif(not stand_in.is_available(), reason="needs the stand-in driver")
in_both_modes = pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@pytest.fixture
def cuda(device):
    if device == "cpu" and not stand_in.is_available():
        pytest.skip("needs a GPU or the stand-in driver")
    return stand_in if device == "cpu" else torch.cuda


def centred(x, w):
    """Several kernels in each direction."""
    return F.layer_norm(x - x.mean(0), x.shape[1:], w).tanh()


def problem(device, rows=96):
    x, w, cotangent = (torch.randn(s, device=device) for s in ((rows, 128), 128, (rows, 128)))
    return x.requires_grad_(), w.requires_grad_(), cotangent


def train(function, x, w, cotangent):
    y = function(x, w)
    return y, *torch.autograd.grad(y, (x, w), cotangent)


@in_both_modes
def test_a_step_runs_on_the_current_stream(mode, cuda, device):
    compiled, inputs = compile_with_trace(centred, mode=mode), problem(device)
    side = cuda.Stream()
    cuda.synchronize()
    with cuda.stream(side):
        results = [train(compiled, *inputs) for _ in range(2)]
    side.synchronize()
    assert_same(results, [train(centred, *inputs)] * 2, **CLOSE)


@emulated
@in_both_modes
def test_a_step_never_waits_for_its_stream(mode):
    compiled, inputs, side = (
        compile_with_trace(centred, mode=mode),
        problem("cpu"),
        stand_in.Stream(),
    )
    train(compiled, *inputs)  # loading may wait
    with stand_in.stream(side), stand_in.Recording() as launching:
        train(compiled, *inputs)
    with stand_in.Recording() as waiting:
        side.synchronize()
    assert not launching.kernels
    assert len(waiting.kernels) >= 4


@in_both_modes
def test_threads_without_a_context_launch_at_once(mode, cuda, device):
    compiled, problems = compile_with_trace(centred, mode=mode), [problem(device) for _ in range(6)]
    outputs = [compiled(x, w) for x, w, _ in problems]
    with ThreadPoolExecutor(3) as pool:
        gradients = pool.map(lambda y, p: torch.autograd.grad(y, p[:2], p[2]), outputs, problems)
    assert_same(list(gradients), [train(centred, *p)[1:] for p in problems], **CLOSE)


@in_both_modes
def test_a_second_device(mode, cuda, device):
    if device != "cpu" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    compiled = compile_with_trace(centred, mode=mode)
    for ordinal in (0, 1, 0):
        with cuda.device(ordinal):
            inputs, side = problem(device), cuda.Stream()
            cuda.synchronize()
            with cuda.stream(side):
                results = train(compiled, *inputs)
            side.synchronize()
        assert_same(results, train(centred, *inputs), **CLOSE)


@emulated
def test_the_callers_context_is_current_again_afterwards():
    function, x = scaled_square(2), torch.ones(5)
    function(x)
    before = stand_in.context()
    with stand_in.device(1):
        function(x)
    assert stand_in.context() == before


@emulated
def test_dropped_kernels_are_unloaded_but_not_from_under_a_stream_or_a_graph():
    x, side, graph = torch.ones(5), stand_in.Stream(), stand_in.CUDAGraph()
    with stand_in.graph(graph):
        (captured,) = scaled_square(1000)(x)
    with stand_in.stream(side), stand_in.Recording() as churn:
        outputs = [scaled_square(scale)(x)[0] for scale in range(1001, 1019)]
    assert churn.calls.count("cuModuleUnload") >= 16
    side.synchronize()
    graph.replay()
    assert [y[0].item() for y in (captured, *outputs)] == list(range(1000, 1019))


@emulated
def test_a_kernel_with_more_parameters_than_a_launch_passes_is_refused():
    types = [f"tensor<?xf32, #trace.sizes<[s{index}]>>" for index in range(511)]
    arguments = ", ".join(f"%x{index}: {kind}" for index, kind in enumerate(types))
    body = f"%y = trace.neg %x510 : {types[-1]}\ntrace.return %y : {types[-1]}"
    with pytest.raises(trace_mlir.CompileError, match=r"can take 512 .* needs 513"):
        compile_text(f"trace.func @f({arguments}) -> {types[-1]} {{\n{body}\n}}")


@emulated
def test_a_device_that_is_too_old_runs_eagerly(lenient):
    inputs = problem("cpu")
    with stand_in.device(2), pytest.warns(trace_mlir.FallbackWarning, match="capability 7.5"):
        assert_same(train(compile_with_trace(centred), *inputs), train(centred, *inputs))


@emulated
@in_both_modes
@pytest.mark.parametrize(
    ("code", "error", "text"),
    [(2, torch.OutOfMemoryError, "out of memory"), (719, torch.AcceleratorError, "launch failure")],
)
def test_driver_errors_become_pytorchs(code, error, text, mode):
    compiled, (x, w, cotangent) = compile_with_trace(centred, mode=mode), problem("cpu")
    y = compiled(x, w)
    for action in (lambda: compiled(x, w), lambda: y.backward(cotangent)):
        stand_in.fail_next_launch(code)
        with pytest.raises(error, match=f"CUDA error: .*{text}"):
            action()
    assert_same(train(compiled, x, w, cotangent), train(centred, x, w, cotangent), **CLOSE)


@in_both_modes
@pytest.mark.parametrize("warm", [True, False], ids=["warm", "backward_compiled_in_capture"])
def test_the_user_captures_a_step(warm, mode, cuda, device):
    # A size that no other test has, so that a module is really loaded during the capture.
    rows = 70 + warm + 2 * (mode == "default")
    compiled, static = compile_with_trace(centred, mode=mode), problem(device, rows)
    if warm:
        train(compiled, *static)
    else:
        compiled(*static[:2])
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        results = train(compiled, *static)
    # The graph outlives the compiled function.
    del compiled
    torch.compiler.reset()
    for _ in range(2):
        inputs = problem(device, rows)
        for buffer, values in zip(static, inputs, strict=True):
            buffer.detach().copy_(values.detach())
        graph.replay()
        assert_same(results, train(centred, *inputs), **CLOSE)


@emulated
def test_reduce_overhead_launches_one_graph_in_each_direction():
    compiled, held = compile_with_trace(centred, mode="reduce-overhead"), []
    for _ in range(6):
        inputs = problem("cpu")
        with stand_in.Recording() as step:
            held.append((train(compiled, *inputs), inputs))
        assert step.calls.count("cuGraphLaunch") == 2
        assert "cuLaunchKernel" not in step.calls
    assert "cuGraphExecKernelNodeSetParams_v2" in step.calls
    assert "cuGraphInstantiateWithFlags" not in step.calls
    for results, inputs in held:
        assert_same(results, train(centred, *inputs), **CLOSE)


def check_with_graphs(scenario):
    check_scenario(lambda compile: scenario(lambda f: compile(f, mode="reduce-overhead")), **CLOSE)


def test_reduce_overhead_keeps_outputs_and_saved_values_of_every_call(device):
    def scenario(compile):
        def looked_up(x, w, counts):
            return centred(x * counts, w)

        compiled, (_, w, _) = compile(looked_up), problem(device)
        problems = [problem(device, rows) for rows in (96, 96, 80, 300, 96, 96, 96, 96)]
        counts = [torch.randint(1, 5, x.shape, device=device) for x, _, _ in problems]
        outputs = [compiled(p[0], w, c) for p, c in zip(problems, counts, strict=True)]
        return outputs, [
            torch.autograd.grad(y, (x, w), cotangent)
            for y, (x, _, cotangent) in zip(outputs, problems, strict=True)
        ]

    check_with_graphs(scenario)


def test_reduce_overhead_orders_kernels_among_library_calls_and_updates(device):
    def scenario(compile):
        def block(x, w, projection, running):
            hidden = centred(centred(x, w) @ projection, w)
            running.mul_(0.9).add_(hidden.detach().mean(0))
            return hidden + running

        compiled, running = compile(block), torch.zeros(128, device=device)
        projection, results = torch.randn(128, 128, device=device) / 11, []
        for _ in range(3):
            results += train(lambda x, w: compiled(x, w, projection, running), *problem(device))
        return results, running

    check_with_graphs(scenario)


def test_reduce_overhead_draws_anew_and_differentiates_what_it_drew(device):
    compiled = compile_with_trace(
        lambda x: F.dropout(x / x.mean(0), 0.5) * x.detach().mean(0), mode="reduce-overhead"
    )
    x = torch.ones(96, 128, device=device, requires_grad=True)
    outputs = [compiled(x) for _ in range(3)]
    assert not torch.equal(outputs[0], outputs[1])
    assert not torch.equal(outputs[1], outputs[2])
    for y in outputs:
        assert_same(torch.autograd.grad(y.sum(), x), y - y.mean(0), **CLOSE)


def test_reduce_overhead_still_sees_the_users_overwrites(device):
    x, w, cotangent = problem(device)
    y = compile_with_trace(centred, mode="reduce-overhead")(x, w)
    w.detach().mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward(cotangent)
