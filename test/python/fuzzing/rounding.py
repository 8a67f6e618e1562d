"""Tells a rounding error from a wrong result, by how far eager moves when it rounds otherwise."""

from math import inf, nan
from zlib import crc32

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

#: These only move or pick elements, so any correct program gives the same bits.
_EXACT = set(
    """clone copy cat stack flip roll gather index index_select where masked_fill neg abs relu
    constant_pad_nd tril triu fill zero full ones_like zeros_like zeros new_zeros empty_like
    scalar_tensor slice_backward select_backward _unsafe_view new_empty_strided amax amin max min
    argmax maximum minimum eq ne lt le gt ge isnan sign sgn threshold_backward""".split()  # noqa: SIM905
)
#: By seed, what NaN, infinity and minus infinity become.
_SWAPS = {1: (nan, nan, nan), 2: (inf, inf, -inf), 3: (-inf, inf, -inf)}
#: These cancel inside, where `tanh` or `erf` is near -1, so each of their steps is moved.
_STEPWISE = {"gelu", "gelu_backward"}
#: Trace adds up to this many terms one after another, so that their errors may all go one way.
_LONGEST_RUN = 512
_MATMULS = {"mm", "bmm", "mv", "dot"}


class Jitter(TorchDispatchMode):
    """Moves the operands and results of arithmetic by up to two units in the last place.

    An operator moves equal values alike, and zeros stay, so faults at ties and kinks still show.
    """

    def __init__(self, seed, matmuls_are_narrow, forward_is_regrouped):
        super().__init__()
        self.phase, self.matmuls_are_narrow = seed * 1.7, matmuls_are_narrow
        # At times an operator moves all values one way, which turns many close comparisons at once.
        self.spread = 0 if seed % 4 == 0 and seed else 1e9 * (1 + self.phase)
        self.swaps = _SWAPS.get(seed % 8)
        self.forward_is_regrouped = forward_is_regrouped

    def _moved(self, tensor, name, terms=1):
        if not tensor.is_floating_point() or tensor._is_zerotensor() or tensor.is_meta:
            return tensor
        is_narrow = self.matmuls_are_narrow and name in _MATMULS and tensor.dtype == torch.float32
        unit = torch.finfo(torch.bfloat16 if is_narrow else tensor.dtype).eps
        if unit < 1e-6:  # half types are added up in float32
            unit *= min(max(terms / 32, 1), _LONGEST_RUN / 32)
        wide = tensor.double()
        mantissa = wide.abs().nan_to_num(0, 0).frexp().mantissa
        shift = (mantissa * self.spread + self.phase + crc32(name.encode())).sin() * 2 * unit
        # A backward adds up the gradients of equal values before it multiplies them.
        if self.swaps and (self.forward_is_regrouped or torch._C._current_graph_task_id() >= 0):
            wide = wide.nan_to_num(*self.swaps)
        return (wide * (1 + shift)).to(tensor.dtype)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name = op._opname.removesuffix("_")
        if op.is_view or name in _EXACT or torch.Tag.inplace_view in op.tags:
            return op(*args, **(kwargs or {}))

        if name in _STEPWISE and args[0].dtype in (torch.float32, torch.float64):
            with self:
                return decomposition_table[op](*args, **(kwargs or {}))

        def move(tensor):
            return self._moved(tensor, name)

        def move_in_place(tensor):
            terms = args[0].numel() // max(tensor.numel(), 1) if name in ("sum", "mean") else 1
            moved = self._moved(tensor, name, terms)
            return tensor if moved is tensor else tensor.copy_(moved)

        kept = int(op._schema.is_mutable)
        moved = tree_map_only(torch.Tensor, move, args[kept:])
        return tree_map_only(
            torch.Tensor, move_in_place, op(*args[:kept], *moved, **(kwargs or {}))
        )


class ExactCancellation(TorchDispatchMode):
    """Gives zeros where a norm's backward leaves only rounding noise, as it does for a mean."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        results = op(*args, **(kwargs or {}))
        if op._opname.endswith("norm_backward") and results[0] is not None and args[0].numel():
            noise = 8 * torch.finfo(args[0].dtype).eps * args[0].abs().max()
            results[0].masked_fill_(results[0].abs() <= noise, 0)
        return results


class NonFiniteWatch(TorchDispatchMode):
    has_seen = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        tensors = [x for x in tree_leaves((args, result)) if isinstance(x, torch.Tensor)]
        tensors = [x for x in tensors if not (x._is_zerotensor() or x.is_meta)]
        self.has_seen |= "empty" not in op._opname and not all(x.isfinite().all() for x in tensors)
        return result


def distance(a, b):
    """Elementwise. It is infinite where only one is NaN, and 0 between equal special values."""
    a, b = a.detach().double(), b.detach().double()
    same = (a == b) | (a.isnan() & b.isnan())
    return (a - b).abs().nan_to_num(inf, inf).masked_fill(same, 0)


def usual_error(expected, unit):
    """What is accepted without asking `Jitter`, given the program's coarsest unit of rounding."""
    size = expected.detach().double().abs().nan_to_num(0, 0)
    return 2 * unit * (size + size.mean().clamp(min=0.1))
