"""What a user of `torch.compile(backend="trace")` sees."""

import inspect
import subprocess
import sys

import pytest
import torch
import torch.autograd.forward_ad as forward_ad
import trace_mlir
from checks import assert_same, check_scenario, check_step, compile_with_trace, count_ops
from torch.utils.checkpoint import checkpoint


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2.0

    @staticmethod
    def backward(ctx, grad):
        return grad


@pytest.mark.kernels
def test_the_written_backward_is_used(device):
    x = torch.randn(2, 2, dtype=torch.bfloat16, device=device, requires_grad=True)
    cotangent = torch.randn_like(x)
    y = compile_with_trace(lambda x: Double.apply(x), fullgraph=True)(x)
    assert torch.equal(y, 2 * x)
    assert torch.equal(torch.autograd.grad(y, x, cotangent)[0], cotangent)
    assert count_ops("autograd_function_apply", "import") == count_ops("kernel") == 1
    assert count_ops("library_call") == 0


def test_needs_no_import_and_no_other_compiler():
    script = (
        "import sys, torch\n"
        "x = torch.ones(3, requires_grad=True)\n"
        "torch.compile(lambda x: (x * x).sum(), backend='trace')(x).backward()\n"
        "print(x.grad.tolist(), 'torch._inductor.compile_fx' in sys.modules)"
    )
    output = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, text=True
    )
    assert output.stdout.strip() == "[2.0, 2.0, 2.0] False"


def test_last_traces_has_each_stage_in_both_directions(device):
    compile_with_trace(lambda x: x.sin())(torch.randn(4, device=device, requires_grad=True))
    stages = trace_mlir.last_traces()
    assert list(stages)[:7] == [
        "import",
        "functionalize",
        "decompose",
        "differentiate",
        "partition",
        "fuse",
        "linalg",
    ]
    assert "aten::sin" in stages["import"]
    assert "math.sin" in stages["linalg"]
    assert "math.cos" in stages["linalg"]


def test_a_graph_that_cannot_be_compiled_says_why_and_where(monkeypatch):
    def spectrum(x):
        return torch.fft.fft(x).abs()

    x, line = torch.randn(4), inspect.getsourcelines(spectrum)[1] + 1
    with pytest.raises(Exception, match=rf"complex64.*test_backend.py:{line}"):
        compile_with_trace(spectrum)(x)
    monkeypatch.delenv("TRACE_STRICT")
    torch._dynamo.reset()
    with pytest.warns(trace_mlir.FallbackWarning, match="complex64"):
        assert_same(compile_with_trace(spectrum)(x), spectrum(x))


@pytest.mark.usefixtures("lenient")
@pytest.mark.filterwarnings("ignore::trace_mlir.FallbackWarning")
def test_forward_mode_tangents_are_not_lost():
    def scenario(compile):
        run, x = compile(lambda x: x.sin() * x), torch.randn(5)
        run(x)
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(run(forward_ad.make_dual(x, torch.ones(5))))

    check_scenario(scenario)


@pytest.mark.usefixtures("lenient")
@pytest.mark.filterwarnings("ignore::trace_mlir.FallbackWarning")
@pytest.mark.parametrize(
    "transform", [torch.func.vmap, lambda f: torch.func.grad(lambda x: f(x).sum())]
)
def test_transforms_inside_the_graph_give_eagers_result(transform):
    check_scenario(lambda compile: compile(transform(lambda x: x.sin() * x))(torch.randn(3, 4)))


@pytest.mark.usefixtures("lenient")
@pytest.mark.filterwarnings("ignore::trace_mlir.FallbackWarning")
def test_subclasses_keep_their_behaviour():
    from torch.testing._internal.two_tensor import TwoTensor

    a, b = torch.randn(3), torch.randn(3)
    result = compile_with_trace(lambda x: x.sin() + 1)(TwoTensor(a, b))
    assert_same((result.a, result.b), (a.sin() + 1, b.sin() + 1))


def test_batched_gradients():
    def scenario(compile):
        x, w = torch.randn(3, requires_grad=True), torch.randn(3, 3, requires_grad=True)
        run = compile(lambda x, w: (hidden := (x @ w).tanh(), hidden.softmax(0) * x))
        jacobian = torch.autograd.functional.jacobian(run, (x, w), vectorize=True)
        hessian = torch.autograd.functional.hessian(
            lambda x: run(x, w)[1].sum(), x, create_graph=True, vectorize=True
        )
        hidden, y = checkpoint(run, x, w, use_reentrant=False)
        last = torch.autograd.grad(y, (hidden, x), torch.eye(3), is_grads_batched=True)
        outputs = run(x, w)
        inner = torch.vmap(lambda a, b: torch.autograd.grad(outputs, w, (a, b)), (None, 1))
        nested = torch.vmap(inner, (0, None))(torch.randn(2, 3), torch.randn(3, 4))
        return jacobian, hessian, torch.autograd.grad(hessian.sum(), w), last, nested

    check_scenario(scenario)


def test_saved_tensor_hooks_do_not_hide_an_overwritten_input():
    def scenario(compile):
        x = torch.randn(4, requires_grad=True)
        hidden = x * 1
        with torch.autograd.graph.save_on_cpu():
            y = compile(lambda x: (x + 1).sin())(hidden)
        hidden.mul_(2)
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return slope, torch.autograd.grad(slope.sum(), x)

    check_scenario(scenario)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"pases": "cse"}}, "no option 'pases'.*passes"),
        ({"options": {"passes": "no-such-pass"}}, "no-such-pass"),
        ({"options": {"cpu": "abacus"}}, "'abacus' is not a CPU"),
    ],
)
def test_bad_settings_are_errors(settings, message):
    with pytest.raises(Exception, match=message):
        compile_with_trace(lambda x: x + 1, **settings)(torch.ones(2))


def test_a_path_with_odd_characters_stays_text(tmp_path):
    scope = {}
    exec(compile("def f(x):\n    return x.exp()\n", str(tmp_path / 'é "a\\b".py'), "exec"), scope)
    check_step(scope["f"], torch.randn(3, requires_grad=True))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_runs_without_grad(mode, device):
    layer = torch.nn.Linear(4, 3, device=device)
    with mode():
        check_step(lambda x: Double.apply(layer(x)).softmax(-1), torch.randn(2, 4, device=device))


@pytest.mark.kernels
def test_one_compilation_serves_every_size(device):
    w = torch.randn(12, device=device, requires_grad=True)

    def step(x):
        return (torch.nn.functional.layer_norm(x, (12,), w)[1:] / x.shape[0]).flatten().softmax(0)

    compiled = compile_with_trace(step, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows in (5, 3, 64, 1001):
            x = torch.randn(rows, 12, device=device, requires_grad=True)
            results = [
                (y := f(x), torch.autograd.grad(y.square().sum(), (x, w))) for f in (compiled, step)
            ]
            assert_same(*results)
    assert "?x12xf32" in trace_mlir.last_traces()["fuse"]


def test_a_float_that_changes_reaches_the_kernels(device):
    def scenario(compile):
        run, x = (
            compile(lambda x, gain: (x * (1 - gain)).clamp(max=gain)),
            torch.randn(9, device=device),
        )
        return [run(x, gain) for gain in (0.1, 0.25, 0.5, 0.75)]

    check_scenario(scenario)


def test_freed_buffers_are_reused_and_live_ones_are_not():
    run, x = compile_with_trace(lambda x: x + 1), torch.zeros(1 << 18)
    kept = run(x)
    address = run(kept).data_ptr()
    assert run(kept).data_ptr() == address != kept.data_ptr()
    trace_mlir.empty_cache()
    assert torch.equal(kept, x + 1)
