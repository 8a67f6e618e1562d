"""Tells apart the Python values that a forward, a backward or a hook can reach."""

from __future__ import annotations

import enum
import functools
import numbers
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.autograd import Function

from .symbols import Symbolic, expression_of

_PURE_PACKAGES = {
    *("torch", "builtins", "math", "cmath", "operator", "_operator", "functools", "_functools"),
    *("itertools", "typing", "contextlib", "collections", "numbers", "numpy", "einops"),
}
_IMPURE_MODULES = ("torch.cuda", "torch.backends", "torch.accelerator", "numpy.random")
_PACKAGES_WITH_EFFECTS = {
    *("io", "_io", "posix", "pathlib", "shutil", "tempfile", "subprocess", "multiprocessing"),
    *("socket", "urllib", "http", "queue", "_queue", "_csv", "sqlite3", "shelve"),
}
_IMMUTABLE = (
    *(numbers.Number, str, bytes, type(None), type(...), slice, range, enum.Enum),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format, torch.finfo, torch.iinfo),
)
_CODE = (
    *(type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType),
    *(types.MethodDescriptorType, functools.partial),
)


class Global(NamedTuple):
    namespace: dict[str, Any]
    name: str


def module_name(value: Any) -> str:
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, types.FunctionType):  # `functools.wraps` overwrites `__module__`
        return str(value.__globals__.get("__name__", ""))
    owner = getattr(value, "__objclass__", value)
    return getattr(owner, "__module__", None) or type(value).__module__


def is_library(value: Any) -> bool:
    package = module_name(value).partition(".")[0]
    return package in _PURE_PACKAGES or package in sys.stdlib_module_names


def is_pure(value: Any) -> bool:
    module = module_name(value)
    return module.partition(".")[0] in _PURE_PACKAGES and not module.startswith(_IMPURE_MODULES)


def has_lasting_effects(value: Any) -> bool:
    """Whether using it changes something that a `Snapshot` cannot put back, such as a file."""
    package = module_name(value).partition(".")[0]
    saves = package in ("torch", "numpy") and getattr(value, "__name__", "").startswith("save")
    return saves or package in _PACKAGES_WITH_EFFECTS or isinstance(value, Iterator)


def is_code(value: Any) -> bool:
    return isinstance(value, _CODE) or (
        callable(value) and type(value).__module__.startswith(("torch._ops", "torch._library"))
    )


def is_immutable(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(is_immutable, value))
    return isinstance(value, _IMMUTABLE)


def is_frozen(value: Any) -> bool:
    options = getattr(type(value), "__dataclass_params__", None)
    return isinstance(value, (tuple, *_IMMUTABLE)) or bool(options and options.frozen)


def backward_of(function: type[Function]) -> Any:
    return function.backward if function.vjp is Function.vjp else function.vjp


def has_setup_context(function: type[Function]) -> bool:
    return function.setup_context is not Function.setup_context


def is_once_differentiable(backward: Any) -> bool:
    while isinstance(backward, types.FunctionType):
        if module_name(backward) == Function.__module__:
            return hasattr(backward, "__wrapped__")
        backward = getattr(backward, "__wrapped__", None)
    return False


def is_bound_apply(method: Any) -> bool:
    owner = getattr(method, "__self__", None)
    return (
        getattr(method, "__name__", "") == "apply"
        and isinstance(owner, type)
        and issubclass(owner, Function)
    )


def signature_of(value: Any) -> Any:
    """What tracing a Function can learn of an argument."""
    if not isinstance(value, torch.Tensor):
        if isinstance(value, Symbolic):
            return type(value), expression_of(value)
        return (type(value), repr(value)) if is_immutable(value) else id(value)
    layout = map(expression_of, (*value.shape, *value.stride()))
    return value.dtype, value.device, value.requires_grad, *layout
