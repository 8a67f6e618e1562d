"""Traces that are deep, and those that are past a limit."""

import json

import pytest
import torch
import trace_mlir
from checks import check_step
from torch.testing import assert_close
from trace_mlir import _native, backend


class AddsAnEighth(torch.autograd.Function):
    """Its backward gives a gradient even for a cotangent of zeros."""

    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return grad + 0.125


class Blocks(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return None


def test_a_second_derivative_reaches_only_the_weights_behind_it():
    def f(x, weights, others):
        for index, weight in enumerate(weights):
            x = (x * weight).sin()
            others[index % 2] = others[index % 2] + weight
        return x, others[0].exp()

    def derivatives(function):
        torch.manual_seed(0)
        x, a, b, *weights = (torch.rand(3).double().add(1).requires_grad_() for _ in range(23))
        y, z = function(x, weights, [a, b])
        (first,) = torch.autograd.grad(y.sum() + z.sum(), x, create_graph=True)
        return torch.autograd.grad(first.sum(), [x, b, *weights], allow_unused=True)

    assert_close(derivatives(torch.compile(f, backend="trace")), derivatives(f))


@pytest.mark.parametrize("used", [0, 19, 20])
def test_a_function_runs_on_zeros_if_any_of_many_results_reaches_it(used):
    def f(x):
        inner = AddsAnEighth.apply(x)
        for _ in range(2):
            inner = inner.sin()
        return *(Blocks.apply(inner) * scale for scale in range(20)), x.cos()

    def gradient(function):
        x = torch.linspace(0, 1, 3, requires_grad=True)
        return torch.autograd.grad(function(x)[used].sum(), x)

    assert_close(gradient(torch.compile(f, backend="trace")), gradient(f))


def test_a_graph_with_too_many_ops_runs_in_eager(lenient, monkeypatch):
    def import_and_pad(*arguments):  # Dynamo would take an hour over so many
        imported = import_graph(*arguments)
        head, end, tail = imported.source.rpartition("trace.return")
        padding = "".join(f"%padding{index} = trace.none\n" for index in range(250_000))
        imported.source = head + padding + end + tail
        return imported

    import_graph = backend.import_graph
    monkeypatch.setattr(backend, "import_graph", import_and_pad)
    with pytest.warns(trace_mlir.FallbackWarning, match="ops, but the limit is 250000"):
        check_step(lambda x: x.sin(), torch.randn(3, requires_grad=True))


def test_a_tensor_of_too_high_a_rank_runs_in_eager(lenient):
    with pytest.warns(trace_mlir.FallbackWarning, match="32"):
        check_step(lambda x: x * 2, torch.randn([1] * 33, requires_grad=True))


def test_a_file_name_that_is_not_utf8_can_be_described():
    source = r"""trace.func @f(%x: tensor<f32>) -> tensor<f32> {
      %y = trace.neg %x : tensor<f32> loc("\FF.py":7:1)
      trace.return %y : tensor<f32>
    }"""
    (kernel,) = json.loads(_native.describe(source, _native.CompileOptions()))["forward"]
    assert kernel["lines"] == [["\ufffd.py", 7]]
