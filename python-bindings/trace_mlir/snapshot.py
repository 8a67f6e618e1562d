"""Undoes what trying out a user's code did to Python state."""

from __future__ import annotations

import collections
import functools
import operator
import random
import types
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .kinds import Global, is_code, is_immutable, is_library, module_name

_MAX_OBJECTS = 10_000
_SEQUENCES = (list, set, collections.deque)
#: Objects, each with its new contents.
Changes = list[tuple[Any, dict[Any, Any]]]


def _contents(holder: Any) -> dict[Any, Any]:
    if isinstance(holder, Global):
        return {key: holder.namespace[key] for key in holder.namespace.keys() & {holder.name}}
    if isinstance(holder, dict):
        return dict(holder)
    if isinstance(holder, (*_SEQUENCES, tuple)):
        return dict(enumerate(holder))
    names = ("cell_contents",) if isinstance(holder, types.CellType) else ()
    slots = (*names, *getattr(type(holder), "__slots__", ()))
    attributes = {name: getattr(holder, name) for name in slots if hasattr(holder, name)}
    own = getattr(holder, "__dict__", {})
    return attributes | {name: value for name, value in own.items() if not name.startswith("__")}


def _refill(holder: Any, contents: dict[Any, Any]) -> None:
    if isinstance(holder, Global):
        holder.namespace.pop(holder.name, None)
        holder.namespace.update(contents)
    elif isinstance(holder, dict | set):
        holder.clear()
        holder.update(contents if isinstance(holder, dict) else contents.values())
    elif isinstance(holder, list | collections.deque):
        holder.clear()
        holder.extend(contents.values())
    else:
        now = _contents(holder)
        for name in now.keys() - contents.keys():
            delattr(holder, name)
        for name, value in contents.items():
            if name not in now or now[name] is not value:
                setattr(holder, name, value)


def _undo_for(holder: Any) -> Callable[[], Any] | None:
    """For a random generator or an array, whose state is in no attribute."""
    if type(holder) is random.Random or module_name(type(holder)).startswith("numpy.random"):
        generator = getattr(holder, "bit_generator", holder)
        return functools.partial(generator.__setstate__, generator.__getstate__())
    if hasattr(type(holder), "__array_interface__") and hasattr(holder, "flags"):
        is_writeable = holder.flags.writeable
        return functools.partial(holder.__setitem__, ..., holder.copy()) if is_writeable else None
    return None


class Snapshot:
    """The contents of some objects, and of the mutable ones that those hold."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._saved: dict[int, tuple[Any, dict[Any, Any]]] = {}
        pending = collections.deque(x for x in roots if not (is_code(x) and is_library(x)))
        self._undo = [undo for undo in map(_undo_for, pending) if undo]
        while pending and len(self._saved) < _MAX_OBJECTS:
            holder = pending.popleft()
            if id(holder) not in self._saved:
                contents = _contents(holder)
                self._saved[id(holder)] = holder, contents
                pending += (
                    x
                    for x in contents.values()
                    if not (isinstance(x, torch.Tensor) or is_code(x) or is_immutable(x))
                )

    def holds_any(self, ids: set[int]) -> bool:
        return not ids.isdisjoint(self._saved)

    def holds_globals(self) -> bool:
        return any(isinstance(x, Global | types.ModuleType) for x, _ in self._saved.values())

    def restore(self) -> Changes:
        """Put everything back, and return what had changed, apart from generators and arrays."""
        for undo in self._undo:
            undo()
        changes = []
        for holder, before in self._saved.values():
            now = _contents(holder)
            if list(now) != list(before) or not all(
                map(operator.is_, now.values(), before.values())
            ):
                _refill(holder, before)
                changes.append((holder, now))
        return changes


def would_be_seen(changes: Changes, read: Callable[[], list[Any]]) -> bool:
    """Whether making the changes alters any of the values that `read` returns."""
    containers = {id(holder) for holder, _ in changes if isinstance(holder, (dict, *_SEQUENCES))}
    # Some values, such as bound methods, are new objects each time.
    before, again = read(), read()
    originals = [(holder, _contents(holder)) for holder, _ in changes]
    try:
        for change in changes:
            _refill(*change)
        after = read()
    finally:
        for original in originals:
            _refill(*original)
    return any(
        id(old) in containers or (old is same and old is not new)
        for old, same, new in zip(before, again, after, strict=True)
    )
