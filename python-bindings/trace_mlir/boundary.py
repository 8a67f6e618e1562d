"""How a graph's outputs come from the compiled trace's results.

A result owns its memory. An output that aliases an input or another output is made from that
afterwards, so that it aliases what it does in eager.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .errors import Unsupported
from .importer import Hook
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
        wanted = list(
            dict.fromkeys(vars_in([outputs, [hook.captures for hook in self.late_hooks]]))
        )
        self._wanted = set(wanted)
        self._hooked = {hook.tensor for hook in hooks} - self._wanted
        self._sharers = Counter(var.memory for var in wanted)
        self.results: list[Var] = []
        self._inputs: dict[Var, int] = {}
        self._steps: list[Callable[[Values], None]] = []
        self._planned: set[Var] = set()
        for var in wanted:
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
        elif var.view and not var.used_with_grad and not self._is_behind_hook(var):
            self._replay(var)
        else:
            self._share_memory(var)

    def _is_behind_hook(self, var: Var) -> bool:
        """Whether replaying it would pass by a hook that the trace has on a view in between."""
        while var.view and (var := var.view.arguments[0]) not in self._wanted:
            if var in self._hooked:
                return True
        return False

    def _replay(self, var: Var) -> None:
        call = var.view
        assert call is not None
        base = call.arguments[0]
        # The views in between are not outputs, so nobody can watch their gradients.
        if base.view and base not in self._planned and base not in self._wanted:
            self._planned.add(base)
            self._replay(base)
        self._plan(base)
        function, arguments, index = (
            call.bind(),
            self._deferred(call.arguments),
            call.results.index(var),
        )

        def step(values: Values) -> None:
            with torch.set_grad_enabled(call.grad_enabled):
                values.tensors[var] = tensors_in(function(*values.resolve(arguments)))[index]

        self._steps.append(step)

    def _share_memory(self, var: Var) -> None:
        """For an alias with a history of its own: compute it, and then swap its memory."""
        owner = var.memory.owner
        self._plan(owner)
        self.results.append(var)
        geometry = self._deferred((var.sizes, var.strides, var.offset - owner.offset))

        def step(values: Values) -> None:
            sizes, strides, offset = values.resolve(geometry)
            base = values.tensors[owner].detach()
            values.tensors[var].data = base.as_strided(
                sizes, strides, base.storage_offset() + offset
            )

        self._steps.append(step)

    def _register(self, hook: Hook) -> None:
        captures = self._deferred(list(hook.captures))

        def step(values: Values) -> None:
            captured = values.resolve(captures)
            tensor: Any = values.tensors[hook.tensor]
            tensor.register_hook(lambda gradient: hook.body(gradient, *captured))

        self._steps.append(step)
