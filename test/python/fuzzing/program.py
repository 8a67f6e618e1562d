"""A random program as plain data, so that it can be printed, replayed and shrunk."""

import atexit
import functools
import hashlib
import math
import random
import runpy
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

HEADER = """\
import torch
import torch.nn.functional as F
import trace_mlir
from torch.utils.checkpoint import checkpoint

state = {"scale": 0.75}
"""
SPECIAL_VALUES = [math.nan, math.inf, -math.inf, 0.0, 1.0, -1.0]


@dataclass(frozen=True)
class Input:
    shape: tuple
    dtype: torch.dtype
    seed: int = 0
    requires_grad: bool = False
    #: "contiguous", "permuted", "sliced" (also permuted, and unaligned) or "expanded".
    layout: str = "contiguous"
    #: "normal", "ties" (halves only) or "special"; for integers, the bound below which they lie.
    values: str | int = "normal"
    #: Only what is not a leaf can be updated in place with grad.
    is_leaf: bool = True
    #: Whether one that is not a leaf is a view, whose base an update changes too.
    is_view: bool = False

    def _draw(self, shape):
        generator = torch.Generator().manual_seed(self.seed)
        if isinstance(self.values, int):
            return torch.randint(self.values, shape, generator=generator)
        drawn = torch.randn(shape, dtype=torch.float64, generator=generator)
        if self.values == "ties":
            return (drawn * 2).round() / 2
        if self.values == "special" and drawn.numel():
            choose = random.Random(self.seed)
            for _ in range(choose.randint(1, 3)):
                drawn.view(-1)[choose.randrange(drawn.numel())] = choose.choice(SPECIAL_VALUES)
        return drawn

    def make(self, device):
        """The leaf, and the argument that is computed from it."""
        choose, rank = random.Random(self.seed), len(self.shape)
        order = choose.sample(range(rank), rank) if self.layout != "contiguous" else range(rank)
        starts, steps = ([0] * rank, [1] * rank)
        if self.layout == "sliced":
            starts, steps = choose.choices([0, 1, 3], k=rank), choose.choices([1, 1, 1, 2], k=rank)
        sizes = [a + size * b for a, size, b in zip(starts, self.shape, steps, strict=True)]
        if self.layout == "expanded" and rank:
            sizes[order[0]] = 1
        tensor = self._draw([sizes[dim] for dim in order]).to(device, self.dtype)
        tensor = tensor.permute([order.index(dim) for dim in range(rank)])
        tensor = tensor[tuple(slice(a, None, b) for a, b in zip(starts, steps, strict=True))]
        leaf = tensor.expand(self.shape).detach().requires_grad_(self.requires_grad)
        if self.is_leaf:
            return leaf, leaf
        return leaf, leaf.clone()[...] if self.is_view else leaf.clone()


@dataclass(frozen=True)
class Settings:
    """How it is compiled, and how the caller uses it. The defaults are the simplest."""

    passes: tuple = ()
    cpu: str | None = None
    threads: int = 1
    dynamic: bool = False
    verify: bool = False
    #: Seeds the choice of outputs, inputs and cotangents. With None, all are used plainly.
    usage: int | None = None
    hooks_outputs: bool = False
    second_order: bool = False
    runs_twice: bool = False


@functools.cache
def _folder():
    folder = tempfile.TemporaryDirectory(prefix="trace-programs-")
    atexit.register(folder.cleanup)
    return Path(folder.name)


@dataclass(frozen=True)
class Program:
    #: Functions, hooks, and `def program`.
    source: str
    #: For each call, the arguments by name.
    calls: tuple
    settings: Settings = field(default_factory=Settings)

    def build(self):
        # Trace reads a backward's file, to see which globals are constants.
        text = HEADER + self.source
        path = _folder() / f"program_{hashlib.sha1(text.encode()).hexdigest()}.py"
        path.write_text(text)
        return runpy.run_path(str(path))["program"]

    def with_inputs(self, change):
        calls = [{name: change(name, each) for name, each in call.items()} for call in self.calls]
        return replace(self, calls=tuple(calls))

    def __str__(self):
        inputs = [f"{name} = {each}" for call in self.calls for name, each in call.items()]
        return "\n".join([self.source, *inputs, str(self.settings)])
