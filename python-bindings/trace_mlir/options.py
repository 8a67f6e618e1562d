"""The options that `torch.compile`, `trace_mlir.export` and `trace_mlir.load` take."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from typing import Any


def _are_paths(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(x, str | os.PathLike) for x in value)


#: What each one's value must be.
OPTIONS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "passes": ("a string of passes with commas between them", lambda value: isinstance(value, str)),
    "plugins": ("a list of paths", _are_paths),
    "cpu": ("the name of a CPU", lambda value: isinstance(value, str)),
    "cuda_graphs": ("True or False", lambda value: value in (True, False, None)),
}


def check_options(owner: str, options: Mapping[str, Any], known: Collection[str]) -> None:
    for name, value in options.items():
        if name not in known:
            raise ValueError(f"{owner} has no option {name!r}; it has {', '.join(known)}")
        expected, fits = OPTIONS[name]
        if not fits(value):
            raise TypeError(f"the option {name!r} must be {expected}, but is {value!r}")


def check_path(path: Any) -> None:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be a path, but is {path!r}")
