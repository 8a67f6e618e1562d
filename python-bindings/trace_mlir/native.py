"""Which calls the compiler decomposes itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from . import _native
from .ir import DTYPES
from .symbols import constant_or_self
from .values import Call, Var, vars_in

NATIVE = {native.name: native for native in _native.native_operators()}


def _has_none(var: Var) -> bool:
    return any(isinstance(size, int) and size == 0 for size in map(constant_or_self, var.sizes))


def is_empty(call: Call) -> bool:
    """Whether all that it does is to return a tensor with no elements."""
    is_pure = call.op.namespace == "aten" and not call.written
    return is_pure and len(call.results) == 1 and _has_none(call.results[0])


def is_mispredicted(call: Call) -> bool:
    """Whether fake tensors give a wrong size to a result that only the backward reads.

    A backward that is recorded on them may branch on that size, so it cannot be mended at run time.
    """
    return (
        call.name == "aten::_embedding_bag"
        and (call.results[0].dtype, call.results[0].device.type) == (torch.bfloat16, "cpu")
        and call.arguments[4] == 0  # a sum
    )


def _has_elements(call: Call) -> bool:
    return not any(map(_has_none, (*vars_in(call.arguments), call.results[0])))


def _has_positions(call: Call) -> bool:
    """A mask selects a number of elements that depends on its values."""
    masks = (torch.bool, torch.uint8)
    return _has_elements(call) and all(v.dtype not in masks for v in vars_in(call.arguments[1]))


def _is_plain_embedding(call: Call) -> bool:
    return _has_elements(call) and not (call.differentiable and any(call.arguments[3:]))


def _is_known_to_pad_or_cut(call: Call) -> bool:
    pads = [constant_or_self(pad) for pad in call.arguments[1]]
    sizes = reversed(call.arguments[0].sizes)
    # Cutting one end by more than the size works only if the other end is padded first.
    return all(isinstance(pad, int) or pad >= 0 for pad in pads) and all(
        size + min(before, 0) + min(after, 0) >= 0
        for size, before, after in zip(sizes, pads[::2], pads[1::2], strict=False)
    )


def _is_not_double(call: Call) -> bool:
    return call.results[0].dtype != torch.float64


def _is_finite(call: Call) -> Any:
    return abs(call.arguments[2] - call.arguments[1]) <= torch.finfo(call.results[0].dtype).max


def _by_name(conditions: dict[str, Callable[[Call], Any]]) -> dict[str, Callable[[Call], Any]]:
    return {f"aten::{name}": holds for names, holds in conditions.items() for name in names.split()}


#: What else a call must satisfy, where the compiler's formula does not cover all of an operator.
_CONDITIONS = _by_name(
    {
        "gather scatter.src scatter.value scatter_add scatter_reduce.two index_select index_add"
        " index_copy cummax cummin native_batch_norm"
        " _native_batch_norm_legit_functional": _has_elements,
        "index.Tensor _unsafe_index.Tensor index_put _unsafe_index_put": _has_positions,
        "lgamma digamma erfinv i0 special_i0e special_i1 special_i1e special_erfcx special_ndtri"
        " special_log_ndtr special_modified_bessel_i0 special_modified_bessel_i1": _is_not_double,
        "polygamma": lambda call: _is_not_double(call) and call.arguments[0] <= 8,
        "native_group_norm": lambda call: _has_elements(call) or call.arguments[3] == 0,
        # The norm of one element is a constant, and eager's gradient is only its rounding error.
        "native_layer_norm": lambda call: any(size != 1 for size in call.arguments[1]),
        "embedding": _is_plain_embedding,
        "constant_pad_nd": _is_known_to_pad_or_cut,
        # Eager raises an error for the rest.
        "bernoulli.p native_dropout": lambda call: 0 <= call.arguments[1] <= 1,
        "uniform": lambda call: call.arguments[1] <= call.arguments[2] and _is_finite(call),
        "normal_functional": lambda call: call.arguments[2] >= 0,
        "exponential": lambda call: call.arguments[1] > 0,
        "randint": lambda call: 0 < call.arguments[0] <= 2**40,
        "randint.low": lambda call: 0 < call.arguments[1] - call.arguments[0] <= 2**40,
    }
)


def is_native(call: Call) -> bool:
    native = NATIVE.get(call.name)
    return (
        native is not None
        and all(var.dtype in DTYPES for var in (*call.results, *vars_in(call.arguments)))
        and (not native.float_only or call.results[0].dtype.is_floating_point)
        and bool(_CONDITIONS.get(call.name, bool)(call))
    )
