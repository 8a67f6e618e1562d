"""Pointwise operators, distances and losses."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .table import formula, positions, widened


@formula("hardshrink_backward softshrink_backward")
def _shrink_backward(grad: Tensor, x: Tensor, limit: float) -> Tensor:
    return torch.where((x >= -limit) & (x <= limit), 0, grad)


@formula("log_sigmoid_backward")
def _log_sigmoid_backward(grad: Tensor, x: Tensor, _buffer: Tensor) -> Tensor:
    """PyTorch's formula reads the buffer, through which no second derivative flows."""
    return (widened(grad) * widened(-x).sigmoid()).to(grad.dtype)


@formula("elu_backward")
def _elu_backward(
    grad: Tensor, alpha: float, scale: float, rate: float, is_result: bool, x: Tensor
) -> Tensor:
    """As in eager, the second derivative at 0 is 0."""
    wide, below = widened(grad), torch.where(x < 0, widened(x), 0)
    slope = rate * (below + alpha * scale if is_result else alpha * scale * (below * rate).exp())
    return (wide * torch.where(x <= 0, slope, scale)).to(grad.dtype)


@formula("angle")
def _angle(x: Tensor) -> Tensor:
    return torch.where(x != x, x, (x < 0).to(x.dtype) * math.pi)


@formula("signbit")
def _signbit(x: Tensor) -> Tensor:
    return torch.ones_like(x).copysign(x) < 0 if x.is_floating_point() else x < 0


@formula("hypot")
def _hypot(a: Tensor, b: Tensor) -> Tensor:
    dtype = torch.result_type(a, b)
    a, b = (x.to(torch.promote_types(dtype, torch.float32)).abs() for x in (a, b))
    large, small = a.maximum(b), a.minimum(b)
    length = large * (1 + torch.where(large == 0, 0, small / large).square()).sqrt()
    return torch.where((a == math.inf) | (b == math.inf), math.inf, length).to(dtype)


@formula("fmax")
def _fmax(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a > b) | (b != b), a, b)


@formula("fmin")
def _fmin(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a < b) | (b != b), a, b)


@formula("pow.Tensor_Scalar")
def _integer_power(x: Tensor, exponent: int) -> Tensor:
    if not isinstance(exponent, int) or exponent < 0:
        raise NotImplementedError
    result = torch.ones_like(x)
    for bit in f"{exponent:b}":
        result = result * result * x if bit == "1" else result * result
    return result


@formula("normal.Tensor_float normal.float_float")
def _normal(mean: Any, std: float, *size: Any, generator: Any, **options: Any) -> Tensor:
    if std < 0 or generator:
        raise NotImplementedError
    noise = torch.randn(*size, **options) if size else torch.randn_like(mean)
    return noise * std + mean  # type: ignore[no-any-return]


@formula("addbmm")
def _addbmm(x: Tensor, a: Tensor, b: Tensor, *, beta: Any, alpha: Any) -> Tensor:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


def _differences(a: Tensor, b: Tensor) -> Tensor:
    return a[..., :, None, :] - b[..., None, :, :]


@formula("_cdist_forward")
def _distances(a: Tensor, b: Tensor, p: float, mode: int | None) -> Tensor:
    lengths: Tensor = torch.linalg.vector_norm(_differences(a, b), p, -1)
    return lengths


@formula("_cdist_backward")
def _distances_backward(grad: Tensor, a: Tensor, b: Tensor, p: float, lengths: Tensor) -> Tensor:
    gaps, lengths = _differences(a, b), lengths[..., None]
    if p in (0, 1):
        slopes = gaps.sign() * p
    elif p == math.inf:
        slopes = gaps.sign() * (gaps.abs() == lengths)
    else:
        scaled = gaps / torch.where(lengths == 0, 1, lengths)
        slopes = (
            scaled if p == 2 else gaps.sign() * torch.where(gaps == 0, 1, scaled.abs()) ** (p - 1)
        )
    return (slopes * grad[..., None]).sum(-2)


@formula("multi_margin_loss")
def _multi_margin(x: Tensor, target: Tensor, p: int, margin: float, *options: Any) -> Tensor:
    weight, reduction = options
    scores, chosen = widened(x).reshape(target.numel(), -1), target.reshape(-1, 1)
    excess = (margin - scores.gather(1, chosen) + scores).relu() ** p
    losses = torch.where(positions(x, scores.shape[1]) == chosen, 0, excess).mean(1)
    if weight is not None:
        losses = losses * weight.detach()[chosen[:, 0]]
    total: Tensor = (losses.reshape(target.shape), losses.mean(), losses.sum())[reduction]
    return total.to(x.dtype)
