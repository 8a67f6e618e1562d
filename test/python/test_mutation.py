"""In-place updates, and what outputs alias."""

import pytest
import torch
import torch.nn.functional as F
import trace_mlir
from checks import assert_same, check_scenario, check_step, compile_with_trace


def update_without_grad(x):
    y = x * 2
    with torch.no_grad():
        y[1].mul_(3)
    return y.sin()


def update_through_detach(x):
    y = x * 2
    alias = y.detach()
    alias.add_(x.cos())
    return y.sin() + alias


def stale_view_first_read_without_grad(x):
    y = x * 2
    row = y[0]
    y.mul_(3)
    with torch.no_grad():
        scale = row + 1
    return row * scale


def write_diagonals(x):
    y = x * 2
    y.diagonal(-1).mul_(x[0])
    y.t().diagonal(1).add_(1)
    return y


def write_through_out(x):
    scratch, order = x.detach() * 2, x.new_empty(4, 3)
    torch.mul(scratch, scratch, out=scratch)
    torch.cumsum(scratch, 0, out=order)
    torch.cummax(order, 1, out=(order, x.new_empty(4, 3, dtype=torch.long)))
    return x * order


def fill_a_buffer(x):
    out = torch.zeros_like(x)
    out[::2] = x[:2].exp()
    out.t()[1] += x[:, 0]
    out[0, 0] = 5
    return out


@pytest.mark.kernels
@pytest.mark.parametrize(
    "function",
    [
        update_without_grad,
        update_through_detach,
        stale_view_first_read_without_grad,
        write_diagonals,
        write_through_out,
        fill_a_buffer,
    ],
)
def test_updates_keep_eagers_gradient_edges(function, device):
    check_step(function, torch.randn(4, 3, device=device, requires_grad=True))


def test_an_updated_input_has_its_new_values_and_history():
    def scenario(compile):
        x, w = (torch.randn(s, requires_grad=True) for s in ((4, 6), (3,)))
        base = x.clone()
        part = base[1:, ::2]
        result = compile(lambda part, w: part.mul_(w).add_(1))(part, w)
        return result is part, base, torch.autograd.grad(base.square().sum(), (x, w))

    check_scenario(scenario)


def test_two_inputs_can_be_swapped():
    def swap(a, b):
        held = a.clone()
        a.copy_(b), b.copy_(held)

    check_step(swap, torch.randn(5), torch.randn(5))


@pytest.mark.parametrize("dynamic", [False, True])
def test_batch_norm_updates_its_statistics_between_forwards(dynamic):
    def scenario(compile):
        norm, x = torch.nn.BatchNorm1d(3), torch.randn(8, 3, requires_grad=True)
        run = compile(lambda x: norm(x).sin(), dynamic=dynamic)
        (run(x) + run(x * 2)).sum().backward()
        return x.grad, norm.weight.grad, list(norm.buffers())

    check_scenario(scenario)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x, x.t(), x[1:].detach()),
        lambda x: (y := x * 2, y[0], y.t(), y),
        lambda x: (y := x.t(), y @ x),
        lambda x: (x * 2, x * 2, x.clone(), (x + 0)[::2], x.sum().expand(3)),
        lambda x: (x.diagonal(), F.relu(x).unfold(0, 2, 1)),
    ],
)
def test_outputs_alias_what_they_do_in_eager_and_nothing_else(function):
    def scenario(compile):
        x = torch.randn(3, 3, requires_grad=True)
        tensors = [x, *compile(function)(x)]
        storages = [t.untyped_storage().data_ptr() for t in tensors]
        loss = sum(t.sin().sum() for t in tensors)
        return (
            tensors,
            [storages.index(s) for s in storages],
            [t.stride() for t in tensors],
            torch.autograd.grad(loss, x),
        )

    check_scenario(scenario)


def test_overlapping_inputs_run_through_pytorch(monkeypatch):
    def scenario(compile):
        base = torch.arange(6.0)
        return compile(lambda a, b: (a.add_(10), b * 2)[1])(base[:4], base[2:]), base

    with pytest.raises(RuntimeError, match="overlap"):
        scenario(compile_with_trace)
    monkeypatch.delenv("TRACE_STRICT")
    with pytest.warns(UserWarning, match="overlap"):
        check_scenario(scenario)


@pytest.mark.usefixtures("lenient")
@pytest.mark.filterwarnings("ignore::trace_mlir.FallbackWarning")
def test_overwriting_a_saved_temporary_raises_as_in_eager():
    y = compile_with_trace(lambda x: x.exp().add_(1))(torch.randn(3, requires_grad=True))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_backward_sees_a_view_of_a_buffer_as_it_is_then_and_a_copy_as_it_was():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scales):
            ctx.row, ctx.before = scales[1], scales.clone()
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.row + ctx.before[0], None

    def scenario(compile):
        x, scales = torch.randn(4, requires_grad=True), torch.ones(2, 4)
        y = compile(lambda x, scales: Scale.apply(x, scales), fullgraph=True)(x, scales)
        scales.fill_(5)
        return torch.autograd.grad(y.sum(), x)

    check_scenario(scenario)


class Reverse(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x, alias: alias(x))
    backward = staticmethod(lambda ctx, grad: (-grad, None))


def view_that_is_used(x):
    y = x * 2
    row = y[1]
    return y, row, row + x[0]


def view_of_a_view_that_is_used(x):
    y = x * 2
    turned = y.t()
    return turned[0], turned, y, turned + 1


def view_of_a_hooked_view(x):
    y = x * 2
    turned = y.t()
    turned.register_hook(lambda grad: grad * 5)
    return y, turned[0]


def detached_and_written(x):
    y = x * 2
    alias = y.detach()
    alias[0].add_(x[1])
    return y, alias


def one_of_several_views(x):
    y = x * 2
    first, _ = y.split(2)
    return y, first, first + 1


@pytest.mark.parametrize(
    "function",
    [
        view_that_is_used,
        view_of_a_view_that_is_used,
        view_of_a_hooked_view,
        detached_and_written,
        one_of_several_views,
        lambda x: (x, row := x[1], row * 2),
        lambda x: (y := x * 2, Reverse.apply(y, lambda x: x)),
        lambda x: (y := x * 2, Reverse.apply(y, lambda x: x.detach())),
    ],
)
def test_returned_aliases_share_their_history_as_in_eager(function):
    def outcome(run, updated):
        x = torch.randn(3, 3, requires_grad=True)
        outputs = run(x.clone())
        try:
            if updated is None:
                outputs[1].register_hook(lambda grad: grad.clamp(max=0.5))
            else:
                outputs[updated].mul_(3)
            return outputs, torch.autograd.grad(sum(y.sin().sum() for y in outputs), x)
        except RuntimeError as error:
            assert "is a view and" in str(error)
            return "refused"

    def scenario(compile):
        run = compile(function, fullgraph=True)
        return [outcome(run, updated) for updated in (None, 0, 1)]

    check_scenario(scenario)


def test_a_hook_on_an_output_may_get_none():
    def model(x):
        first, second = (x * 2).unbind()
        first.register_hook(lambda grad: None if grad is None else grad * 3)
        return first, second

    def scenario(compile):
        x = torch.randn(2, 3, requires_grad=True)
        first, second = compile(model)(x)
        return torch.autograd.grad(Drop.apply(first, second).sum(), x)

    class Drop(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x, y: x + y)
        backward = staticmethod(lambda ctx, grad: (None, grad))

    check_scenario(scenario)


hooks_a_stale_view = pytest.mark.skipif(
    torch.__version__ < "2.16", reason="older versions can crash at that, in eager too"
)


@hooks_a_stale_view
def test_a_hook_on_a_view_does_not_see_its_older_views_after_an_update():
    def function(x):
        outer = (x + 1)[1:]
        inner = outer.t()
        inner.mul_(3)
        early = inner.exp()
        outer.register_hook(lambda grad: grad * grad)
        return early + inner.sin() + outer.t().cos()

    check_step(function, torch.randn(3, 4, requires_grad=True))


@pytest.mark.usefixtures("lenient")
def test_the_gradient_of_an_update_goes_past_a_hook_on_the_view():
    def function(x):
        view = (x + 1)[1:]
        view.register_hook(lambda grad: grad * grad)
        return view.mul_(3).sin()

    with pytest.warns(trace_mlir.FallbackWarning, match="after a view of it got a hook"):
        check_step(function, torch.randn(3, 4, requires_grad=True))


def test_an_updated_input_gets_the_gradient_of_its_later_uses():
    def function(x):
        x.mul_(3)
        return x.sin(), x.t()

    def scenario(compile):
        x = torch.randn(3, 4, requires_grad=True) * 1
        outputs = compile(function)(x)
        x.retain_grad()
        sum(y.exp().sum() for y in (*outputs, x)).backward()
        return x.grad

    check_scenario(scenario)


@pytest.mark.parametrize("watched", ["view", "base"])
@pytest.mark.parametrize("order", [1, 2])
def test_an_updated_view_and_its_base_get_the_gradient_of_its_later_uses(watched, order):
    def function(x, other):
        other.mul_(x.mul_(3).cos())
        return (x * other).sin()

    def scenario(compile):
        leaf = torch.randn(2, 3, 4, dtype=torch.float64, requires_grad=True)
        bases = leaf[0] * 2, leaf[1] * 2
        views = [base[1:] for base in bases]
        total = compile(function, fullgraph=True)(*views).sum()
        tensors = views if watched == "view" else bases
        total = total + sum(x.sin().sum() for x in (*views, *bases))
        if order == 2:
            total = torch.autograd.grad(total, leaf, create_graph=True)[0].sin().sum()
        for tensor in tensors:
            assert tensor.grad_fn
            tensor.register_hook(lambda grad: None if grad is None else grad * 0.5)
        return torch.autograd.grad(total, [leaf, *tensors])

    check_scenario(scenario)


@hooks_a_stale_view
def test_a_returned_view_goes_past_a_hook_in_between_after_an_update():
    def function(x):
        outer = x[1:]
        inner = outer.t()
        with torch.no_grad():
            inner.mul_(3)
        outer.register_hook(lambda grad: grad * grad)
        return inner

    check_step(function, torch.randn(3, 4, requires_grad=True))


@pytest.mark.parametrize("use", ["function", "hook"])
def test_a_tensor_that_gets_its_history_through_a_view_keeps_a_custom_gradient(use):
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return -grad

    def function(x):
        buffer = torch.zeros(2, 4)
        buffer[0].add_(x)
        if use == "function":
            return Reverse.apply(buffer).sin()
        buffer.register_hook(lambda grad: -grad)
        return buffer.sin()

    check_step(function, torch.randn(4, requires_grad=True))


@pytest.mark.usefixtures("lenient")
def test_a_piece_takes_a_view_whose_base_is_updated_later(recwarn):
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x, x

    def function(x):
        base = x * 2
        first = base[0]
        Twice.apply(base)
        return base.sub_(first.cos())

    x = torch.randn(1, requires_grad=True)
    assert_same(compile_with_trace(function)(x), function(x))
    assert not any("tracing it raised" in str(warning.message) for warning in recwarn)
