"""Listens to Dynamo while it traces for this backend."""

from __future__ import annotations

import inspect
import types
import weakref
from typing import Any

import torch

from . import dynamo_internals as dynamo
from . import record
from .decorators import is_marked
from .dynamo_internals import Frame, Variable
from .record import Kind
from .route_functions import misjudged_state, route_function
from .route_hooks import route_hook


class Router:
    """Listens to Dynamo on behalf of one backend, and of the callables that wrap it."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._wrappers: weakref.WeakSet[Any] = weakref.WeakSet()

    def serves(self, backend: Any) -> bool:
        return backend in self._wrappers or self._wraps_backend(backend, depth=5)

    def _wraps_backend(self, value: Any, depth: int) -> bool:
        if value is self._backend or (isinstance(value, str) and value == "trace"):
            return True
        if depth == 0 or not callable(value) or isinstance(value, type | torch.nn.Module):
            return False
        held = [*getattr(value, "__dict__", {}).values(), getattr(value, "func", None)]
        if inspect.ismethod(value):  # as for DistributedDataParallel
            held += getattr(value.__self__, "__dict__", {}).values()
        for cell in getattr(value, "__closure__", None) or ():
            held += [cell.cell_contents] if cell != types.CellType() else []
        return any(self._wraps_backend(item, depth - 1) for item in held)

    def review(self, has_backwards: bool) -> None:
        """From the backend: have the frame traced again if a route in it may be wrong."""
        frame = dynamo.current_frame()
        if frame and frame.backend and not self.serves(frame.backend):
            self._wrappers.add(frame.backend)
            if has_backwards:
                frame.restart()
        if frame and (
            frame.misjudged_containers() or frame.misjudged_hooks() or misjudged_state(frame)
        ):
            frame.restart()

    def function(self, frame: Frame, cls: Any, args: Any, kwargs: Any) -> Variable:
        return route_function(frame, cls, args, kwargs)

    def function_dropped(self, frame: Frame, cls: Any) -> None:
        remedy = f"Decorate {cls.__name__} with @trace_mlir.function."
        if not is_marked(cls):
            reason = f"{cls.__name__}: Dynamo cannot trace it"
            record.note(Kind.EAGER_FUNCTION, reason, remedy, frame.line())

    def hook(self, frame: Frame, tensor: Variable, hook: Variable) -> Variable:
        return route_hook(frame, tensor, hook)

    def may_trace_grad(self, frame: Frame) -> bool:
        # Dynamo would run the engine on fake tensors, and with it the user's Python.
        return not (frame.is_in_subgraph or frame.has_python())

    def graph_break(self, reason: str, line: dynamo.Line) -> None:
        lines = [line.strip() for line in reason.splitlines()]

        def field(label: str) -> list[str]:
            return [line.removeprefix(label) for line in lines if line.startswith(label)]

        remedy = " ".join(field("Hint: ")[:1]) or "Move this line out of the compiled function."
        explanation = " ".join(field("Explanation: ")[:1] or lines[:1])
        record.note(Kind.GRAPH_BREAK, explanation, remedy, line)

    def recompile_limit(self, code: types.CodeType) -> None:
        record.note(
            Kind.RECOMPILE_LIMIT,
            f"{code.co_name} was compiled too often, and new cases of it run in eager",
            'Find what changes with TORCH_LOGS="recompiles", and pass it as a tensor.',
            (code.co_filename, code.co_firstlineno),
        )
