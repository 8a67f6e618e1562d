"""Imports a hook on an intermediate as a `trace.hook`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from .bodies import RunGraph
from .errors import Unsupported
from .functions import FunctionImporter
from .gradients import reaches_any
from .ir import Block, quote
from .regions import Hook, add_hook, like
from .values import Var, tensors_in


class HookImporter:
    def __init__(self, functions: FunctionImporter) -> None:
        self._functions = functions
        self._emitter, self._recorder = functions.emitter, functions.recorder
        self.added: list[Hook] = []
        self._tensors: list[torch.Tensor] = []
        self.host_functions: dict[str, Callable[..., Any]] = {}

    def add_traced(
        self, tensor: torch.Tensor, body: fx.GraphModule, captures: Sequence[Any], run: RunGraph
    ) -> torch.Tensor:
        def emit(gradient: torch.Tensor) -> Var:
            result = run(body, [gradient, *captures])
            return self._recorder.var_of(gradient if result is None else result)

        self._add(tensor, emit, body, captures)
        return tensor

    def add_opaque(self, tensor: torch.Tensor, hook: Callable[..., Any]) -> None:
        name = getattr(hook, "__name__", type(hook).__name__)
        if name in self.host_functions:
            name = f"{name}.{len(self.host_functions)}"

        def call(gradient: torch.Tensor) -> list[torch.Tensor]:
            result = hook(gradient)
            if not isinstance(result, torch.Tensor | None):
                raise TypeError(f"the hook {name} returned a {type(result).__name__}")
            return [gradient if result is None else result]

        def emit(gradient: torch.Tensor) -> Var:
            emitter, operand = self._emitter, self._recorder.var_of(gradient)
            result, kind = like(operand), emitter.syntax.type(operand)
            layouts = ", ".join(emitter.layout_attributes([operand], [result]))
            text = f"opaque_call {quote(name)}({operand.name}) {{{layouts}}} : ({kind}) -> ({kind})"
            emitter.block.add([result], text, emitter.location)
            return result

        self.host_functions[name] = call
        self._add(tensor, emit, hook, [])

    def note_grad(self, outputs: Any, *_: Any, **__: Any) -> None:
        """Takes the arguments of `torch.autograd.grad`."""
        for hook, tensor in zip(self.added, self._tensors, strict=True):
            hook.runs_in_graph |= reaches_any(tensors_in(outputs), [tensor])

    def _add(
        self,
        tensor: torch.Tensor,
        emit: Callable[[torch.Tensor], Var],
        body: Callable[..., Any],
        captures: Sequence[Any],
    ) -> None:
        emitter, recorder, location = self._emitter, self._recorder, self._emitter.location
        var = recorder.var_of(tensor)
        if not (emitter.tracks_grad and tensor.requires_grad) or (
            var.memory.argument is not None and not var.view
        ):
            raise Unsupported("a hook is put on an input, or inside a Function")
        block = Block(emitter.syntax, emitter.block, backward=True)
        with self._functions.in_backward(block):
            gradient = self._functions.make_cotangent(block, tensor)
            operand = recorder.var_of(gradient)
            result = emit(gradient)
        if emitter.syntax.type(result) != emitter.syntax.type(var):
            raise Unsupported("a hook changes its gradient's size or type")
        add_hook(emitter.block, var, block, operand, result, location)
        self._functions.note_references(block, [])
        var.has_own_history = True
        var.memory.has_hooked_view |= tensor._is_view()
        position = len(emitter.block.lines) - 1
        self.added.append(Hook(var, var.memory.writes, body, recorder.to_vars(captures), position))
        self._tensors.append(tensor)
