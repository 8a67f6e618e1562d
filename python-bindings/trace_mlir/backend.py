"""The `torch.compile` backend."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from . import _native, fallbacks, record
from . import torch_internals as internals
from .checkpoints import use_eager_checkpoints
from .constants import check_for_backward
from .dynamo_internals import compile_lock, intercept
from .errors import NotPolynomial, Unsupported
from .graph import ImportedGraph, import_graph, read_as_numbers
from .held_tensors import compile_with_held, held_tensors
from .list_arguments import compile_unpacked, has_list_argument
from .obstacles import find_obstacles, has_python
from .options import OPTIONS, check_options
from .pieces import can_cut_around, compile_in_pieces
from .routing import Router

#: Those that Inductor has. There is nothing to tune, so they differ only in using CUDA graphs.
_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
#: How many shapes of one graph are compiled, where one trace cannot serve them all.
_MAX_SHAPES = 64

_latest: tuple[str, _native.CompileOptions] | None = None


def last_traces() -> dict[str, str]:
    """The IR of the graph that was compiled last, after each stage and in both directions."""
    return dict(_native.compile_stages(*_latest)) if _latest else {}


class _Graph:
    """One of Dynamo's graphs, and the ways to run it."""

    def __init__(self, module: fx.GraphModule, options: dict[str, Any]) -> None:
        self.module, self.options = module, options
        self._check_constants = check_for_backward()

    def compile(self, arguments: Sequence[Any], symbolic: bool) -> Callable[..., Any]:
        with record.timing("import"):
            imported = import_graph(self.module, arguments, symbolic)
        try:
            with record.timing("compiler"):
                return self._load(imported)
        except _native.CompileError as error:
            # Sizes that are equal only by Dynamo's guards look different to the verifier.
            kind = NotPolynomial if "trace.hints" in imported.source else Unsupported
            if kind is Unsupported and any(map(self.options.get, ("passes", "plugins", "cpu"))):
                raise
            raise kind(f"compiling it failed: {error}") from error

    def _load(self, imported: ImportedGraph) -> Callable[..., Any]:
        global _latest
        options = _native.CompileOptions(
            cuda=imported.device.type == "cuda" or _native.driver_uses_host_memory(),
            device_index=imported.device.index,
            threads=torch.get_num_threads(),
            verify=fallbacks.is_strict(),
            **{name: value for name, value in self.options.items() if name != "cuda_graphs"},
        )
        _latest = imported.source, options
        if self._check_constants:
            imported.host_functions[_native.BEFORE_BACKWARD] = self._check_constants

        def run_eagerly(reason: str, *arguments: Any) -> Any:
            fallbacks.report_graph(self.module, reason)
            return self.module(*arguments)

        def compiled(fallback: Callable[..., Any]) -> _native.CompiledGraph:
            graph = _native.CompiledGraph(
                imported.source,
                options,
                imported.constants,
                imported.host_functions,
                fallback,
                bool(self.options.get("cuda_graphs")),
            )
            record.note_trace(imported.source, options)
            return graph

        boundary, grad_mode = imported.boundary, imported.grad_mode
        is_plain = grad_mode is None and not imported.grad_arguments and not imported.turns_grad_on
        if boundary.is_direct and is_plain:
            return compiled(run_eagerly)
        graph: Callable[..., Any] = compiled(lambda reason, *_: reason)
        if imported.turns_grad_on:
            graph = torch.enable_grad()(graph)

        def run(*arguments: Any) -> Any:
            if any(internals.has_hooks(arguments[index]) for index in imported.grad_arguments):
                return run_eagerly("it differentiates by an input that has hooks", *arguments)
            results = graph(*arguments)
            if isinstance(results, str):
                return run_eagerly(results, *arguments)
            outputs = boundary.finish(arguments, results)
            if grad_mode is not None:
                torch.set_grad_enabled(grad_mode)
            return outputs

        return run

    def fall_back(self, failure: Unsupported) -> Callable[..., Any]:
        fallbacks.report_graph(self.module, failure, failure.line)
        return self.module.forward

    def compile_whole(self, arguments: Sequence[Any]) -> Callable[..., Any] | None:
        """None if it is to be cut into pieces."""
        try:
            return self.compile(arguments, symbolic=True)
        except NotPolynomial:
            return None if find_obstacles(self.module) else self.compile_each_shape()
        except Unsupported as failure:
            can_cut = can_cut_around(failure) or find_obstacles(self.module)
            return None if can_cut else self.fall_back(failure)

    def compile_each_shape(self) -> Callable[..., Any]:
        compiled: dict[Any, Callable[..., Any]] = {}
        numbers = read_as_numbers(self.module)

        def variant(key: Any, arguments: Sequence[Any]) -> Callable[..., Any]:
            if key not in compiled:
                if len(compiled) == _MAX_SHAPES:
                    reason = f"it needs a trace for each shape, and has had {_MAX_SHAPES}"
                    return self.fall_back(Unsupported(reason))
                try:
                    compiled[key] = self.compile(arguments, symbolic=False)
                except Unsupported as failure:
                    compiled[key] = self.fall_back(failure)
            return compiled[key]

        def run(*arguments: Any) -> Any:
            key = (
                *(
                    (x.shape, x.stride(), x.requires_grad) if isinstance(x, torch.Tensor) else x
                    for x in arguments
                ),
                *(repr(arguments[index].item()) for index in numbers),
            )
            if (function := compiled.get(key)) is None:
                with compile_lock:
                    function = variant(key, arguments)
            return function(*arguments)

        return run

    def compile_piece(self, examples: Sequence[Any], computed: Sequence[int]) -> Callable[..., Any]:
        """No guard covers the `computed` arguments, and an update may have changed an example."""
        others = self.compile_each_shape()
        try:
            expected = self.compile(examples, symbolic=True)
        except NotPolynomial:
            return others
        tensors = [index for index in computed if isinstance(examples[index], torch.Tensor)]
        flags = [examples[index].requires_grad for index in tensors]

        def piece(*arguments: Any) -> Any:
            as_expected = [arguments[index].requires_grad for index in tensors] == flags
            return (expected if as_expected else others)(*arguments)

        return piece


def _own_options(options: dict[str, Any]) -> dict[str, Any]:
    """Without those that are left over from compiling with Inductor."""
    others = sorted(filter(internals.is_inductor_option, set(options) - set(OPTIONS)))
    own = {name: value for name, value in options.items() if name not in others}
    check_options("Trace", own, OPTIONS)
    if others:
        warnings.warn(f"Trace ignores Inductor's options: {', '.join(others)}", stacklevel=2)
    return own


def compile_graph(
    module: fx.GraphModule,
    arguments: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(..., backend="trace")` calls for each graph."""
    settings = _own_options(options or {})
    if mode not in (None, *_MODES):
        raise ValueError(f"Trace has no mode {mode!r}; it has {', '.join(_MODES)}")
    if mode in ("reduce-overhead", "max-autotune"):
        settings = {**settings, "cuda_graphs": True}
    _router.review(has_backwards=any(module.children()))
    again = functools.partial(compile_graph, mode=mode, options=options)
    if has_list_argument(module, arguments):
        return compile_unpacked(module, arguments, again)
    if held_tensors(module):
        return compile_with_held(module, arguments, again)
    use_eager_checkpoints(module)
    if not has_python(module) and (whole := _Graph(module, settings).compile_whole(arguments)):
        return whole
    return compile_in_pieces(
        module, arguments, lambda piece, *rest: _Graph(piece, settings).compile_piece(*rest)
    )


# `torch.compiler.reset` calls this.
vars(compile_graph)["reset"] = fallbacks.forget_warnings
_router = Router(compile_graph)
intercept(_router)
