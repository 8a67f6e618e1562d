"""`trace_mlir.export`."""

from __future__ import annotations

import contextlib
import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch

from . import _native
from . import torch_internals as internals
from ._native import Formula, Op
from .capture import Capture, Held, capture
from .dynamo_internals import dims_marked_dynamic, mark_dynamic
from .errors import Unsupported
from .options import check_options, check_path

_OPTIONS = ("passes", "plugins", "cpu")
_DEVICES = ("cpu", "cuda")


class ExportError(RuntimeError):
    """A function cannot be saved. The message names the cause."""


def _example(tensor: torch.Tensor, dynamic: Sequence[int]) -> torch.Tensor:
    """A copy to mark. It is dense, so that its strides follow from its sizes."""
    with torch.inference_mode(False), torch.enable_grad():
        copy = tensor.detach().clone().requires_grad_(tensor.requires_grad)
        copy = copy if tensor.is_leaf else copy.clone()
    mark_dynamic(copy, [*dynamic, *dims_marked_dynamic(tensor)])
    return copy


def _dynamic_dims(
    args: Sequence[torch.Tensor], dynamic: bool | Mapping[int, Sequence[int]]
) -> list[list[int]]:
    if isinstance(dynamic, bool):
        return [list(range(arg.dim())) if dynamic else [] for arg in args]
    dims: list[list[int]] = [[] for _ in args]
    try:
        for index, listed in dynamic.items():
            dims[index] += [range(args[index].dim())[dim] for dim in listed]
    except (AttributeError, IndexError, TypeError) as error:
        raise ValueError(
            "dynamic must be a bool, or map an argument's position to some of its dimensions,"
            f" as in {{0: [0]}}; but it is {dynamic!r}"
        ) from error
    return dims


def _captures_for_ones(
    f: Callable[..., Any], args: Sequence[torch.Tensor], general: Capture
) -> Iterator[Capture]:
    """Dynamo takes each symbol to be 2 or more, so a size of 1 needs a trace of its own."""
    sizes = general.sizes
    for symbol in sizes.places:
        values = {
            other: 1 if other == symbol else args[argument].size(dim)
            for other, (argument, dim) in sizes.places.items()
        }
        smaller = list(args)
        dims: list[list[int]] = [[] for _ in args]
        # A function need not work for these sizes, and then neither does the file.
        with contextlib.suppress(Unsupported, IndexError, RuntimeError):
            for (argument, dim), size in sizes.expressions.items():
                smaller[argument] = smaller[argument].narrow(dim, 0, int(size.subs(values)))
                dims[argument] += [dim] if size.free_symbols - {symbol} else []
            yield capture(f, list(map(_example, smaller, dims)))


class _Store:
    """Numbers and names the tensors that go into the file."""

    def __init__(self, f: Callable[..., Any]) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self._numbers: dict[int, int] = {}
        is_module = isinstance(f, torch.nn.Module)
        owner: Any = f
        named = [*owner.named_parameters(), *owner.named_buffers()] if is_module else []
        self._names = {id(tensor): name for name, tensor in named}

    def formula(self, held: Held) -> Formula:
        if id(held.tensor) not in self._numbers:
            root, *path = re.split(r"_(?:modules|parameters|buffers)_", held.name.rstrip("_"))
            name = str(self._names.get(id(held.tensor)) or ".".join(path) or root)
            if name in self.tensors:
                name = f"{name}.{len(self.tensors)}"
            self._numbers[id(held.tensor)] = len(self.tensors)
            self.tensors[name] = held.tensor
        return Formula(Op.STORED, self._numbers[id(held.tensor)], [])


def _check_calls(program: _native.SavedProgram, traced_on: torch.device, device: str) -> None:
    is_moved = device != traced_on.type and not _native.driver_uses_host_memory()
    for operator, line, texts in program.calls():
        if internals.is_written_in_python(operator):
            raise Unsupported(f"the operator {operator} at {line} needs Python")
        names_device = any(text.startswith(traced_on.type) for text in texts)
        if is_moved and (names_device or not internals.has_kernel(operator, device)):
            raise Unsupported(
                f"the operator {operator} at {line} is tied to {traced_on.type};"
                f" to save for {device}, pass arguments that are on it"
            )


def _compile(
    traced: Capture, device: str, options: Mapping[str, Any], store: _Store
) -> _native.SavedProgram:
    settings = _native.CompileOptions(
        cuda=device == "cuda", threads=torch.get_num_threads(), **options
    )
    program = _native.SavedProgram(traced.graph.source, settings)
    _check_calls(program, traced.graph.device, device)
    program.arguments = [store.formula(x) if isinstance(x, Held) else x for x in traced.arguments]
    program.conditions, program.results = traced.conditions, traced.results
    return program


def export(
    f: Callable[..., Any],
    args: Sequence[torch.Tensor],
    path: str | os.PathLike[str],
    *,
    dynamic: bool | Mapping[int, Sequence[int]] = False,
    devices: Sequence[str] | None = None,
    options: Mapping[str, Any] | None = None,
) -> None:
    """Save a function or a module as one file, with its backward and its parameters.

    `dynamic` lets every size of `args` vary that can, or the listed dimensions of the arguments at
    some positions. `devices` are `"cpu"` or `"cuda"`; by default, that of `args`. `options` are
    those of `torch.compile`. Raises `ExportError` for what would need Python to run.
    """
    if not callable(f):
        raise TypeError(f"f must be a function or a module, but is {f!r}")
    check_path(path)
    if not isinstance(args, tuple | list) or not all(map(torch.is_tensor, args)):
        raise TypeError("args must be a tuple of tensors; bind other values with a lambda")
    check_options("export", options or {}, _OPTIONS)
    try:
        inspect.signature(
            f.forward if isinstance(f, torch.nn.Module) else f, follow_wrapped=False
        ).bind(*args)
    except TypeError as error:
        raise TypeError(f"args do not fit f: {error}") from None
    except ValueError:  # a builtin may have no signature
        pass
    if devices is not None and not (devices and set(devices) <= set(_DEVICES)):
        raise ValueError(f"devices must be a list of 'cpu' or 'cuda', but is {devices!r}")
    name, dims, store = (
        getattr(f, "__name__", type(f).__name__),
        _dynamic_dims(args, dynamic),
        _Store(f),
    )
    try:
        general = capture(f, list(map(_example, args, dims)))
        for (argument, dim), size in general.sizes.expressions.items():
            if dynamic is not True and dim in dims[argument] and not size.free_symbols:
                raise Unsupported(
                    f"args[{argument}].size({dim}) cannot be dynamic: "
                    + ("the example must be 2 or more" if size < 2 else f"the code needs {size}")
                )
        captures = [general, *_captures_for_ones(f, args, general)]
        own = "cuda" if _native.driver_uses_host_memory() else general.graph.device.type
        programs = [
            _compile(traced, device, options or {}, store)
            for device in dict.fromkeys(devices or [own])
            for traced in captures
        ]
    except (Unsupported, _native.CompileError) as error:
        line = getattr(error, "line", None)
        place = f" (at {line[0]}:{line[1]})" if line else ""
        raise ExportError(f"cannot export {name}: {error}{place}") from error
    tensors = list(store.tensors.items())
    _native.write_model(path, name, len(args), general.returns_one_tensor, tensors, programs)
