"""A compiled region as part of the caller's autograd graph."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from checks import assert_same, check_scenario, check_step, compile_with_trace
from torch._dynamo import compiled_autograd
from torch.utils.checkpoint import checkpoint


def leaves(count, *shape):
    return [torch.randn(shape or (4,), requires_grad=True) for _ in range(count)]


def cell(gates, state):
    state = gates.sigmoid() * state + gates.tanh()
    return state.tanh() * gates.cos(), state


def test_an_unused_output_adds_nothing():
    x, y = torch.zeros(3, requires_grad=True), torch.ones(3, requires_grad=True)
    compile_with_trace(lambda x, y: (x * 2, x.sqrt() * y))(x, y)[0].sum().backward()
    assert_same((x.grad, y.grad), (torch.full((3,), 2.0), None))


@pytest.mark.parametrize("watch", ["nothing", "hook", "retain_grad", "grad", "inputs"])
def test_an_output_that_feeds_another(watch):
    def scenario(compile):
        gates, state = leaves(2)
        hidden, new = compile(cell)(gates, state)
        loss = hidden.square().sum() + new.sum()
        if watch == "hook":
            new.register_hook(lambda grad: grad.clamp(max=0.9))
        elif watch == "retain_grad":
            new.retain_grad()
        elif watch == "grad":
            return torch.autograd.grad(loss, (new, state, hidden))
        loss.backward(inputs=[new, gates] if watch == "inputs" else None)
        return gates.grad, state.grad, new.grad if new.retains_grad else None

    check_scenario(scenario)


def test_each_input_can_be_asked_for_in_turn():
    def scenario(compile):
        a, b = leaves(2)
        loss = compile(lambda a, b: a.sin().sum() + b.exp().sum())(a, b)
        return torch.autograd.grad(loss, a), torch.autograd.grad(loss, b)

    check_scenario(scenario)


def test_an_output_does_not_run_the_history_of_anothers_input():
    def scenario(compile):
        a, b = leaves(2)
        first, second = compile(lambda a, b: (a.sin(), b.cos() + a.detach()))(a.exp(), b.exp())
        first.sum().backward()
        second.sum().backward()
        return a.grad, b.grad

    check_scenario(scenario)


def test_a_second_backward_needs_retain_graph():
    (x,) = leaves(1)
    y = compile_with_trace(lambda x: x.sin().sum())(x)
    y.backward(retain_graph=True)
    y.backward()
    assert_same(x.grad, 2 * x.cos())
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()


@pytest.mark.parametrize("overwritten", ["input", "mask", "output"])
def test_overwriting_what_eager_saves_raises(overwritten):
    x, mask = leaves(1)[0].clone(), torch.rand(4) > 0.5
    y = compile_with_trace(lambda x, mask: (x * x).masked_fill(mask, 0).exp())(x, mask)
    with torch.no_grad():
        {"input": x, "mask": mask, "output": y}[overwritten].zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_overwriting_what_eager_does_not_save_is_harmless():
    def scenario(compile):
        noise, (w,) = torch.randn(4), leaves(1)
        hidden, y = compile(lambda noise, w: (hidden := (noise + w) * 1, (hidden + 1).sin()))(
            noise, w
        )
        noise.zero_(), hidden.detach().zero_()
        return torch.autograd.grad(y.sum(), w)

    check_scenario(scenario)


def test_saved_values_are_freed_by_the_backward_or_with_the_outputs():
    def run():
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: saved.append(weakref.ref(t := t.clone())) or t, lambda t: t
        ):
            return compile_with_trace(lambda x, w: (x @ w).tanh())(*leaves(2, 4, 4)), saved

    gc.disable()
    try:
        y, saved = run()
        assert saved and all(ref() is not None for ref in saved)
        y.sum().backward()
        assert all(ref() is None for ref in saved)
        y, saved = run()
        del y
        assert all(ref() is None for ref in saved)
    finally:
        gc.enable()


def test_unpack_hooks_may_change_the_layout():
    def scenario(compile):
        x, w = leaves(2, 3, 3)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t: t.t().contiguous(), lambda t: t.t()
        ):
            y = compile(lambda x, w: (x @ w).sin() * x)(x, w)
        return torch.autograd.grad(y.sum(), (x, w))

    check_scenario(scenario)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_around_the_region_replays_dropout(reentrant):
    compiled = compile_with_trace(lambda x: cell(F.dropout(x), x))

    def step(function):
        torch.manual_seed(0)
        (x,) = leaves(1, 64)
        hidden, state = function(x)
        (hidden + state).sum().backward()
        return hidden, x.grad

    assert_same(step(lambda x: checkpoint(compiled, x, use_reentrant=reentrant)), step(compiled))


@pytest.mark.kernels
def test_third_derivatives_through_kernels_and_library_calls(device):
    def scenario(compile):
        x, w = (
            torch.randn(s, dtype=torch.float64, device=device, requires_grad=True)
            for s in ((1, 2, 5, 5), (2, 2, 3, 3))
        )
        value = compile(lambda x, w: F.group_norm(F.conv2d(x, w), 1).tanh().sum())(x, w)
        for _ in range(3):
            gradients = torch.autograd.grad(value, (x, w), create_graph=True)
            value = sum(g.sin().sum() for g in gradients)
        return gradients

    check_scenario(scenario, rtol=1e-7, atol=1e-7)


def test_a_gradient_penalty_through_relu_gives_zeros_not_none():
    def scenario(compile):
        x, w = leaves(2, 3, 3)
        (slope,) = torch.autograd.grad(
            compile(lambda x, w: (x @ w).relu().sum())(x, w), x, create_graph=True
        )
        return torch.autograd.grad(slope.square().sum(), (x, w))

    check_scenario(scenario)


def test_an_unused_result_of_an_operator_adds_no_nan():
    def scenario(compile):
        x = torch.eye(3, requires_grad=True)  # its singular vectors have no derivative
        return torch.autograd.grad(compile(lambda x: torch.linalg.svd(x))(x)[1].sum(), x)

    check_scenario(scenario)


def test_a_function_behind_a_dropped_gradient_runs_on_zeros():
    class Offset(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad + 1)

    class Drop(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x, y: x * y)
        backward = staticmethod(lambda ctx, grad: (grad, None))

    def scenario(compile):
        x, y, z = leaves(3)
        compile(lambda x, y, z: Drop.apply(x, Offset.apply(y).sin() + F.softplus(z)))(
            x, y, z
        ).sum().backward()
        return x.grad, y.grad, z.grad

    check_scenario(scenario)


def test_compiled_autograd_runs_each_steps_own_frame():
    def scenario(compile):
        compiled_autograd.reset()
        run, seen = compile(cell), []
        with compiled_autograd._enable(compile):
            for _ in range(3):
                gates, state = leaves(2)
                hidden, new = run(gates.sin(), state)
                (hidden * new).sum().backward()
                seen.append((gates.grad, state.grad))
        return seen

    check_scenario(scenario)


def test_threads_share_one_compiled_function():
    run, inputs = compile_with_trace(cell), [leaves(2, 64) for _ in range(16)]
    run(*inputs[0])

    def gradients(function, pair):
        return torch.autograd.grad(function(*pair)[0].sum(), pair)

    with ThreadPoolExecutor(4) as pool:
        assert_same(
            list(pool.map(lambda pair: gradients(run, pair), inputs)),
            [gradients(cell, pair) for pair in inputs],
        )


def test_a_long_history_is_freed_without_overflowing_the_stack():
    run, (x,) = compile_with_trace(lambda x: x + 1), leaves(1)
    y = x
    for _ in range(50_000):
        y = run(y)
    y.sum().backward()
    del y
    assert_same(x.grad, torch.ones(4))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
def test_a_second_derivative_runs_an_outputs_hook_where_eager_does(dtype):
    def function(x, y):
        reading_inputs = x / y, y**0.5, y**-0.5, y**-1
        return *reading_inputs, y.reciprocal(), x.sqrt(), x.tanh(), x.softmax(0), x.log_softmax(0)

    def scenario(compile):
        x, y = (torch.rand(6, dtype=dtype).add(0.5).requires_grad_() for _ in range(2))
        outputs, calls = compile(function)(x, y), set()
        first = torch.autograd.grad(sum(outputs).sum(), (x, y), create_graph=True)
        for index, output in enumerate(outputs):
            output.register_hook(lambda grad, i=index: None if grad is None else calls.add(i))
        sum(first).square().sum().backward()
        return str(sorted(calls))

    check_scenario(scenario)


def test_a_returned_view_keeps_the_hook_of_a_view_in_between():
    def function(x):
        between = x.t()
        between.register_hook(lambda grad: grad * grad)
        return between[1:]

    check_step(function, torch.randn(3, 4, requires_grad=True))


def test_a_hook_on_a_view_of_the_whole_tensor_stays_on_that_view():
    def function(x):
        same = x.transpose(1, 1)
        same.register_hook(lambda grad: grad * 3)
        return same.sin() + x.exp()

    check_step(function, torch.randn(3, 4, requires_grad=True))


def test_a_view_that_is_returned_after_its_own_view_sees_its_whole_gradient():
    def scenario(compile):
        def function(x):
            between = x.t()
            return between[1:], between, between.sin()

        outputs = compile(function)(torch.randn(3, 4, requires_grad=True))
        return torch.autograd.grad(outputs[0].sum() + outputs[2].sum(), outputs[1])

    check_scenario(scenario)


@pytest.mark.parametrize("then", ["update", "differentiate"])
def test_a_hook_on_an_input_is_added_before_the_rest_of_the_graph(then):
    def function(x):
        x.register_hook(lambda grad: grad * grad + 1)
        if then == "update":
            return x.mul_(3).sin()
        return torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0]

    def scenario(compile):
        x = torch.randn(4, requires_grad=True)
        y = compile(function)(x * 1)
        return y, torch.autograd.grad(y.sum(), x)

    check_scenario(scenario)


def test_an_operand_that_a_function_ignores_gives_its_result_a_history():
    class Ignore(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, ignored):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad, None

    check_step(lambda x, y: Ignore.apply(x, y), torch.randn(3), torch.randn(3, requires_grad=True))


def test_a_cotangent_may_be_a_zero_tensor_without_memory():
    def scenario(compile):
        x = torch.randn(4, requires_grad=True)
        y = compile(lambda x: x.sin() * 2)(x)
        return torch.autograd.grad(y, x, torch._efficientzerotensor(4))

    check_scenario(scenario)


@pytest.mark.usefixtures("lenient")
def test_a_hook_on_an_input_runs_before_one_on_its_alias():
    def function(x):
        x.register_hook(lambda grad: grad + 1)
        same = x.contiguous()
        same.register_hook(lambda grad: grad * 3)
        return same.sin()

    check_step(function, torch.randn(4, requires_grad=True))


def test_the_padding_of_an_absent_gradient_is_absent():
    class DropSecond(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, y):
            return x + y

        @staticmethod
        def backward(ctx, grad):
            return grad, None

    def function(x, y):
        whole = y + 1
        column = whole[:, 1].relu_()
        column.register_hook(lambda grad: grad * column)
        return DropSecond.apply(x, whole)

    check_step(function, *(torch.randn(2, 2, requires_grad=True) for _ in range(2)))


def test_an_unused_strided_slice_does_not_run_the_function_before_it():
    class Biased(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad + 0.25

    def function(x):
        return (Biased.apply(x) + 1)[:5:2].zero_(), x.atan()

    def scenario(compile):
        x = torch.randn(8, requires_grad=True)
        return torch.autograd.grad(compile(function)(x)[1].sum(), x)

    check_scenario(scenario)


@pytest.mark.parametrize("join", [torch.cat, torch.stack])
def test_a_piece_that_is_cut_off_again_gets_zeros(join):
    x, w = (torch.randn(1, 3, requires_grad=True) for _ in range(2))
    check_step(lambda x, w: join([x, w])[:1].sin(), x, w)


@pytest.mark.parametrize("same", [lambda x: x, torch.Tensor.contiguous])
def test_a_returned_input_may_be_marked_as_not_differentiable(same):
    class Both(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_non_differentiable(constant := same(x))
            return x.sin(), constant

        @staticmethod
        def backward(ctx, grad, other):
            return grad + other

    check_step(lambda x: Both.apply(x * 2), torch.randn(3, requires_grad=True))


def test_a_function_that_runs_in_eager_keeps_its_non_differentiable_mark():
    class Pair(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            first, second = x.cos(), x.sin()
            ctx.mark_non_differentiable(second)
            ctx.set_materialize_grads(False)
            return first, second

        backward = staticmethod(lambda ctx, grad, _: grad)

    def function(x):
        for _ in range(1):  # a break in a loop leaves the whole frame to eager
            torch._dynamo.graph_break()
        return Pair.apply(x)

    def scenario(compile):
        return [y.requires_grad for y in compile(function)(torch.ones(2, requires_grad=True))]

    check_scenario(scenario)
