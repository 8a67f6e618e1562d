"""`trace_mlir.load`. It needs neither Dynamo nor the importer."""

from __future__ import annotations

import os

import torch

from ._native import Model
from .options import check_path


def load(path: str | os.PathLike[str], device: torch.device | str | None = None) -> Model:
    """A saved function, which is differentiable, and has `parameters()` and `state_dict()`.

    The file holds machine code, so load only what you would run. `device` is where it runs; by
    default, the first that it was saved for. Raises `LoadError`.
    """
    check_path(path)
    return Model(path, None if device is None else torch.device(device))
