"""Tells the user what runs through PyTorch because Trace cannot compile it."""

from __future__ import annotations

import os
import warnings

from torch import fx

from . import record
from .torch_internals import source_line

Line = tuple[str, int] | None
_warned: set[str] = set()


class FallbackWarning(UserWarning):
    """A graph runs through PyTorch instead of being compiled."""


class FallbackError(RuntimeError):
    """The same, or an operator that runs in eager, under `TRACE_STRICT=1`."""


def is_strict() -> bool:
    if (value := os.environ.get("TRACE_STRICT") or "0") not in ("0", "1"):
        raise ValueError(f"TRACE_STRICT must be 0 or 1, but is {value!r}")
    return value == "1"


def _located(reason: str, line: Line) -> str:
    return f"{reason} (at {line[0]}:{line[1]})" if line else reason


def report_graph(module: fx.GraphModule, reason: object, line: Line = None) -> None:
    """Warns once, however often the graph is called or compiled again."""
    line = line or line_near(next(iter(module.graph.nodes)))
    message = _located(f"Trace runs a graph through PyTorch, because {reason}", line)
    remedy = "Move the cause out of the compiled function, or into torch.compiler.disable."
    record.note(record.Kind.FALLBACK, str(reason), remedy, line)
    if is_strict():
        raise FallbackError(message)
    if message not in _warned:
        _warned.add(message)
        warnings.warn(message, FallbackWarning, stacklevel=2)


def line_near(node: fx.Node) -> Line:
    """Some of the calls that Dynamo adds have no line, so a later one's stands in."""
    while not (line := source_line(node)) and node.op != "output":
        node = node.next
    return line


def report_operator(node: fx.Node, reason: str) -> None:
    remedy = "The graph is compiled in pieces around it, which do not fuse with each other."
    record.note(record.Kind.EAGER_OPERATOR, reason, remedy, line_near(node))
    if is_strict():
        message = f"Trace runs an operator in eager, because {reason}"
        raise FallbackError(_located(message, line_near(node)))


def forget_warnings() -> None:
    _warned.clear()
