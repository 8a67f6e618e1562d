"""The sources of a Function's two directions: Dynamo's graphs of them, or their own Python."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.autograd import Function
from torch.autograd.function import FunctionCtx
from torch.overrides import TorchFunctionMode

from . import torch_internals as internals
from .errors import Unsupported
from .functions import Forward, FunctionImporter
from .ir import quote
from .kinds import backward_of, has_setup_context, is_once_differentiable
from .values import leaves, tensors_in

RunGraph = Callable[[fx.GraphModule, Sequence[Any]], Any]
#: A backward may apply its own Function, so those in backwards are followed only this far.
_MAX_NESTING = 3


class DynamoBody:
    def __init__(self, application: internals.FunctionApplication, run: RunGraph) -> None:
        if application.unknown_options:
            raise Unsupported(f"a Function uses {', '.join(application.unknown_options)}")
        self._application, self._run = application, run
        self.operands: Sequence[Any] = application.operands
        self._saved: Sequence[Any] = ()

    def forward(self) -> Forward:
        application = self._application
        result, self._saved = self._run(application.forward, self.operands)
        outputs = [
            index
            for index, value in enumerate(leaves(result))
            if isinstance(value, torch.Tensor) and application.is_output(index)
        ]
        checked = tensors_in([self._saved[index] for index in application.version_checked])
        return Forward(result, outputs, application.non_differentiable, checked)

    def backward(self, cotangents: list[torch.Tensor | None]) -> list[Any]:
        return list(leaves(self._run(self._application.backward, [*cotangents, *self._saved])))


class _Context(FunctionCtx):
    to_save = ()
    non_differentiable = ()

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return tuple(self.to_save)


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype.is_floating_point


class PythonBody:
    def __init__(
        self,
        importer: FunctionImporter,
        function: type[Function],
        operands: Sequence[Any],
        nesting: int = 0,
    ) -> None:
        self._importer, self._function, self._nesting = importer, function, nesting
        self.operands = operands
        # Inside a backward, what will require grad is not known yet.
        self._context = _Context(
            tuple(_is_float(x) and (nesting > 0 or x.requires_grad) for x in operands)
        )

    def _call_forward(self) -> Any:
        function, operands = self._function, self.operands
        if has_setup_context(function):
            bound = inspect.signature(function.forward).bind(*operands)
            bound.apply_defaults()
            result = function.forward(*bound.args)
            function.setup_context(self._context, bound.args, result)
            return result
        return function.forward(self._context, *operands)

    def forward(self) -> Forward:
        run, recorder, context = self._importer.emitter.run, self._importer.recorder, self._context
        # What a forward's own use of autograd saves is not saved for the graph's backward.
        with internals.saved_tensor_hooks_running(False):
            result = run(self._call_forward)
        returned = list(result) if isinstance(result, tuple) else [result]
        outputs = [i for i, value in enumerate(returned) if isinstance(value, torch.Tensor)]
        constants = [i for i in outputs if _is_among(returned[i], context.non_differentiable)]
        for index in outputs:
            value = returned[index]
            if _is_among(value, self.operands):
                if not _is_among(value, getattr(context, "dirty_tensors", ())):
                    returned[index] = run(value.view_as, value)
            elif value.requires_grad:
                returned[index] = run(value.detach)
                # If it was saved, that is now the result.
                recorder.bind(value, recorder.var_of(returned[index]))
        result = tuple(returned) if isinstance(result, tuple) else returned[0]
        return Forward(result, outputs, constants, tensors_in(context.saved_tensors))

    def backward(self, cotangents: list[torch.Tensor | None]) -> list[Any]:
        importer, name = self._importer, self._function.__name__
        if self._nesting == _MAX_NESTING:
            message = f"{name} is applied {_MAX_NESTING} backwards deep, where Trace stops"
            return _Refusal(importer, self.operands, [], message).backward(cotangents)
        backward = backward_of(self._function)
        tracer = _BackwardTracer(importer, self._nesting)
        with internals.functions_applied_by(tracer.apply), torch.enable_grad(), tracer:
            result = backward(self._context, *cotangents)
        gradients = list(result) if isinstance(result, tuple) else [result]
        gradients = gradients[: len(self.operands)]
        if is_once_differentiable(backward):
            message = (
                "trying to differentiate twice a function that was marked with"
                f" @once_differentiable ({name})"
            )
            sources = list(filter(_is_float, cotangents))
            refusal = _Refusal(importer, sources, gradients, message)
            return list(importer.apply_with_backward(refusal, tensors_in(sources)))
        return gradients


def _is_among(value: Any, others: Sequence[Any]) -> bool:
    return any(value is other for other in others)


class _Refusal:
    """Passes `values` on as if they depended on the operands. Differentiating that raises."""

    def __init__(
        self, importer: FunctionImporter, operands: Sequence[Any], values: list[Any], message: str
    ) -> None:
        self._emitter, self._values, self._message = importer.emitter, values, message
        self.operands = operands

    def forward(self) -> Forward:
        result = tuple(None if x is None else self._emitter.run(x.clone) for x in self._values)
        return Forward(result, [i for i, x in enumerate(result) if x is not None], [], [])

    def backward(self, cotangents: list[torch.Tensor | None]) -> list[Any]:
        emitter = self._emitter
        never = emitter.run(torch.full, (), False, device=emitter.device)
        condition = emitter.block.use(emitter.recorder.var_of(never))
        emitter.block.add([], f"assert {condition}, {quote(self._message)}", emitter.location)
        return [
            emitter.run(torch.zeros, x.shape, dtype=x.dtype, device=x.device)
            if _is_float(x)
            else None
            for x in self.operands
        ]


class _BackwardTracer(TorchFunctionMode):
    """Emits a backward as eager records it under `create_graph=True`.

    The grad mode is the one that the backward's own code sets. No fake tensor gets a history.
    """

    def __init__(self, importer: FunctionImporter, nesting: int) -> None:
        self._importer, self._nesting = importer, nesting

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is internals.SET_GRAD_ENABLED:
            return func(*args, **kwargs)
        return self._emit(lambda *a, **k: self._importer.emitter.run(func, *a, **k), args, kwargs)

    def _emit(self, emit: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        is_recorded = torch.is_grad_enabled()
        with torch.no_grad():
            if is_recorded:
                return emit(*args, **kwargs)
            originals: dict[int, torch.Tensor] = {}

            def detach(value: Any) -> Any:
                if type(value) in (list, tuple):
                    return type(value)(map(detach, value))
                if not _is_float(value):
                    return value
                detached = self._importer.emitter.run(value.detach)
                originals[id(detached)] = value
                return detached

            result = emit(*detach(args), **{name: detach(x) for name, x in kwargs.items()})
            # An update in place returns the tensor itself, which keeps its history.
            return originals.get(id(result), result)

    def apply(self, function: type[Function], arguments: Sequence[Any]) -> Any:
        importer, is_recorded = self._importer, torch.is_grad_enabled()

        def emit(*operands: Any) -> Any:
            body = PythonBody(importer, function, operands, self._nesting + 1)
            if is_recorded:
                return importer.apply_with_backward(body, list(filter(_is_float, operands)))
            return body.forward().result

        with internals.functions_applied_by(None), internals.outside_function_mode():
            return self._emit(emit, arguments, {})
