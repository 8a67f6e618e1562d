"""The optional passes, in every order and on both sides of differentiation."""

import inspect
import itertools

import pytest
import torch
import trace_mlir
from checks import assert_same, compile_with_trace, step
from trace_mlir import _native

PASSES = ["trace-autocast", "trace-rematerialize", "trace-check-finite", "cse"]


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(w)
        return x @ w

    @staticmethod
    def backward(ctx, grad):
        return grad.clamp(-0.3, 0.3) @ ctx.saved_tensors[0].t(), None


def network(x, w):
    hidden = x @ w
    return Clip.apply(hidden, w) + Clip.apply(hidden, w)


def arguments():
    return [(torch.randn(6, 6) / 3).requires_grad_() for _ in range(2)]


def test_every_order_gives_eagers_gradients():
    inputs = arguments()
    expected = step(network, *inputs)
    compile_with_trace(network)(*inputs)
    source = trace_mlir.last_traces()["import"]  # importing it once saves most of the time
    for order, split in itertools.product(itertools.permutations(PASSES), (0, 2, 4)):
        passes = ",".join([*order[:split], "trace-differentiate", *order[split:]])
        options = _native.CompileOptions(passes=passes, verify=True)
        compiled = _native.CompiledGraph(source, options, [], {}, pytest.fail)
        assert_same(step(compiled, *inputs), expected, rtol=3e-2, atol=3e-2)


@pytest.mark.parametrize("passes", ["trace-autocast", "trace-differentiate,trace-autocast"])
def test_autocast_reaches_both_directions_but_not_an_island(passes):
    def function(x, w, narrow):
        return x @ w, narrow.float() @ w[:, :5]

    compile_with_trace(function, options={"passes": passes})(
        *arguments(), torch.randn(7, 6).bfloat16()
    )
    matmuls = [
        line
        for line in trace_mlir.last_traces()["partition"].splitlines()
        if "trace.matmul" in line
    ]
    assert sorted("bf16" in line for line in matmuls) == [False] * 2 + [True] * 3


@pytest.mark.parametrize(
    "passes", ["trace-rematerialize", "trace-differentiate,trace-rematerialize"]
)
def test_rematerialize_saves_less_and_changes_no_bit(passes):
    def deep(x, w):
        for _ in range(16):
            x = (x @ w).tanh()
        return x

    def run(passes):
        torch._dynamo.reset()
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            return step(compile_with_trace(deep, options={"passes": passes}), *inputs), len(saved)

    inputs = arguments()
    (plain, many), (recomputed, few) = run(""), run(passes)
    assert few <= many / 2
    assert_same(recomputed, plain, rtol=0, atol=0)


@pytest.mark.parametrize("passes", ["trace-check-finite", "trace-differentiate,trace-check-finite"])
def test_check_finite_names_the_first_op_and_its_line(passes):
    def function(x):
        masked = x.masked_fill(x > 5, -torch.inf).exp()
        root = x.sqrt()
        return (masked + root * 2).sum()

    line = inspect.getsourcelines(function)[1] + 2
    run = compile_with_trace(function, options={"passes": passes})
    run(torch.tensor([1.0, 9.0], requires_grad=True)).backward()
    with pytest.raises(RuntimeError, match=rf"'sqrt' made a NaN.* forward.*test_passes.py:{line}"):
        run(torch.tensor([1.0, -1.0], requires_grad=True))
    with pytest.raises(RuntimeError, match=rf"backward.*test_passes.py:{line}"):
        run(torch.tensor([1.0, 0.0], requires_grad=True)).backward()


def test_check_finite_ignores_a_branch_that_is_not_chosen():
    def function(x, limit):
        return torch.nn.functional.elu(x * 100) + torch.where(x > limit, x.detach().log(), 0)

    run = compile_with_trace(function, options={"passes": "trace-check-finite"})
    x = torch.tensor([2.0, -1.0], requires_grad=True)
    run(x, torch.tensor(0)).sum().backward()
    with pytest.raises(RuntimeError, match="'log' made a NaN"):
        run(x, torch.tensor(-2))


def test_check_finite_accepts_a_softmax_of_nothing():
    run = compile_with_trace(lambda x: x.log_softmax(1), options={"passes": "trace-check-finite"})
    assert run(torch.ones(2, 0, requires_grad=True)).shape == (2, 0)
