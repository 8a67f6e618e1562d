"""Formulas for the operators that the compiler does not know, in terms of those that it does.

Most are PyTorch's own. Those in this package are for operators where it has none, or one that
depends on how tensors lie in memory. A formula refuses arguments by raising any error. Unless it is
listed as smooth, its gradient does not matter: PyTorch's backward is recorded instead.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from ..overloads import base_name, twin_of
from ..symbols import constant_or_self
from ..torch_internals import decomposition_table
from ..values import Call
from . import arithmetic, indexing, ranks, shapes, windows  # noqa: F401 - they fill the table
from .primitives import formula_for_primitive
from .table import FORMULAS

_SLOW_WHEN_LARGE = re.compile(r"(adaptive_)?max_pool\dd.*|im2col|col2im")
#: In a second derivative, eager gives the input of these a gradient of zeros, rather than none.
_ONLY_COMPARES = re.compile(r"(hardshrink|softshrink|hardtanh|leaky_relu|threshold)_backward")
#: And so it does for these, whose backwards do not read their input at all.
_IGNORES_INPUT = re.compile(
    r"(_?adaptive_|fractional_)?(avg|max)_pool\dd(_with_indices)?|(reflection|replication)_pad\dd"
    r"|nll_loss2d_forward"
)
_MOST_ELEMENTS = 2**13
_SMOOTH = re.compile(
    r"_?upsample_(nearest|nearest_exact|linear|bilinear|trilinear|bicubic)\dd|replication_pad\dd"
    r"|(_adaptive_)?avg_pool\dd|im2col|col2im|take|masked_scatter|repeat"
    r"|index_fill|index_put|multi_margin_loss"
)


def formula_for(op: OpOverload[..., Any]) -> Callable[..., Any] | None:
    formula = _find_formula(op)
    if not (formula and _ONLY_COMPARES.fullmatch(base_name(op))):
        return formula

    def with_edge(grad: torch.Tensor, x: torch.Tensor, *rest: Any) -> Any:
        return torch.ops.aten.copy(x, formula(grad, x, *rest))

    return with_edge


def _find_formula(op: OpOverload[..., Any]) -> Callable[..., Any] | None:
    if op.namespace == "prims":
        return formula_for_primitive(op)
    name = base_name(op)
    overload = f"{name}.{op._schema.overload_name or 'default'}"
    if op.namespace == "aten" and (own := FORMULAS.get(overload) or FORMULAS.get(name)):
        return own
    if name.endswith("_copy") and (view := twin_of(op, name.removesuffix("_copy"))):
        return view if view.is_view else None
    if torch.Tag.nondeterministic_seeded in op.tags or op.is_view:
        return None
    return decomposition_table().get(op)


def suits_library(call: Call) -> bool:
    """Whether the library is faster than the formula on a tensor this large, or differs from it."""
    # The library's backward rounds coordinates to a half type, so it would credit other pixels.
    if base_name(call.op).startswith("grid_sampler"):
        return call.results[0].dtype in (torch.float16, torch.bfloat16)
    if not _SLOW_WHEN_LARGE.fullmatch(base_name(call.op)):
        return False
    elements = constant_or_self(math.prod(call.arguments[0].sizes))
    return not isinstance(elements, int) or elements > _MOST_ELEMENTS


def has_eagers_gradient(op: OpOverload[..., Any]) -> bool:
    """Whether its formula has no kink, and is differentiated in place of recording a backward."""
    return op.namespace == "aten" and bool(_SMOOTH.fullmatch(base_name(op)))


def has_flat_gradient(op: OpOverload[..., Any]) -> bool:
    """Whether eager's gradient has an edge to an input that it does not depend on."""
    return op.namespace == "aten" and bool(_IGNORES_INPUT.fullmatch(base_name(op)))


def reads_statistics(op: OpOverload[..., Any]) -> bool:
    """Whether it is a backward whose formula may use a forward's results that have no gradient."""
    return "backward" in base_name(op) and not base_name(op).startswith(("log_sigmoid", "nll_loss"))
