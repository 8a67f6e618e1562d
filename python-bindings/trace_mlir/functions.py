"""Imports a custom Function as a `trace.autograd_function_apply`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from .errors import Unsupported
from .ir import Block
from .operators import Emitter
from .regions import Application
from .values import Var, leaves, tensors_in


class _WithHistory(torch.autograd.Function):
    """Makes tensors depend on others, so that the ops after them see which require grad."""

    @staticmethod
    def forward(ctx: Any, describe: Any, *inputs: torch.Tensor) -> Any:
        return describe(ctx)


_attach: Callable[..., Any] = _WithHistory.apply


def with_history(tensor: torch.Tensor, sources: Sequence[torch.Tensor] = ()) -> torch.Tensor:
    """The tensor, as the result of something that requires grad."""
    with torch.enable_grad():
        result: torch.Tensor = _attach(
            lambda _: tensor, torch.empty((), requires_grad=True), *sources
        )
    return result


def as_results_of(
    inputs: list[torch.Tensor], outputs: list[torch.Tensor], constants: list[int], dirty: list[int]
) -> Sequence[torch.Tensor]:
    """The outputs, with the history that a Function of the inputs gives them."""

    def describe(ctx: Any) -> tuple[torch.Tensor, ...]:
        fresh = [t if i in dirty else t.detach() for i, t in enumerate(outputs)]
        ctx.mark_dirty(*(fresh[index] for index in dirty))
        ctx.mark_non_differentiable(*(fresh[index] for index in constants))
        return tuple(fresh)

    attached: Sequence[torch.Tensor] = _attach(describe, *inputs)
    return attached


@dataclass
class Forward:
    """What a forward did."""

    #: A tensor, or a tuple.
    result: Any
    #: The positions in the result that the backward has a cotangent for.
    outputs: list[int]
    non_differentiable: list[int]
    #: What it gave to `save_for_backward`.
    checked: list[torch.Tensor]


class Body(Protocol):
    """A Function's two directions. Running one on fake tensors emits its ops."""

    operands: Sequence[Any]

    def forward(self) -> Forward: ...

    def backward(self, cotangents: list[torch.Tensor | None]) -> list[Any]:
        """A gradient or None for each operand."""


class FunctionImporter:
    def __init__(self, emitter: Emitter) -> None:
        self.emitter, self.recorder = emitter, emitter.recorder
        #: The Function that was emitted last with its backward.
        self.latest: Application | None = None

    def adopt(
        self,
        tensor: torch.Tensor,
        result: Var,
        inputs: list[Var],
        earlier: list[Var],
        inner: Var | None = None,
    ) -> Var:
        """Make a Function's output, which was `inner` inside it, stand for `result` from now on."""
        memory = (inner or self.recorder.var_of(tensor)).memory
        result.memory = memory
        if any(memory is other.memory for other in (*inputs, *earlier)):
            memory.hidden_aliases.append(memory.writes)
        else:
            memory.owner = result
        return self.recorder.bind(tensor, result)

    @contextlib.contextmanager
    def in_backward(self, block: Block) -> Iterator[None]:
        with self.emitter.inside(block), self.recorder.outside_forward(), torch.no_grad():
            yield

    def make_cotangent(self, block: Block, output: torch.Tensor) -> torch.Tensor:
        cotangent = torch.empty(output.shape, dtype=output.dtype, device=output.device)
        block.define(self.recorder.bind(cotangent, Var(cotangent)))
        return cotangent

    def note_references(self, block: Block, saved: Sequence[Var]) -> None:
        """Note what a backward reads by reference, and what it overwrites."""
        for var in block.captures:
            if var not in saved or var in block.written:
                var.memory.references.append(var.memory.writes)
        for var in block.written:
            var.memory.written_in_backward = True
            if var.memory.argument is not None and var is not var.memory.owner:
                raise Unsupported("a backward overwrites a view of an input")

    def apply(self, body: Body) -> Any:
        """Emit a Function as eager records it: with its backward only if that can be needed."""
        differentiable = [x for x in body.operands if getattr(x, "requires_grad", False)]
        if self.emitter.tracks_grad and torch.is_grad_enabled() and differentiable:
            return self.apply_with_backward(body, differentiable)
        with torch.no_grad():
            return body.forward().result

    def apply_with_backward(self, body: Body, differentiable: list[torch.Tensor]) -> Any:
        emitter, recorder, location = self.emitter, self.recorder, self.emitter.location
        application = Application(emitter.block)
        with emitter.inside(application.forward), torch.no_grad():
            forward = body.forward()
        # An operand that neither direction uses still gives the results a history.
        application.forward.uses(recorder.to_vars(differentiable))
        returned = list(leaves(forward.result))
        with self.in_backward(application.backward):
            cotangents = [
                self.make_cotangent(application.backward, x) if i in forward.outputs else None
                for i, x in enumerate(returned)
            ]
            application.cotangents = recorder.to_vars(tensors_in(cotangents))
            pairs = zip(body.operands, body.backward(cotangents), strict=True)
            application.gradients = self._fit_gradients(
                [(x, dx) for x, dx in pairs if any(x is wanted for wanted in differentiable)]
            )
        self.note_references(application.backward, recorder.to_vars(forward.checked))
        emitter.location = location

        inputs = [x for x in body.operands if isinstance(x, torch.Tensor)]
        outputs = [returned[position] for position in forward.outputs]
        constants = [i for i, at in enumerate(forward.outputs) if at in forward.non_differentiable]
        results = self._finish(application, inputs, outputs, constants)
        for tensor in forward.checked:
            recorder.note_saved(tensor)
        for position, result in zip(forward.outputs, results, strict=True):
            returned[position] = result
        return tuple(returned) if isinstance(forward.result, tuple | list) else returned[0]

    def _finish(
        self,
        application: Application,
        inputs: list[torch.Tensor],
        outputs: list[torch.Tensor],
        constants: list[int],
    ) -> Sequence[torch.Tensor]:
        """Emit the op, and return the outputs with the history that it gives them."""
        var_of = self.recorder.var_of
        # An input that the forward overwrites and returns, perhaps as an alias, is marked dirty.
        written = {var_of(t).memory: t for t in inputs if var_of(t) in application.forward.written}
        dirty = []
        for index, output in enumerate(outputs):
            target = written.get(var_of(output).memory)
            if target is not None and (target.shape, target.stride()) == (
                output.shape,
                output.stride(),
            ):
                dirty.append(index)
                outputs[index] = target
        inner, operands = self.recorder.to_vars(outputs), self.recorder.to_vars(inputs)
        results = application.finish(inner, constants, dirty, self.emitter.location)
        self.latest = application
        attached = as_results_of(inputs, outputs, constants, dirty)
        for var in operands:
            var.used_with_grad = True
        for index, tensor in enumerate(attached):
            if index not in dirty:
                self.adopt(tensor, results[index], operands, inner[:index], inner[index])
                results[index].is_view_from_function = (
                    outputs[index]._is_view() or inner[index] in operands
                )
        return attached

    def _fit_gradients(self, pairs: list[tuple[torch.Tensor, Any]]) -> dict[Var, Var]:
        """Sum and cast each gradient to its input's type, as the engine does."""
        run, fitted = self.emitter.run, dict[Var, torch.Tensor]()
        for operand, gradient in pairs:
            if gradient is None:
                continue
            if gradient.shape != operand.shape:
                gradient = run(gradient.sum_to_size, operand.shape)
            gradient = run(gradient.to, operand.dtype)
            var = self.recorder.var_of(operand)
            fitted[var] = run(torch.add, fitted[var], gradient) if var in fitted else gradient
        return {var: self.recorder.var_of(gradient) for var, gradient in fitted.items()}
