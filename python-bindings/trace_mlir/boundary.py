"""How a graph's outputs come from the compiled trace's results.

A result owns its memory. An output that aliases an input or another output is made from that
afterwards, so that it aliases what it does in eager.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _native
from . import torch_internals as internals
from .errors import Unsupported
from .nodes import register_traced_hook
from .regions import Hook
from .symbols import Symbols
from .values import Var, map_leaves, tensors_in, vars_in


class Values:
    """The tensors of one call."""

    def __init__(self, arguments: Sequence[Any], tensors: dict[Var, torch.Tensor]) -> None:
        self.arguments, self.tensors = arguments, tensors

    def resolve(self, tree: Any) -> Any:
        def leaf(item: Any) -> Any:
            if isinstance(item, Var):
                return self.tensors[item]
            return item(self.arguments) if callable(item) else item

        return map_leaves(leaf, tree)


class Boundary:
    def __init__(self, outputs: Sequence[Any], hooks: list[Hook], symbols: Symbols) -> None:
        self._symbols = symbols
        returned = set(vars_in(outputs))
        #: A hook on an output stays a hook, so that it runs before those that the caller adds.
        self.late_hooks = [
            h for h in hooks if h.tensor in returned and h.writes_before == h.tensor.memory.writes
        ]
        if any(hook.runs_in_graph for hook in self.late_hooks):
            raise Unsupported("the graph differentiates through a hooked tensor that it returns")
        self._wanted = dict.fromkeys(vars_in([outputs, [h.captures for h in self.late_hooks]]))
        self._sharers = Counter(var.memory for var in self._wanted)
        self.results: list[Var] = []
        self._inputs: dict[Var, int] = {}
        self._steps: list[Callable[[Values], None]] = []
        self._planned: set[Var] = set()
        for var in self._wanted:
            self._plan(var)
        for hook in self.late_hooks:
            self._register(hook)
        self._outputs = self._deferred(outputs)
        #: Whether some output is neither a result nor an argument, or gets a hook.
        self.has_steps = bool(self._steps)
        self.is_direct = (
            not self._steps
            and len(outputs) == len(self.results)
            and all(output is result for output, result in zip(outputs, self.results, strict=True))
        )

    def finish(self, arguments: Sequence[Any], results: Sequence[torch.Tensor]) -> Any:
        tensors = dict(zip(self.results, results, strict=True))
        tensors.update((var, arguments[index]) for var, index in self._inputs.items())
        values = Values(arguments, tensors)
        for step in self._steps:
            step(values)
        return values.resolve(self._outputs)

    def _deferred(self, tree: Any) -> Any:
        """The tree with each symbolic value as a function of the arguments."""
        return map_leaves(lambda x: x if isinstance(x, Var) else self._symbols.evaluator(x), tree)

    def _plan(self, var: Var) -> None:
        if var in self._planned:
            return
        self._planned.add(var)
        memory = var.memory
        if memory.argument is not None and var is memory.owner:
            self._inputs[var] = memory.argument
            return
        if memory.written_in_backward and memory.argument is None:
            raise Unsupported("a backward overwrites a tensor that the graph returns")
        if var is memory.owner or (memory.argument is None and self._sharers[memory] == 1):
            self.results.append(var)
            return
        make = (
            self._replay(var, var.writes_before != memory.writes)
            if var.view
            else self._restride(var)
        )
        # Some of its gradient then arises inside the trace, which must compute it as well.
        is_computed = not var.view or var.used_with_grad or var.has_own_history
        if is_computed:
            self.results.append(var)

        def step(values: Values) -> None:
            alias = make(values)
            if is_computed and values.tensors[var].requires_grad:
                _native.take_history(alias, values.tensors[var])
            values.tensors[var] = alias

        self._steps.append(step)

    def _replay(self, var: Var, is_stale: bool) -> Callable[[Values], torch.Tensor]:
        call = var.view
        assert call is not None
        base = call.arguments[0]
        # Nobody can watch the gradient of a view in between, unless it is an output.
        # After an update, eager leads even past those, straight to a detached alias or the owner.
        is_between = base.view and (
            base.view.op is not torch.ops.aten.detach.default
            if is_stale
            else not (base in self._wanted or base.has_own_history)
        )
        make_base = self._replay(base, is_stale) if is_between else None
        if not is_between:
            self._plan(base)
        function, index = call.bind(), call.results.index(var)
        arguments = self._deferred(call.arguments[1:])

        def make(values: Values) -> torch.Tensor:
            tensor = make_base(values) if make_base else values.tensors[base]
            with torch.set_grad_enabled(call.grad_enabled):
                return tensors_in(function(tensor, *values.resolve(arguments)))[index]

        return make

    def _restride(self, var: Var) -> Callable[[Values], torch.Tensor]:
        """For what a Function returned."""
        owner = var.memory.owner
        if var.dtype != owner.dtype:
            raise Unsupported("a Function returns a tensor's memory as another type")
        self._plan(owner)
        geometry = self._deferred((var.sizes, var.strides, var.offset - owner.offset))

        def make(values: Values) -> torch.Tensor:
            sizes, strides, offset = values.resolve(geometry)
            base = values.tensors[owner]
            alias = base.as_strided(sizes, strides, base.storage_offset() + offset)
            if not (var.is_view_from_function and values.tensors[var].requires_grad):
                return alias.detach()
            internals.mark_as_view_from_function(alias)
            return alias

        return make

    def _register(self, hook: Hook) -> None:
        captures = self._deferred(list(hook.captures))

        def step(values: Values) -> None:
            register_traced_hook(values.tensors[hook.tensor], hook.body, values.resolve(captures))

        self._steps.append(step)
