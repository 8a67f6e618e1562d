"""Gathers and scatters: their values, their gradients and their bounds."""

import pytest
import torch
import torch.nn.functional as F
from checks import check_scenario, check_step, compile_with_trace, count_ops

pytestmark = pytest.mark.kernels

#: Each takes a tensor of [6, 5, 37], indices below 5 with repeats, and a permutation of 5.
USES = {
    "embedding": lambda x, i, p: (F.embedding(i, x[0]), F.embedding(i.int(), x[1], padding_idx=2)),
    "tied embedding": lambda x, i, p: (lambda w: F.embedding(i, w).tanh() @ w.T)(x.flatten(0, 1)),
    "advanced": lambda x, i, p: (x[i], x[:, -i], x[i, i[0]], x[i, :, i], x[..., i[:, :1], i]),
    "along": lambda x, i, p: (x.gather(2, i[None]), x[0].gather(0, i), x.index_select(2, p)),
    "put": lambda x, i, p: (
        x.index_put((p,), x[0] * 2),
        x.index_put((i, i), x[0, 0], accumulate=True),
        x.index_put((x > 0,), x.sum().detach()),
    ),
    "scatter": lambda x, i, p: (
        x[0].scatter(0, p[:, None], x[1, :, :1]),
        x[0].scatter(1, i, 2.0),
        x[0].scatter_add(1, i, x[1, :3, :4]),
        x.index_add(1, i[0], x[:, :4], alpha=2),
        x.index_copy(1, p, x * 2),
    ),
    "reduce": lambda x, i, p: [
        x[0].scatter_reduce(0, i, x[1, :3, :4], name, include_self=own)
        for name, own in (("amax", False), ("amin", True), ("mean", False), ("sum", False))
    ],
    "resampled": lambda x, i, p: (
        *(F.interpolate(x[None], (7, 20), mode=m) for m in ("nearest", "bilinear", "bicubic")),
        F.adaptive_avg_pool2d(x, (3, 4)),
        F.avg_pool2d(x, (2, 5), (2, 4), (1, 2), ceil_mode=True, count_include_pad=False),
        F.unfold(x, (2, 3), dilation=(1, 2), padding=1, stride=(1, 2)),
        F.pad(x, (2, 3), mode="replicate"),
    ),
    "rearranged": lambda x, i, p: (
        x.roll(3, 2),
        x.repeat(2, 1, 1),
        x.unfold(2, 4, 3) * 2,
        F.pad(x, (2, 3), mode="reflect"),
        F.one_hot(i, 5),
    ),
}


def operands(device, dtype=torch.float32):
    x = torch.randn(6, 5, 37, device=device, dtype=dtype, requires_grad=True)
    return x, torch.randint(5, (3, 4), device=device), torch.randperm(5, device=device)


@pytest.mark.parametrize("name", USES)
def test_matches_eager(name, device):
    check_step(USES[name], *operands(device), rtol=1e-4, atol=1e-4)
    assert count_ops("library_call") == 0


@pytest.mark.parametrize("name", ["embedding", "advanced", "scatter"])
def test_two_derivatives_with_dynamic_sizes(name, device):
    x, *indices = operands(device, torch.float64)
    compiled = compile_with_trace(USES[name], dynamic=True, fullgraph=True)
    assert torch.autograd.gradgradcheck(lambda x: compiled(x, *indices), x, fast_mode=True)


def test_a_long_scatter_sums_half_types_in_float32(device):
    weight = torch.zeros(3, 40, dtype=torch.bfloat16, device=device, requires_grad=True)
    index = torch.ones(2048, dtype=torch.int64, device=device)
    compile_with_trace(lambda i, w: F.embedding(i, w))(index, weight).sum().backward()
    assert weight.grad.sum(1).tolist() == [0, 2048 * 40, 0]


@pytest.mark.parametrize(
    ("function", "position"),
    [
        (lambda x, i: F.embedding(i, x), -1),
        (lambda x, i: x[i], 4),
        (lambda x, i: x[:, i], -4),
        (lambda x, i: x.index_select(0, i), 2**40),
        (lambda x, i: x.gather(0, i[None]), 4),
        (lambda x, i: x.scatter_add(1, i[None], x), -1),
        (lambda x, i: x.index_put((i,), x[0]), 4),
    ],
)
def test_a_bad_index_raises_as_in_eager(function, position):
    x, index = torch.randn(4, 3), torch.tensor([0, position])
    with pytest.raises((IndexError, RuntimeError)) as eager:
        function(x, index)
    with pytest.raises(eager.type, match=r"out of (range|bounds).*test_indexing\.py"):
        compile_with_trace(function)(x, index)


def test_a_sparse_gradient_reaches_the_compiled_backward():
    def scenario(compile):
        x = torch.randn(5, 3, requires_grad=True)
        table = compile(lambda x: x.sin())(x)
        F.embedding(torch.tensor([1, 1, 4]), table, sparse=True).square().sum().backward()
        return x.grad.to_dense()

    check_scenario(scenario)


def test_a_bag_of_bfloat16_embeddings():
    table = torch.randn(9, 4, dtype=torch.bfloat16, requires_grad=True)
    check_step(lambda i, w: F.embedding_bag(i, w, mode="sum"), torch.randint(9, (3, 5)), table)


def test_a_half_grid_samples_the_pixels_that_its_backward_credits():
    image = torch.randn(1, 1, 2, 200, dtype=torch.bfloat16, requires_grad=True)
    grid = torch.rand(1, 4, 4, 2, dtype=torch.bfloat16)
    check_step(lambda x, grid: F.grid_sample(x, grid, "nearest", align_corners=True), image, grid)
