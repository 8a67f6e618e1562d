"""Writes the trace dialect's text."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from .errors import Unsupported
from .symbols import Symbols, constant_or_self
from .values import Int, Var

#: Each dtype's name in MLIR, and its number in an operator's arguments.
DTYPES = {
    torch.uint8: ("ui8", 0),
    torch.int8: ("i8", 1),
    torch.int16: ("i16", 2),
    torch.int32: ("i32", 3),
    torch.int64: ("i64", 4),
    torch.float16: ("f16", 5),
    torch.float32: ("f32", 6),
    torch.float64: ("f64", 7),
    torch.bool: ("i1", 11),
    torch.bfloat16: ("bf16", 15),
    torch.uint64: ("ui64", 29),  # CUDA's attention keeps its random state in these
}
_ENUMERATORS: dict[Any, int] = {
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
    **{dtype: number for dtype, (_, number) in DTYPES.items()},
}


def quote(text: str) -> str:
    encoded = text.encode(errors="backslashreplace")
    escaped = (chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in encoded)
    return f'"{"".join(escaped)}"'


def index_array(indices: Iterable[int]) -> str:
    return f"array<i64: {', '.join(map(str, indices))}>"


class Syntax:
    """Spells the types and constants of one trace, and names its values."""

    def __init__(self) -> None:
        self.symbols = Symbols()
        self._numbers = itertools.count()
        self._types: dict[Var, str] = {}

    def fresh_name(self) -> str:
        return f"%{next(self._numbers)}"

    def sizes(self, values: Iterable[Int], are_strides: bool = False) -> str:
        polynomials = (self.symbols.polynomial(value, are_strides) for value in values)
        return f"#trace.sizes<[{', '.join(polynomials)}]>"

    def strides(self, var: Var) -> str:
        return self.sizes(var.strides, are_strides=True)

    def type(self, var: Var) -> str:
        if var not in self._types:
            if var.dtype not in DTYPES:
                raise Unsupported(f"the graph has a tensor of {var.dtype}")
            sizes = [constant_or_self(size) for size in var.sizes]
            shape = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in sizes)
            dynamic = [size for size in sizes if not isinstance(size, int)]
            encoding = f", {self.sizes(dynamic)}" if dynamic else ""
            self._types[var] = f"tensor<{shape}{DTYPES[var.dtype][0]}{encoding}>"
        return self._types[var]

    def types(self, variables: Iterable[Var | None]) -> str:
        return ", ".join(self.type(var) if var else "none" for var in variables)

    def constant(self, value: Any) -> str:
        if value is None:
            return "none"
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int) and -(2**63) <= value < 2**63:
            return str(value)
        if isinstance(value, float):
            mantissa, e, exponent = repr(float(value)).partition("e")
            return f"{mantissa}{'.0' if e and '.' not in mantissa else ''}{e}{exponent}"
        if isinstance(value, torch.SymInt):
            return f"#trace.size<{self.symbols.polynomial(value)}>"
        if isinstance(value, str | torch.device):
            return quote(str(value))
        is_enumerator = isinstance(value, torch.dtype | torch.layout | torch.memory_format)
        if is_enumerator and value in _ENUMERATORS:
            return str(_ENUMERATORS[value])
        raise Unsupported(f"an operator takes {value!r}")


class Block:
    """A list of ops. A region is isolated, so it takes what it uses from outside as arguments."""

    def __init__(self, syntax: Syntax, parent: Block | None = None, backward: bool = False) -> None:
        self.syntax, self.parent = syntax, parent
        self.is_backward = backward
        self.in_backward: bool = backward or bool(parent and parent.in_backward)
        #: In a recorded backward, `detach` is only how autograd unpacks a saved tensor.
        self.detach_is_alias = False
        self.keeps_backward_operators = False
        self.lines: list[str] = []
        self._segments = 0
        self._recompute = False
        self.captures: dict[Var, str] = {}
        #: The captures that it overwrites, in order; for the trace's own block, all such tensors.
        self.written: dict[Var, None] = {}

    @property
    def recompute(self) -> bool:
        """Whether the ops that are added now are inside a checkpoint."""
        return self._recompute

    @recompute.setter
    def recompute(self, inside: bool) -> None:
        self._segments += inside and not self._recompute
        self._recompute = inside

    def marks(self) -> list[str]:
        return [f"trace.recompute = {self._segments}"] if self._recompute else []

    def define(self, var: Var) -> str:
        var.name, var.block = self.syntax.fresh_name(), self
        return var.name

    def use(self, var: Var) -> str:
        if var.block is self:
            return var.name
        if self.parent is None:
            raise Unsupported("a tensor leaves a Function or a hook other than by being returned")
        if var not in self.captures:
            self.parent.use(var)
            self.captures[var] = self.syntax.fresh_name()
        return self.captures[var]

    def uses(self, variables: Iterable[Var]) -> str:
        return ", ".join(map(self.use, variables))

    def add(self, results: Sequence[Var], op: str, location: str) -> None:
        names = ", ".join(map(self.define, results))
        self.lines.append(f"{names}{' = ' if names else ''}trace.{op} {location}")

    def end(self, terminator: str, values: Sequence[Var | None], location: str) -> None:
        none = self.syntax.fresh_name()
        if not all(values):
            self.lines.append(f"{none} = trace.none {location}")
        names = ", ".join(self.use(value) if value else none for value in values)
        self.add(
            [], f"{terminator} {names}{' : ' if names else ''}{self.syntax.types(values)}", location
        )

    def region(self, before: Sequence[Var] = (), after: Sequence[Var] = ()) -> str:
        """The block as a region, whose arguments are `before`, the captures, and `after`."""
        named = [
            *((v, v.name) for v in before),
            *self.captures.items(),
            *((v, v.name) for v in after),
        ]
        arguments = ", ".join(f"{name}: {self.syntax.type(var)}" for var, name in named)
        return f"({arguments}) {self.body()}"

    def body(self) -> str:
        return "{\n" + "\n".join(self.lines) + "\n}"
