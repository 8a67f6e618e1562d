"""Builds the ops that have regions."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .ir import Block, index_array
from .values import Memory, Var


@dataclass
class Hook:
    tensor: Var
    writes_before: int
    #: Takes the gradient and the captures.
    body: Callable[..., Any]
    captures: Sequence[Any]
    #: Its op's position in the trace.
    line: int
    #: Whether an `autograd.grad` in the graph may run it.
    runs_in_graph: bool = False


def like(var: Var) -> Var:
    """A tensor of the same type and layout, in memory of its own."""
    twin = copy.copy(var)
    twin.memory, twin.view, twin.used_with_grad = Memory(twin), None, False
    return twin


def store(block: Block, value: Var, target: Var, with_grad: bool, location: str) -> None:
    """Overwrite `target`, and note what that writes outside the block."""
    attributes = "" if with_grad else "{no_grad}"
    operands = f"{block.use(value)} into {block.use(target)}"
    block.add([], f"store {operands} {attributes} : {block.syntax.type(target)}", location)
    while target.block is block and target.view:
        target = target.view.arguments[0]
    if target.block is not block or block.parent is None:
        block.written.setdefault(target)


class Application:
    """A `trace.autograd_function_apply` while its regions are being filled."""

    def __init__(self, parent: Block) -> None:
        self.parent = parent
        self.forward = Block(parent.syntax, parent)
        self.backward = Block(parent.syntax, self.forward, backward=True)
        self.cotangents: list[Var] = []
        self.gradients: dict[Var, Var] = {}
        #: Whether the backward is given no zeros in place of absent cotangents.
        self.skips_absent = False
        self.constants: list[int] = []
        self._regions = ""

    def finish(
        self,
        outputs: Sequence[Var],
        non_differentiable: Sequence[int],
        dirty: Sequence[int],
        location: str,
    ) -> list[Var]:
        """Add the op to the parent, and return its results there."""
        parent, forward, backward = self.parent, self.forward, self.backward
        # What the forward overwrites leaves it as further results, which the parent stores.
        updated = [var for var in forward.written if var not in [outputs[index] for index in dirty]]
        yielded = [*outputs, *updated]
        for var in updated:
            self.cotangents.append(like(var))
            backward.define(self.cotangents[-1])
        constants = [*non_differentiable, *range(len(outputs), len(yielded))]

        for gradient in self.gradients.values():
            backward.use(gradient)
        forward.uses(self.gradients)
        forward.end("yield", [*yielded, *backward.captures], location)
        backward.end("yield", [self.gradients.get(var) for var in forward.captures], location)
        results = [like(var) for var in yielded]
        self.constants = constants
        self._regions = f"fwd{forward.region()} bwd{backward.region(after=self.cotangents)}"
        self.add(list(forward.captures), results, location)
        for index in (*dirty, *range(len(outputs), len(yielded))):
            store(parent, results[index], yielded[index], index not in constants, location)
        return results[: len(outputs)]

    def add(self, operands: list[Var], results: list[Var], location: str) -> None:
        """Add the finished regions to the parent. They are isolated, so that can be repeated."""
        parent, syntax = self.parent, self.parent.syntax
        attributes = (
            [f"non_differentiable = {index_array(self.constants)}"] if self.constants else []
        )
        attributes += ["skip_absent"] if self.skips_absent else []
        parent.add(
            results,
            f"autograd_function_apply({parent.uses(operands)})"
            f" {{{', '.join(attributes + parent.marks())}}}"
            f" : ({syntax.types(operands)}) -> ({syntax.types(results)}) {self._regions}",
            location,
        )


def add_hook(
    parent: Block, tensor: Var, body: Block, gradient: Var, result: Var, location: str
) -> None:
    body.end("yield", [result], location)
    syntax = parent.syntax
    captures = f"captures({parent.uses(body.captures)} : {syntax.types(body.captures)})"
    parent.add(
        [like(tensor)],
        f"hook in_place {parent.use(tensor)} : {syntax.type(tensor)}"
        f" {captures if body.captures else ''} bwd{body.region(before=[gradient])}",
        location,
    )
