"""The calls that Trace adds to Dynamo's graph. Run as they are, they do what eager does."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch.autograd import Function

from .dynamo_internals import Boxed
from .rehearsal import without_effects
from .snapshot import Snapshot
from .torch_internals import FakeTensor


class Operand:
    """Stands for the next operand of a node."""


def fill(template: Any, operands: Any) -> Any:
    if isinstance(template, Operand):
        operand = next(operands)
        return operand.value if isinstance(operand, Boxed) else operand
    if type(template) in (list, tuple):
        return type(template)(fill(item, operands) for item in template)
    return template


class WholeFunction:
    """Applies a Function that Dynamo has not looked into."""

    def __init__(
        self, function: type[Function], template: list[Any], is_traceable: bool, state: list[Any]
    ) -> None:
        self.function, self.is_traceable = function, is_traceable
        self.__name__ = function.__name__
        self._template, self._state = template, state
        self.reads_layout = False

    def arguments(self, operands: Any) -> list[Any]:
        arguments: list[Any] = fill(self._template, iter(operands))
        return arguments

    def __call__(self, *operands: Any) -> Any:
        apply: Callable[..., Any] = self.function.apply
        fake = next((x for x in operands if isinstance(x, FakeTensor)), None)
        if fake is None:
            return apply(*self.arguments(operands))
        # Dynamo is only working out the results' sizes.
        state = Snapshot(self._state)
        try:
            with without_effects(fake.fake_mode):
                return apply(*self.arguments(operands))
        finally:
            state.restore()


class OpaqueHook:
    """Registers a hook that is the same in every call, and that a compiled backward can call."""

    __name__ = "opaque_hook"

    def __init__(self, hook: Callable[..., Any]) -> None:
        self.hook = hook

    def __call__(self, tensor: torch.Tensor) -> None:
        tensor.register_hook(self.hook)  # type: ignore[no-untyped-call]


def register_traced_hook(tensor: Any, body: Callable[..., Any], captures: Sequence[Any]) -> None:
    """The body was traced on a tensor, so it has lost its own test for None."""
    tensor.register_hook(lambda gradient: None if gradient is None else body(gradient, *captures))


class TracedHook:
    """Registers a hook that is a graph of the gradient and the captures."""

    __name__ = "traced_hook"

    def __init__(self, body: torch.fx.GraphModule) -> None:
        self.body = body

    def __call__(self, tensor: torch.Tensor, *captures: Any) -> None:
        register_traced_hook(tensor, self.body, captures)


class _Mailbox:
    """Hands on what it is given. Keeping it would tie each hook's captures to every other hook."""

    def __setattr__(self, name: str, hook: Any) -> None:
        with contextlib.suppress(KeyError):
            vars(self).pop(name).hook = hook


class PythonHook:
    """Registers a hook that Dynamo builds after the graph, and then sets on `state`."""

    __name__ = "python_hook"

    def __init__(self, attribute: str, name: str, reads_layout: bool) -> None:
        self._attribute, self._name, self.reads_layout = attribute, name, reads_layout

    def __call__(self, tensor: torch.Tensor, state: Any) -> None:
        slot = vars(state)[self._attribute] = SimpleNamespace()
        object.__setattr__(state, "__class__", _Mailbox)

        def hook(gradient: torch.Tensor) -> Any:
            return slot.hook(gradient)

        hook.__name__ = self._name  # for the engine's messages
        tensor.register_hook(hook)  # type: ignore[no-untyped-call]
