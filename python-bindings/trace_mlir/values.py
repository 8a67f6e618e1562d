"""What the importer knows about tensors, their memory, and the calls between them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._ops import OpOverload

from .errors import Unsupported

Int = int | torch.SymInt


@dataclass(eq=False)
class Memory:
    """What a tensor and its views share."""

    owner: Var
    argument: int | None = None
    writes: int = 0
    written_in_backward: bool = False
    has_hooked_view: bool = False
    #: The number of writes so far, each time that eager saves it for the backward.
    saves: list[int] = field(default_factory=list)
    #: The same, each time that a backward or a hook keeps a reference to it.
    references: list[int] = field(default_factory=list)
    #: The same, each time that it gets an alias which the IR takes for a copy.
    hidden_aliases: list[int] = field(default_factory=list)


class Var:
    """A tensor of the traced program. Updating it in place does not make it another."""

    def __init__(self, tensor: torch.Tensor, memory: Memory | None = None) -> None:
        if tensor.layout != torch.strided or tensor.is_nested:
            raise Unsupported("the graph has a sparse or nested tensor")
        self.sizes: tuple[Int, ...] = tuple(tensor.shape)
        self.strides: tuple[Int, ...] = tensor.stride()
        self.offset: Int = tensor.storage_offset()
        self.dtype, self.device = tensor.dtype, tensor.device
        self.memory = memory or Memory(self)
        self.writes_before = self.memory.writes
        #: The view operator that made it.
        self.view: Call | None = None
        self.used_with_grad = False
        #: Whether it has a gradient or a hook that repeating `view` would not give it.
        self.has_own_history = False
        #: Whether a Function returned it as a view, which eager forbids to update in place.
        self.is_view_from_function = False
        #: Its SSA name and the block that defines it, once it has been emitted.
        self.name = ""
        self.block: object = None

    def become(self, other: Var) -> None:
        """Take the value of a tensor that has been emitted."""
        self.name, self.block = other.name, other.block


@dataclass(eq=False)
class Call:
    """One operator call, with a `Var` in place of each tensor."""

    op: OpOverload[..., Any]
    #: Every argument of the schema, in order.
    arguments: list[Any]
    grad_enabled: bool
    requiring_grad: set[Var]
    results: list[Var] = field(default_factory=list)
    written: list[Var] = field(default_factory=list)

    @property
    def name(self) -> str:
        return name_of(self.op)

    @property
    def differentiable(self) -> bool:
        return self.grad_enabled and bool(self.requiring_grad)

    def bind(self, op: OpOverload[..., Any] | None = None) -> Callable[..., Any]:
        """The operator, or one with the same parameters, as a function of `arguments`."""
        return positional(op or self.op, self.op)


def name_of(op: OpOverload[..., Any]) -> str:
    """Such as `aten::add.Tensor`."""
    return ".".join(filter(None, (op._schema.name, op._schema.overload_name)))


def positional(function: Callable[..., Any], op: OpOverload[..., Any]) -> Callable[..., Any]:
    """Let `function` take the keyword-only parameters of `op` by position."""
    names = [parameter.name for parameter in op._schema.arguments if parameter.kwarg_only]

    def call(*arguments: Any) -> Any:
        split = len(arguments) - len(names)
        return function(*arguments[:split], **dict(zip(names, arguments[split:], strict=True)))

    return call


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list | tuple):
        for item in tree:
            yield from leaves(item)
    elif isinstance(tree, dict):
        yield from leaves(list(tree.values()))
    else:
        yield tree


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, torch.Tensor)]


def vars_in(tree: Any) -> list[Var]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Var)]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, list | tuple):
        items = [map_leaves(function, item) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    if isinstance(tree, dict):
        return {key: map_leaves(function, item) for key, item in tree.items()}
    return function(tree)
