"""Runs a Function on fake tensors, without effects, to learn whether it can be traced."""

from __future__ import annotations

import contextlib
import io
import sys
import threading
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch.autograd import Function
from torch.overrides import TorchFunctionMode

from . import torch_internals as internals
from .errors import Unsupported
from .kinds import backward_of
from .values import map_leaves, tensors_in


class _SkipCollectives(TorchFunctionMode):
    """A collective fills tensors that exist already, so no size depends on it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.distributed.distributed_c10d":
            return SimpleNamespace(wait=lambda: True)
        return func(*args, **(kwargs or {}))


class _RefuseValues(internals.TorchDispatchMode):  # type: ignore[no-untyped-call]
    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.namespace == "c10d":
            raise Unsupported("communicates through a process group's own methods")
        masks = op is not torch.ops.aten.index.Tensor or any(
            index.dtype in (torch.bool, torch.uint8) for index in tensors_in(args[1:])
        )
        is_literal = bool(args) and getattr(args[0], "constant", None) is not None
        if (torch.Tag.data_dependent_output in op.tags and not is_literal) or (
            torch.Tag.dynamic_output_shape in op.tags and masks
        ):
            raise Unsupported("depends on a tensor's values")
        return op(*args, **(kwargs or {}))


class _SpareRealTensors(internals.TorchDispatchMode):  # type: ignore[no-untyped-call]
    """A fake mode really runs `count.add_(1)`, when none of its operands is a fake."""

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op._schema.is_mutable and args and not isinstance(args[0], internals.FakeTensor):
            args = (_twin(args[0], with_grad=False), *args[1:])
        return op(*args, **(kwargs or {}))


class _OtherThreadsOutput:
    """Stands in for `sys.stdout`, and drops what this thread prints."""

    def __init__(self) -> None:
        self._stream, self._thread = sys.stdout, threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        is_own = threading.get_ident() == self._thread
        return getattr(io.StringIO() if is_own else self._stream, name)


@contextlib.contextmanager
def without_effects(fake_mode: internals.FakeTensorMode) -> Iterator[None]:
    with (
        contextlib.redirect_stdout(_OtherThreadsOutput()),
        internals.accepting_real_tensors(fake_mode),
        _SkipCollectives(),
        _SpareRealTensors(),  # type: ignore[no-untyped-call]
    ):
        yield


def _twin(value: Any, with_grad: bool = True) -> Any:
    """A fake of the same kind, which a Function may overwrite."""
    if not isinstance(value, torch.Tensor):
        return value
    twin = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=value.device)
    return twin.requires_grad_().clone() if with_grad and value.requires_grad else twin


def _why(error: Exception) -> str:
    if isinstance(error, Unsupported):
        return str(error)
    return (
        f"cannot run on fake tensors ({type(error).__name__}: {str(error).partition(chr(10))[0]})"
    )


def _run_backward(function: type[Function], arguments: Sequence[Any], outputs: list[Any]) -> None:
    contexts = [output.grad_fn for output in tensors_in(outputs) if output.grad_fn]
    if not contexts:
        return
    cotangents = [None if output is None else torch.empty_like(output) for output in outputs]
    with torch.no_grad():
        gradients = backward_of(function)(contexts[0], *cotangents)
    gradients = gradients if isinstance(gradients, tuple) else (gradients,)
    if len(gradients) < len(arguments) or tensors_in(gradients[len(arguments) :]):
        raise Unsupported("returns the wrong number of gradients")
    for argument, gradient in zip(arguments, gradients, strict=False):
        if gradient is not None and getattr(argument, "requires_grad", True):
            gradient.sum_to_size(argument.shape)


def rehearse(
    function: type[Function],
    arguments: Sequence[Any],
    fake_mode: internals.FakeTensorMode,
    with_backward: bool,
) -> tuple[str | None, str | None]:
    """Why the forward cannot be traced, and why the backward cannot."""
    with (
        fake_mode,
        internals.enable_python_dispatcher(),
        without_effects(fake_mode),
        _RefuseValues(),  # type: ignore[no-untyped-call]
    ):
        twins = [
            map_leaves(_twin, x) if type(x) is tuple or tensors_in(x) else x for x in arguments
        ]
        try:
            result = function.apply(*twins)
        except Exception as error:  # the user's code may fail in any way
            return _why(error), None
        outputs = list(result) if isinstance(result, tuple) else [result]
        if not all(isinstance(output, torch.Tensor | None) for output in outputs):
            return "returns something other than tensors", None
        try:
            if with_backward:
                _run_backward(function, twins, outputs)
        except Exception as error:
            return None, _why(error)
    return None, None
