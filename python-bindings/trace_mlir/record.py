"""The record of what never reached the compiler, and what `explain` watches besides."""

from __future__ import annotations

import contextlib
import enum
import time
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from ._native import CompileOptions

_MAX_ENTRIES = 1000


class Kind(enum.Enum):
    GRAPH_BREAK = "graph break"
    EAGER_FUNCTION = "Function in eager"
    EAGER_HOOK = "hook in eager"
    EAGER_OPERATOR = "operator in eager"
    RECOMPILE_LIMIT = "recompile limit"
    FALLBACK = "fallback"


@dataclass(frozen=True)
class Missed:
    kind: Kind
    reason: str
    remedy: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.kind.value}: {self.reason}\n  {self.remedy}"


@dataclass(eq=False)
class Watch:
    missed: dict[Missed, None] = field(default_factory=dict)
    traces: list[tuple[str, CompileOptions]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))


_record: dict[Missed, None] = {}
#: Those of this thread.
_watchers: ContextVar[tuple[Watch, ...]] = ContextVar("watchers", default=())


def note(kind: Kind, reason: str, remedy: str, where: tuple[str, int] | None) -> None:
    entry = Missed(kind, reason, remedy, *(where or ("<unknown>", 0)))
    _record[entry] = None
    for watch in _watchers.get():
        watch.missed[entry] = None
    if len(_record) > _MAX_ENTRIES:
        del _record[next(iter(_record))]


def note_trace(source: str, options: CompileOptions) -> None:
    for watch in _watchers.get():
        watch.traces.append((source, options))


@contextlib.contextmanager
def timing(stage: str) -> Iterator[None]:
    """Counts the time meanwhile for `stage`, apart from what is counted for another."""
    starts = [
        (watch, time.perf_counter() - sum(watch.seconds.values())) for watch in _watchers.get()
    ]
    try:
        yield
    finally:
        for watch, start in starts:
            watch.seconds[stage] += time.perf_counter() - sum(watch.seconds.values()) - start


@contextlib.contextmanager
def watching() -> Iterator[Watch]:
    """Collects what this thread notes meanwhile, even if the record has it already."""
    token = _watchers.set((*_watchers.get(), watch := Watch()))
    try:
        yield watch
    finally:
        _watchers.reset(token)


def missed(*, clear: bool = False) -> list[Missed]:
    """What has been left to eager PyTorch in this process, oldest first and each once."""
    entries = list(_record)
    if clear:
        _record.clear()
    return entries
