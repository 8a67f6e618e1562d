"""Second derivatives of PyTorch's own operator samples. `--all-operators` runs them all."""

import random
import warnings

import pytest
import torch
import torch.nn.functional as F
import trace_mlir
from checks import assert_same, check_scenario, compile_with_trace, ramp_like
from torch.utils._pytree import tree_leaves

#: Their forwards hand the backward results that have no gradient.
ALWAYS = ("nn.functional.logsigmoid", "nn.functional.layer_norm", "nn.functional.nll_loss")


def derivatives(function, sample):
    given = tree_leaves((sample.input, sample.args, sample.kwargs))
    results = tree_leaves(function(sample.input, *sample.args, **sample.kwargs))
    inputs, outputs = (
        [t for t in tensors if getattr(t, "requires_grad", False)] for tensors in (given, results)
    )
    cotangents = [ramp_like(y).add(0.25).requires_grad_() for y in outputs]
    first = torch.autograd.grad(outputs, inputs, cotangents, create_graph=True, allow_unused=True)
    terms = [g.atan().sum() for g in first if g is not None] + [
        x.sum() for x in inputs + cotangents
    ]
    return first, torch.autograd.grad(sum(terms), inputs + cotangents)


@pytest.mark.tools
@pytest.mark.usefixtures("lenient")
def test_match_eager(request):
    from torch.testing._internal.common_methods_invocations import op_db

    operators = [op for op in op_db if torch.float64 in op.supported_backward_dtypes("cpu")]
    if not request.config.getoption("--all-operators"):
        operators = [op for op in operators if op.name in ALWAYS] + operators[::60]
    warnings.simplefilter("ignore")
    wrong, checked = [], 0
    for op in operators:
        samples = list(op.sample_inputs("cpu", torch.float64, requires_grad=True))
        for sample in random.Random(0).sample(samples, min(len(samples), 2)):
            try:
                state = torch.get_rng_state()
                expected = derivatives(op.op, sample)
            except (RuntimeError, ValueError):
                continue  # eager has no second derivative
            if "wrapper_set_seed" in getattr(
                getattr(op.op, "__code__", None), "co_names", ()
            ) or not torch.equal(state, torch.get_rng_state()):
                continue  # it is random
            torch.compiler.reset()
            compiled = compile_with_trace(lambda *a, op=op, **k: op.op(*a, **k))
            checked += 1
            try:
                assert_same(derivatives(compiled, sample), expected, rtol=1e-6, atol=1e-6)
            except Exception as error:
                wrong.append(f"{op.full_name}: {' '.join(str(error).split())[:200]}")
    assert checked >= len(operators) // 2
    assert not wrong, "\n".join(wrong)


def twice(x):
    return x.exp(), x.exp().sin()


def seen_from_inside(x):
    y = x.exp()
    return y, *torch.autograd.grad((y * y).sum(), x, create_graph=True)


@pytest.mark.parametrize(
    "function",
    [
        twice,
        seen_from_inside,
        lambda x: (x.tanh(), x.tanh()),
        lambda x: (x.exp().view(2, 3),),
        lambda x: (x.exp().t().t(),),
        lambda x: (x[:1].exp().sum(0, keepdim=True),),
        lambda x: (x[:1].exp().sum(0),),
        lambda x: (x.exp() ** 1,),
        lambda x: (x.prod(),),
        lambda x: (x.prod(1),),
        lambda x: (x.cumprod(1),),
        lambda x: (x[:1].cumprod(0),),
    ],
)
def test_a_hook_on_a_result_sees_eagers_part(function):
    def scenario(compile):
        run, found = compile(function), []
        for corner in (0.5, 0.0):  # eager's products divide by their input unless it has a zero
            x = torch.rand(2, 3, dtype=torch.float64).add(0.5)
            x[0, 1] = corner
            outputs = run(x.requires_grad_())
            total = sum((y * ramp_like(y)).sin().sum() for y in outputs)
            (slope,) = torch.autograd.grad(total, x, create_graph=True)
            outputs[0].register_hook(lambda grad: None if grad is None else grad * 2)
            found.append(torch.autograd.grad(slope.square().sum(), x))
        return found

    check_scenario(scenario)


class Biased(torch.autograd.Function):
    """Its backward tells a cotangent of zeros from none."""

    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad.clamp(min=0) + 0.25


class Signed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].sign()


@pytest.mark.parametrize(
    "after",
    [
        Signed.apply,
        F.leaky_relu,
        F.hardtanh,
        F.elu,
        F.selu,
        torch.square,
        lambda x: Biased.apply(x[None]).cumprod(0),
        lambda x: F.avg_pool1d(x.view(1, -1), 2),
        lambda x: F.max_pool1d(x.view(1, -1), 2),
        lambda x: F.adaptive_avg_pool1d(x.view(1, -1), 2),
        lambda x: F.adaptive_max_pool1d(x.view(1, -1), 2)[0],
        lambda x: F.pad(x.view(1, -1), (1, 1), "reflect"),
        lambda x: F.pad(x.view(1, -1), (1, 1), "replicate"),
        lambda x: F.nll_loss(x.view(1, -1), torch.tensor([1])),
        lambda x: F.nll_loss(x.view(1, -1, 1, 1), torch.tensor([[[1]]])),
    ],
)
def test_zeros_and_ties_reach_a_function_as_in_eager(after):
    def scenario(compile):
        x = torch.tensor([-0.3, 0.0, 0.4], requires_grad=True)
        y = compile(lambda x: after(Biased.apply(x)))(x)
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum() + x.sum(), x)

    check_scenario(scenario)


def test_reaches_an_input_that_only_a_hook_reads():
    def function(x, scale):
        hidden = x.sin()
        hidden.register_hook(lambda grad: grad * scale)
        return hidden.exp()

    def scenario(compile):
        x, scale = (torch.randn(3, requires_grad=True) for _ in range(2))
        (slope,) = torch.autograd.grad(compile(function)(x, scale * 2).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum(), scale)

    check_scenario(scenario)


def test_an_operator_in_a_hook_has_eagers_derivative_where_its_formula_overflows():
    def function(x):
        hidden = x * 2
        hidden.register_hook(lambda grad: F.softplus(grad * 100))
        return hidden.square()

    def scenario(compile):
        x = torch.tensor([-1.0, 0.01, 1.0], requires_grad=True)
        (slope,) = torch.autograd.grad(compile(function)(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum(), x)

    check_scenario(scenario)


@pytest.mark.parametrize(
    "make_saved",
    [lambda x, y: x, lambda x, y: y, lambda x, y: x.view_as(x).detach(), lambda x, y: x.exp()],
    ids=["input", "result", "alias", "temporary"],
)
@pytest.mark.parametrize("make_result", [lambda x: x.view_as(x), torch.exp], ids=["view", "exp"])
def test_a_saved_tensor_has_its_own_history_although_it_equals_another(make_result, make_saved):
    @trace_mlir.function
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            y = make_result(x)
            ctx.save_for_backward(make_saved(x, y))
            return y

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0].sin()

    def scenario(compile):
        x = torch.randn(3, requires_grad=True)
        y = compile(lambda x: Scale.apply(x * 2) * 3, fullgraph=True)(x)
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum() + x.sum(), x)

    check_scenario(scenario)


@pytest.mark.filterwarnings("ignore:var..*degrees of freedom")
@pytest.mark.parametrize("reduce", [torch.mean, torch.var])
def test_the_mean_of_nothing_adds_no_nan(reduce):
    def scenario(compile):
        x, w = torch.ones(0, 3, requires_grad=True), torch.ones(2, requires_grad=True)
        y = compile(lambda x, w: reduce(x) * w)(x, w)
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return y, torch.autograd.grad(slope.sum() + w.sum(), w)

    check_scenario(scenario)


def test_an_empty_view_that_is_updated_adds_no_nan():
    def function(x, w):
        return (x + 1).unflatten(0, [-1, 2]).zero_().logsumexp(0).sin() * w

    def scenario(compile):
        x, w = torch.ones(0, requires_grad=True), torch.ones(2, requires_grad=True)
        (slope,) = torch.autograd.grad(compile(function)(x, w).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum() + w.sum(), w)

    check_scenario(scenario)
