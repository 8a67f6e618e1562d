"""Watches the globals and the functions that fused Functions and hooks take for constants.

Another file could assign them. A change between calls makes one state, which is then read by
Python. One between a forward and its backward is an error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch

from .dynamo_internals import Frame, current_frame


class Constant(NamedTuple):
    #: Of a module or a class.
    namespace: Mapping[str, Any]
    name: str
    value: Any
    #: The name of the module or the class.
    owner: str

    def holds(self) -> bool:
        return self.namespace.get(self.name) is self.value


#: The id of what each place held when a frame that reads it was first compiled.
_first_seen: dict[Any, int] = {}


def is_replaced(place: Any, value: Any) -> bool:
    """Whether the frame is being compiled again, with another value in this place."""
    frame = current_frame()
    if not (frame and frame.is_recompilation()):
        _first_seen[place] = id(value)
    return _first_seen.setdefault(place, id(value)) != id(value)


def watch(frame: Frame, constants: Iterable[Constant], in_backward: bool) -> None:
    """Have the frame compiled again if one of them changes."""
    for constant in constants:
        key = constant.owner, constant.name, id(constant.value)
        if key not in frame.notes:
            frame.notes[key] = True
            frame.guard(constant.holds, constant.name)
        if in_backward:
            frame.notes.setdefault("backward constants", {})[key] = constant


def check_for_backward() -> Callable[[], list[torch.Tensor]] | None:
    """What to call before a backward of the frame that is being compiled, if anything."""
    frame = current_frame()
    constants = list(frame.notes.get("backward constants", {}).values()) if frame else []

    def check() -> list[torch.Tensor]:
        for constant in constants:
            if not constant.holds():
                raise RuntimeError(
                    f"{constant.owner}.{constant.name} changed after the forward, but a compiled"
                    " backward or hook took it for a constant. Keep what changes in an attribute"
                    " of an object."
                )
        return []

    return check if constants else None
