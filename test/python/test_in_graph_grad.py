"""`torch.autograd.grad` and `checkpoint` inside a compiled function."""

import pytest
import torch
import torch.nn.functional as F
import trace_mlir
from checks import check_step
from observe import gradients, leaf, observe
from torch.autograd import Function, grad
from torch.utils.checkpoint import checkpoint


def training_step(loss, *shapes):
    def scenario(compile):
        inputs = [leaf(*shape) for shape in shapes]
        output = compile(loss)(*inputs)
        return output, gradients(output, *inputs, allow_unused=True)

    return scenario


def test_pde_residual_is_one_graph():
    def residual(points, first, second):
        u = ((points @ first).tanh() @ second).squeeze(1)
        (du,) = grad(u.sum(), points, create_graph=True)
        (d2u,) = grad(du[:, 0], points, torch.ones_like(u), create_graph=True)
        return (du[:, 1] + u * du[:, 0] - 0.1 * d2u[:, 0]).square().mean()

    assert observe(training_step(residual, (6, 2), (2, 8), (8, 1)), fullgraph=True).is_fused


def test_without_create_graph_the_gradient_is_a_constant():
    def loss(x, w):
        hidden = x * w
        (slope,) = grad(hidden.sin().sum(), hidden, retain_graph=True)
        return slope * hidden

    assert observe(training_step(loss, (4,), (4,)), fullgraph=True).is_fused


def test_unused_input_gives_none():
    def loss(x, w):
        dx, dw = grad(x.sin().sum(), (x, w), create_graph=True, allow_unused=True)
        return dx * w if dw is None else dx

    assert observe(training_step(loss, (4,), (4,)), fullgraph=True).is_fused


def test_by_a_leaf_that_is_made_inside():
    def slope(x):
        x = x.detach().requires_grad_()
        return grad(x.sin().square().sum(), x)[0]

    observe(lambda compile: compile(slope)(torch.randn(4)))


@pytest.mark.parametrize("in_python", [False, True])
def test_through_a_function(in_python):
    state = {"gain": 3}

    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, dy):
            return dy * ctx.saved_tensors[0] * 3

    class Stateful(Square):
        @staticmethod
        def backward(ctx, dy):
            return dy * ctx.saved_tensors[0] * state["gain"]

    def loss(x):
        y = (Stateful if in_python else Square).apply(x.sin())
        return grad(y.exp().sum(), x, create_graph=True)[0] * x

    assert observe(training_step(loss, (4,))).is_fused != in_python


@pytest.mark.filterwarnings("ignore::trace_mlir.FallbackWarning")
def test_hook_of_an_input_runs(lenient):
    def scenario(compile):
        run, x = compile(lambda x: grad(x.sin().sum(), x)[0]), leaf(4)
        before = run(x)
        x.register_hook(lambda dx: dx * 10)
        return before, run(x)

    observe(scenario)


def test_checkpoint_saves_only_its_inputs():
    def block(x, w):
        return ((x @ w / 4).tanh() @ w.T / 32).tanh() @ w

    def saved_sizes(function):
        sizes, inputs = [], (leaf(64, 4), leaf(4, 32))
        run = torch.compile(function, backend="trace", fullgraph=True)
        run(*inputs)
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            run(*inputs)
        return sorted(sizes)

    def model(x, w):
        return checkpoint(block, x, w, use_reentrant=False)

    assert observe(training_step(model, (64, 4), (4, 32)), fullgraph=True).is_fused
    assert set(saved_sizes(model)) == {4 * 32, 64 * 4}
    assert 64 * 32 in saved_sizes(block)


def test_checkpoint_replays_dropout_and_functions():
    class Double(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * 2

        @staticmethod
        def backward(ctx, dy):
            return dy * ctx.saved_tensors[0]

    def model(x):
        return checkpoint(lambda h: F.dropout(Double.apply(h.sin())).exp(), x, use_reentrant=False)

    x = torch.randn(256, requires_grad=True)
    y = torch.compile(model, backend="trace", fullgraph=True)(x)
    y.sum().backward()
    kept = y != 1
    assert 64 < kept.sum() < 192
    torch.testing.assert_close(y, (4 * x.sin() * kept).exp())
    torch.testing.assert_close(x.grad, y * kept * 2 * x.sin() * x.cos())


def normalise(norm, x):
    return norm(x.sin()).relu()


def read_the_count(norm, x):
    return norm(x).sin() * norm.num_batches_tracked.clone()


def count_at_the_end(norm, x):
    y = norm(x).sin()
    norm.num_batches_tracked.add_(10)
    return y


@pytest.mark.filterwarnings("ignore::trace_mlir.FallbackWarning")
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("block", [normalise, read_the_count, count_at_the_end])
def test_checkpoint_repeats_the_updates_that_eager_repeats(block, reentrant, monkeypatch):
    def scenario(compile):
        norm, x = torch.nn.BatchNorm1d(3), leaf(8, 3)
        run = compile(lambda x: checkpoint(block, norm, x.exp(), use_reentrant=reentrant).cos())
        (run(x) + run(x * 2)).sum().backward()
        return x.grad, norm.weight.grad, list(norm.buffers())

    if block is count_at_the_end:
        monkeypatch.delenv("TRACE_STRICT")
    assert bool(observe(scenario, fullgraph=True).missed) == (block is count_at_the_end)


@pytest.mark.usefixtures("lenient")
def test_runs_the_hook_of_a_tensor_that_is_returned():
    def function(x):
        hidden = x.sin()
        hidden.register_hook(lambda grad: grad * 3)
        return hidden, *torch.autograd.grad(hidden.exp().sum(), x, create_graph=True)

    with pytest.warns(trace_mlir.FallbackWarning, match="hooked tensor that it returns"):
        check_step(function, torch.randn(4, requires_grad=True))
