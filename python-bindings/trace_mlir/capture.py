"""Has Dynamo trace a whole function into one graph, for `export`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from . import backend
from . import torch_internals as internals
from ._native import Condition, Formula, Op
from .checkpoints import use_eager_checkpoints
from .conditions import Sizes
from .dynamo_internals import compile_lock
from .errors import Unsupported
from .graph import ImportedGraph, import_graph, placeholders
from .obstacles import find_obstacles, name_of
from .symbols import expression_of

_STATEFUL = "it assigns to Python state that it reads; keep that in a buffer, updated in place"


@dataclass
class Held:
    """A tensor that the function finds by itself, such as a parameter."""

    tensor: torch.Tensor
    #: Dynamo's name for it.
    name: str


@dataclass
class Capture:
    graph: ImportedGraph
    sizes: Sizes
    conditions: list[Condition]
    #: One for each argument of the trace.
    arguments: list[Formula | Held]
    #: Which of the trace's results the function returns.
    results: list[int]
    returns_one_tensor: bool = False


def _refuse_python(module: fx.GraphModule) -> None:
    for node, reason in find_obstacles(module).items():
        name = getattr(node.target, "_name", None) or name_of(node)
        failure = Unsupported(reason or f"{name} needs Python")
        failure.line = internals.source_line(node)
        raise failure


def _refuse_shared_writes(tensors: Sequence[torch.Tensor], copies: Sequence[torch.Tensor]) -> None:
    """In the file, each tensor has memory of its own."""
    owners = [internals.memory_of(tensor) for tensor in tensors]
    for owner, copy in zip(owners, copies, strict=True):
        if internals.version_of(copy) and owners.count(owner) > 1:
            raise Unsupported("it overwrites a tensor that shares its memory with another")


class _Backend:
    """Imports the graph, and then runs it in eager on copies, so that no state changes."""

    def __init__(self, examples: Sequence[torch.Tensor]) -> None:
        self.serves = backend.compile_graph  # by which the router knows a wrapper
        self.positions = {id(example): index for index, example in enumerate(examples)}
        self.capture: Capture | None = None
        self.failure: Unsupported | None = None
        self.outputs: list[Any] | None = None
        #: For each output, the number of the trace's result that it is, if it is one.
        self.numbers: list[int | None] = []

    def __call__(self, module: fx.GraphModule, arguments: Sequence[Any]) -> Callable[..., Any]:
        backend._router.review(has_backwards=any(module.children()))
        use_eager_checkpoints(module)
        try:
            if self.capture:
                raise Unsupported(_STATEFUL)
            self.capture = self._import(module, arguments)
        except Unsupported as failure:
            self.failure = failure

        def run(*values: Any) -> Any:
            if self.failure or not self.capture:
                raise self.failure or AssertionError
            tensors = [x for x in values if isinstance(x, torch.Tensor)]
            if self.outputs is not None:
                if not set(map(id, tensors)) <= set(map(id, arguments)):
                    raise Unsupported(_STATEFUL)
                return self.outputs
            copies = {id(x): x.clone() for x in tensors}
            with torch.random.fork_rng({x.device for x in tensors if x.is_cuda}):
                outputs = module(*(copies.get(id(x), x) for x in values))
            _refuse_shared_writes(tensors, [copies[id(x)] for x in tensors])
            # Dynamo assigns a buffer again after `self.count += 1`.
            originals = {id(copies[id(x)]): x for x in tensors}
            self.outputs = [originals.get(id(x), x) for x in outputs]
            boundary = self.capture.graph.boundary
            if not boundary.has_steps:
                marks = [torch.tensor(number) for number in range(len(boundary.results))]
                known = {id(mark): number for number, mark in enumerate(marks)}
                self.numbers = [known.get(id(x)) for x in boundary.finish(values, marks)]
            return self.outputs

        return run

    def _import(self, module: fx.GraphModule, reals: Sequence[Any]) -> Capture:
        _refuse_python(module)
        graph = import_graph(module, reals, symbolic=True)
        if graph.host_functions:
            raise Unsupported(f"the hook {next(iter(graph.host_functions))} needs Python")
        if graph.grad_mode is not None:
            raise Unsupported("it changes the grad mode of its caller")
        nodes = placeholders(module)
        sizes = Sizes(
            {
                self.positions[id(real)]: internals.example_value(node)
                for node, real in zip(nodes, reals, strict=True)
                if id(real) in self.positions
            }
        )

        def source_of(node: fx.Node, real: Any) -> Formula | Held:
            if id(real) in self.positions:
                return Formula(Op.ARGUMENT, self.positions[id(real)], [])
            if isinstance(real, torch.Tensor):
                return Held(real, str(node.target))
            return sizes.formula(expression_of(internals.example_value(node)))

        arguments = [source_of(*pair) for pair in zip(nodes, reals, strict=True)]
        arguments += (Held(constant, "constant") for constant in graph.constants)
        conditions = list(sizes.conditions(internals.dynamo_fake_mode().shape_env))
        return Capture(graph, sizes, conditions, arguments, [])


def _trace(f: Callable[..., Any], examples: Sequence[torch.Tensor], copies: bool) -> Capture | None:
    """None if a result is an argument, a view or a hooked tensor, which Python would set up."""

    def exported(*arguments: torch.Tensor) -> Any:
        result = f(*arguments)
        if not copies:
            return result
        return result.clone() if isinstance(result, torch.Tensor) else [x.clone() for x in result]

    # Dynamo limits how often it compiles one code object.
    exported.__code__ = exported.__code__.replace()
    seen = _Backend(examples)
    compiled = torch.compile(exported, backend=seen, fullgraph=True, dynamic=False)

    def call() -> Any:
        try:
            return compiled(*examples)
        except Unsupported:
            raise
        except Exception as error:
            raise Unsupported(f"it cannot be traced as one graph: {error}") from error

    result = call()
    results = [result] if isinstance(result, torch.Tensor) else result
    if not isinstance(results, tuple | list) or not all(map(torch.is_tensor, results)):
        raise Unsupported("it must return a tensor, or a tuple or a list of tensors")
    capture = seen.capture
    if not capture or capture.graph.boundary.has_steps:
        return None
    numbers = {id(output): n for output, n in zip(seen.outputs or (), seen.numbers, strict=True)}
    if any(n is not None and key not in map(id, results) for key, n in numbers.items()):
        raise Unsupported("it keeps a tensor that it does not return, which needs Python")
    capture.results = [n for tensor in results if (n := numbers.get(id(tensor))) is not None]
    if len(capture.results) < len(results):
        return None
    call()  # If the first call changed what `f` reads, this one has another graph or other inputs.
    capture.returns_one_tensor = isinstance(result, torch.Tensor)
    return capture


def capture(f: Callable[..., Any], examples: Sequence[torch.Tensor]) -> Capture:
    """Raises `Unsupported`."""
    # Another thread's `torch.compiler.reset` between the two calls would look like changed state.
    with compile_lock, torch.inference_mode(False), torch.enable_grad():
        found = _trace(f, examples, copies=False) or _trace(f, examples, copies=True)
    if not found:
        raise Unsupported("it computes no tensor, or keeps one that it does not return")
    held = [argument.tensor for argument in found.arguments if isinstance(argument, Held)]
    for tensor in (*examples, *held):
        if hooks := internals.hooks_of(tensor):
            name = getattr(hooks[0], "__name__", type(hooks[0]).__name__)
            raise Unsupported(f"the hook {name} on an input or a parameter needs Python")
    return found
