"""Fusion and the loops of generated kernels, over awkward sizes and layouts."""

import random

import pytest
import torch
import torch.nn.functional as F
from checks import check_step, compile_with_trace, count_ops, step

pytestmark = pytest.mark.kernels


def norm_block(x, w):
    return F.gelu(F.layer_norm(x, x.shape[-1:], w)) * x.softmax(-1)


def rotary(x, cos):
    low, high = x.transpose(0, 1).chunk(2, -1)
    return x.transpose(0, 1) * cos + torch.cat((-high, low), -1) * (1 - cos)


def leaf(*shape, device, dtype=torch.float32):
    return torch.randn(shape, device=device, dtype=dtype, requires_grad=True)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "shape", [(1, 1), (3, 2), (7, 15), (130, 91), (700, 256), (2, 20011), (0, 8)], ids=str
)
def test_rows_of_any_length(shape, dynamic, device):
    x, w = leaf(*shape, device=device), leaf(shape[1], device=device)
    check_step(norm_block, x, w, dynamic=dynamic, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("dims", [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)], ids=str)
def test_reductions_over_any_dimensions(dims, order, device):
    x = torch.randn(45, 38, 67, device=device, dtype=torch.float64).permute(order).requires_grad_()
    check_step(lambda x: ((x - x.mean(dims, keepdim=True)).tanh(), x.amax(dims)), x)


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v2"])
def test_older_cpus(cpu):
    x, w = leaf(9, 53, device="cpu"), leaf(53, device="cpu")
    check_step(
        lambda x, w: (norm_block(x, w).sin(), x.half() * 3),
        x,
        w,
        options={"cpu": cpu},
        rtol=2e-3,
        atol=1e-4,
    )


def test_unaligned_inputs_and_strided_cotangents(device):
    pool = torch.randn(1000, device=device)
    x = pool[1:97].view(6, 16).requires_grad_()
    compiled = compile_with_trace(lambda x: x.sin() * 2)
    for cotangent in (
        pool[3:99].view(6, 16),
        pool[:96].view(16, 6).t(),
        pool[:16].expand(6, 16),
        pool[:192].view(6, 32)[:, ::2],
    ):
        torch.testing.assert_close(
            torch.autograd.grad(compiled(x), x, cotangent)[0], cotangent * 2 * x.cos()
        )


def test_long_sums_do_not_drift(device):
    x = torch.full((2, 1 << 20), 0.1, device=device)
    for function in (lambda x: x.sum(), lambda x: x.sum(1), lambda x: x.view(-1, 16).sum(0)):
        torch.testing.assert_close(
            compile_with_trace(function)(x).double(), function(x.double()), rtol=1e-5, atol=0
        )


def test_results_repeat_exactly(device):
    compiled, x, w = (
        compile_with_trace(norm_block),
        leaf(600, 300, device=device),
        leaf(300, device=device),
    )
    torch.testing.assert_close(step(compiled, x, w)[2], step(compiled, x, w)[2], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("function", "shapes", "kernels"),
    [
        (lambda x, w: F.layer_norm(x, (64,), w, w), [(8, 64), (64,)], 2),
        (lambda x: F.silu(x[:, :32]) * x[:, 32:], [(8, 64)], 2),
        (lambda x: (x * 0.5).softmax(-1), [(2, 4, 64)], 2),
    ],
    ids=["layer_norm", "swiglu", "softmax"],
)
def test_each_direction_fuses(function, shapes, kernels, device):
    check_step(function, *(leaf(*shape, device=device) for shape in shapes), rtol=1e-4, atol=1e-4)
    assert count_ops("kernel") <= kernels


@pytest.mark.parametrize("columns", [256, 333])
def test_large_transposed_and_reversed_operands(columns, device):
    x, y = leaf(531, columns, device=device), leaf(columns, 531, device=device)
    check_step(lambda x, y: ((x * y.t()).relu(), x.flip(1) * 2, x.softmax(1)), x, y)


@pytest.mark.parametrize("seed", range(3))
def test_products_of_odd_sizes_are_as_exact_as_eagers(seed, device):
    choose = random.Random(seed)
    compiled = compile_with_trace(lambda a, b: a @ b + (a * 2) @ b, dynamic=True)
    batch, flips = choose.choice([(), (3,)]), (seed & 1, seed >> 1)

    def operand(rows, columns, is_flipped):
        sizes = (columns, rows) if is_flipped else (rows, columns)
        x = torch.randn(*batch, sizes[0], sizes[1] + 1, device=device)[..., 1:]
        return x.mT if is_flipped else x

    for depth in (9, 17, 257, 9001):
        rows, columns = choose.randint(4, 110), choose.randint(32, 600)
        a, b = operand(rows, depth, flips[0]), operand(depth, columns, flips[1])
        exact = 3 * a.double() @ b.double()
        assert (compiled(a, b) - exact).norm() <= 2 * (a @ b + (a * 2) @ b - exact).norm()


def test_a_concatenation_is_written_in_place(device):
    check_step(rotary, leaf(6, 3, 16, device=device), torch.randn(6, 16, device=device))
    assert count_ops("kernel") == 2


def test_a_long_chain_is_split_into_kernels_that_are_shared(device):
    def chain(state, drive):
        for _ in range(120):
            state = (state * 0.9 + drive).tanh()
        return state

    check_step(chain, leaf(4, 24, device=device), leaf(4, 24, device=device), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("memory", [0, 1])
def test_an_empty_broadcast_is_not_read(memory, device):
    x = torch.ones(3 * memory, device=device).as_strided((3, 0), (1, 0)).requires_grad_()
    check_step(lambda x: (x.cos(), x.exp().sum(1), x.sin().sum(0)), x)


def test_an_empty_result_may_have_a_stride_of_zero(device):
    check_step(lambda x: x.clone(), torch.ones(1, device=device).expand(0).requires_grad_())


def test_the_extreme_of_one_nan_has_no_finite_gradient(device):
    x = torch.tensor([[torch.nan], [2.0]], device=device, requires_grad=True)
    check_step(lambda x: x.amax(1), x)


def test_a_cached_value_may_need_another_in_a_row_of_any_length(device):
    def function(x):
        hidden = x.sigmoid()
        hidden = hidden - hidden.amax(0, keepdim=True)
        hidden.register_hook(lambda grad: grad - grad.amax(0, keepdim=True))
        return torch.nn.functional.silu(hidden)

    check_step(function, torch.randn(5, device=device, requires_grad=True), dynamic=True)


def test_returns_a_slice_of_a_broadcast(device):
    x = torch.randn(4, 1, device=device, requires_grad=True)
    check_step(lambda x: (x * 2).expand(4, 2)[3:], x)
